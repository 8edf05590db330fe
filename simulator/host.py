"""A host, and the few things that its agent asks of the machine beneath it."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from simulator.web import Json

DEFAULT_ACCOUNT = "operator"


@dataclass
class Run:
    """What a command did. Make-believe work is done at once, and is then said to take `seconds`."""

    output: str = ""
    exit_code: int = 0
    seconds: float = 0
    is_live: bool = False
    """A real process is still at work."""
    streamed: list[tuple[float, str]] = field(default_factory=list)
    """A real process's output, with the time at which each chunk came."""

    def stream(self, chunk: str) -> None:
        self.streamed.append((time.time(), chunk))


class Machine(Protocol):
    """Each file operation raises OSError where the real one would fail."""

    is_real: bool
    """Its operations take real time, so the agent calls them in a thread."""

    def run(self, argv: list[str], env: dict[str, str], run: Run, sudo_denial: str | None) -> int:
        """Add the output to `run`, and give the exit code. `sudo_denial` is None if sudo works."""

    def exists(self, path: str) -> bool: ...

    def files_under(self, path: str) -> list[str] | None:
        """Every file below a folder, or None for what is no folder."""

    def read(self, path: str, into: Path) -> None:
        """As the account."""

    def write(self, path: str, source: Path) -> None:
        """In place, as the account, following links and making no folder."""

    def remove(self, path: str) -> None:
        """As root."""

    def plant(self, path: str, content: bytes) -> None:
        """As root, making folders and replacing whatever is there."""


def _usual_accounts() -> dict[str, set[str]]:
    people = {name: {name, "alpacon"} for name in (DEFAULT_ACCOUNT, "deploy")}
    return people | {name: {name} for name in ("root", "postgres", "www-data")}


@dataclass
class Host:
    record: Json
    index: int
    trouble: str | None
    """disk, memory or offline."""
    accounts: dict[str, set[str]] = field(default_factory=_usual_accounts)
    """The groups that each account is in."""
    has_shell: bool = True
    """Without one, the agent splits a line at spaces and honours only &&, || and ;."""
    room: int | None = None
    """A nearly full disk: no file can grow past this many bytes."""
    growing: set[str] = field(default_factory=set)
    """Files that gain a line during every download."""
    machine: Machine | None = None
    """Without one the host is make-believe, and the fields below are its disk."""
    files: dict[str, bytes | Path] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    """Empty folders, beyond the usual ones."""
    unwritable: set[str] = field(default_factory=set)
    unreadable: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)
    """Which of the files that every host starts with are gone."""

    @property
    def name(self) -> str:
        return str(self.record["name"])

    @property
    def is_connected(self) -> bool:
        return bool(self.record["is_connected"])

    @property
    def ref(self) -> Json:
        return {name: self.record[name] for name in ("id", "name", "is_connected")}
