"""The inventory that each agent uploads. Reading it runs nothing on a host."""

from tools.system_info import fleet, one_host

__all__ = ["fleet", "one_host"]
