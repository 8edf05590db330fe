"""What the program calls itself."""

PROGRAM = "alpacon-gateway"
SERVER_NAME = "alpacon"
VERSION = "0.2.0"
