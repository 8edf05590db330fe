"""The workspace's logs, one by one and merged."""

from tools.audit import logs, merged

__all__ = ["logs", "merged"]
