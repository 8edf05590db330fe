"""Moving files between this machine, storage and a host."""
