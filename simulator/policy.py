"""What Alpacon does with a command before a host sees it. A test may replace each predicate."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from simulator.command import Command
from simulator.file_jobs import gateway_values

Predicate = Callable[[Command], object]


def never(command: Command) -> bool:
    return False


def _is_ruinous(command: Command) -> object:
    return re.search(r"rm -rf /(\s|$)|\bmkfs", command.line)


def _is_risky(command: Command) -> object:
    # The gateway's file commands remove only their own temporary files.
    values = gateway_values(command.line)
    line = values.get("validate", "") if values else command.line
    return re.search(r"\b(rm|reboot|shutdown|systemctl (restart|stop))\b", line)


@dataclass
class Policy:
    refuses: Predicate = never
    """The submission gets a 403, as from a token's ACL."""
    denies: Predicate = _is_ruinous
    """It is accepted, and ends as `denied`."""
    holds: Predicate = _is_risky
    """It waits for a purpose, or for a person."""
    sudo_needs_approval: Predicate = never
    """Its sudo is denied with a request that a person can grant, for one later run."""
