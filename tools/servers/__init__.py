"""Servers, their notes, agents, terminals and registration."""

from tools.servers import actions, notes, records, registration, terminals

__all__ = ["actions", "notes", "records", "registration", "terminals"]
