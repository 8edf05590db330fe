"""A stateful stand-in for Alpacon, its storage and Auth0, on loopback.

Its hosts are make-believe: nothing here ever starts a process or runs a real shell.
"""
