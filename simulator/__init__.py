"""A stateful stand-in for Alpacon, its storage and Auth0, on loopback.

Its hosts are make-believe: nothing here ever starts a process. A test can put a real machine
beneath one, through `host.Machine`.
"""
