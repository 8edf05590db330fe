"""What a run does on each host, how it is rolled out, and how a host can end."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Literal, Protocol, get_args

from tools.alpacon.hosts import Host
from tools.alpacon.output import Output
from tools.alpacon.verdicts import verdict_on
from utils.handler.call import Call
from utils.handler.declaration import Power
from utils.shaping.values import Json

HostStatus = Literal[
    "failed", "error", "unknown", "offline", "pending_approval", "purpose_required", "running",
    "skipped", "cancelled", "not_started", "success",
]  # fmt: skip
"""In the order in which reports give them."""
STATUSES: Sequence[str] = get_args(HostStatus)

FAILURES = frozenset({"failed", "error", "unknown"})
"""What counts against max_failures."""
OUTSTANDING = frozenset({"pending_approval", "purpose_required", "running", "not_started"})


@dataclass(frozen=True)
class Outcome:
    status: HostStatus
    exit_code: int | None = None
    error_code: str | None = None
    message: str | None = None
    next_action: str | None = None
    sudo_hint: str | None = None
    output: str = ""
    """Already cleaned and masked."""
    output_note: str | None = None
    is_exact: bool = False
    """Group it only with identical output, as a diff must be."""
    unread: int = 0
    """About how much of the output's middle was not fetched. Such hosts are never grouped."""
    command_id: str | None = None


@dataclass(frozen=True)
class Ran:
    """A command that has ended."""

    call: Call
    record: Json
    raw: Output
    """Not cleaned or masked, for a job that parses it."""

    def outcome(self, ok_exit_codes: Sequence[int] = ()) -> Outcome:
        text = self.call.cleaner.text(self.raw.text)
        verdict = verdict_on(self.record, text, ok_exit_codes)
        if verdict.error_code == "nonzero_exit":  # the exit code says as much
            verdict = replace(verdict, error_code=None, next_action=None)
        return Outcome(
            **asdict(verdict),
            output=text,
            output_note=self.raw.note,
            unread=self.raw.unread,
            command_id=self.record["id"],
        )


class Turn(Protocol):
    """One host's part in a run. A step that cannot end in this call raises out of the job."""

    call: Call
    host: Host

    @property
    def work_session(self) -> str | None:
        """The one that the continuing call named. It replaces that of a command's body."""

    async def command(self, step: str, body: Json, *, output: str = "shown") -> Ran:
        """Send a command at most once, and wait for its end. `body` is the submit, less `server`.

        `output` is "shown" (a person following the run sees it as it comes), "parsed" (read whole,
        for the job alone) or "on_failure" (not fetched from a command that exited 0).
        """

    async def once(self, step: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """Do something that is harmless to repeat, such as a read or staging a file, and keep its
        small JSON result, encrypted. Later plays, and a process that raced this one, get that.
        """

    def has_step(self, step: str) -> bool:
        """Whether any call has claimed it."""

    def recall(self, step: str) -> Any:
        """What `once` kept, or None."""

    async def keep_bytes(self, content: bytes) -> str:
        """Keep a file's content, encrypted, for as long as the run. Returns its key."""

    async def kept_bytes(self, key: str) -> bytes: ...


JOBS: dict[str, type["Job"]] = {}


@dataclass(frozen=True)
class Job(ABC):
    """A frozen dataclass whose fields are JSON: it is stored with the run, encrypted.

    A GatewayError out of `carry_out` is that host's error, for good, unless it is one that may
    pass or that every host would meet: that stops the sending, and the host is played again later.
    """

    kind: ClassVar[str]
    mfa: ClassVar[str] = "command"

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            JOBS[cls.kind] = cls

    @abstractmethod
    async def carry_out(self, turn: Turn) -> Outcome: ...

    @abstractmethod
    def identity(self) -> Json:
        """What makes a repeated call the same: account, env and work, but no purpose or option."""

    @abstractmethod
    def question(self) -> tuple[str, str]:
        """Such as ("Run a command", details), to go around "on 40 hosts (web-[01-40])"."""

    @abstractmethod
    def summary(self) -> str:
        """One line, for list_fleet_runs."""

    def reach(self) -> Json:
        """Runs that agree in this count as one when their hosts are added up, to ask a person."""
        return self.identity()

    def powers(self) -> Sequence[Power]:
        """What must be switched on for the run to be continued."""
        return ()

    def env_values(self) -> Sequence[str]:
        """They are masked in every report."""
        return ()


@dataclass(frozen=True)
class Rollout:
    batch_size: int | None = None
    """None starts all hosts at once."""
    max_failures: int | None = None
    pause_s: float = 0
    grep: str | None = None
    """The lines of output that reports keep, unless a later call gives another."""
