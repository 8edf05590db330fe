"""Files on hosts: the commands that the gateway writes, and the one safe way to replace a file."""
