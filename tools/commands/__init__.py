"""Running commands and scripts, on one server or many."""

from tools.commands import fleet, history, script, single

__all__ = ["fleet", "history", "script", "single"]
