"""Running commands and scripts, on one server or many."""

from tools.commands import fleet, script, single

__all__ = ["fleet", "script", "single"]
