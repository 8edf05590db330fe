"""People, groups and applications, and what they may do."""

from tools.iam import access, records

__all__ = ["access", "records"]
