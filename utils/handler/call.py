"""One call of one tool, and the client on the other end of it."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from utils.client.api import Api
from utils.client.http import AlpaconHTTPClient
from utils.config.settings import Settings
from utils.config.targets import Target
from utils.errors import Refused
from utils.handler.catalog import View
from utils.handler.declaration import ToolSpec
from utils.handler.identity import Identity, LocalIdentity
from utils.handler.params import ActingAs
from utils.handler.runtime import Runtime
from utils.shaping.clean import Cleaner, visible

DEFAULT_WAIT_S = 45  # clients give up at 60
TOKEN_MARGIN_S = 10
_ENVELOPE_CHARS = 1300
_PROGRESS_INTERVAL_S = 0.2


class Caller:
    """What a client can be asked. This one can be asked nothing; interfaces override it."""

    @property
    def agent(self) -> tuple[str, str]:
        """The client's name and version, which Alpacon records."""
        return "", ""

    @property
    def can_confirm(self) -> bool:
        return False

    @property
    def can_sample(self) -> bool:
        return False

    async def progress(self, done: float, total: float | None, message: str) -> None:
        pass

    async def confirm(self, question: str, retype: str | None) -> bool:
        return False

    async def roots(self) -> list[Path]:
        return []

    async def sample(self, instructions: str, text: str) -> str | None:
        return None


@dataclass(frozen=True)
class Session:
    """Who is connected, and what they may use."""

    runtime: Runtime
    identity: Identity
    view: View

    @classmethod
    def local(cls, settings: Settings, http: AlpaconHTTPClient | None = None) -> Self:
        return cls(Runtime(settings, http), LocalIdentity(settings), View.of(settings))

    def api(self, target: Target, *, read_only: bool, agent: tuple[str, str] = ("", "")) -> Api:
        read_only = read_only or self.view.read_only
        return Api(self.runtime.http, target, self.identity.lanes, read_only, agent)


@dataclass
class Call:
    session: Session
    caller: Caller
    spec: ToolSpec
    max_chars: int
    wait_s: float = DEFAULT_WAIT_S
    started: float = field(default_factory=time.monotonic)
    api: Api = field(init=False)
    secrets: list[str] = field(default_factory=list)
    accepted: dict[str, Any] = field(default_factory=dict)
    """The ids of accepted writes, and `resume`: how to follow them. Every later error has them."""
    _progress: float = 0
    _progress_at: float = 0

    @property
    def cleaner(self) -> Cleaner:
        return Cleaner(self.secrets, self.spec.hides, self.spec.reveals)

    @property
    def budget(self) -> int:
        """Characters that the data may take."""
        return self.max_chars - _ENVELOPE_CHARS

    @property
    def remaining_s(self) -> float:
        return self.left_of(self.wait_s)

    def left_of(self, allowance_s: float) -> float:
        """How much of an allowance remains. It ends before the token or the process does."""
        if self.session.runtime.draining.is_set():
            return 0
        left = self.started + allowance_s - time.monotonic()
        if expires_at := self.api.target.expires_at:
            left = min(left, expires_at - TOKEN_MARGIN_S - time.time())
        return max(left, 0)

    def restart_clock(self) -> None:
        self.started = time.monotonic()
        self.api.retry_until = self.started + max(self.wait_s, DEFAULT_WAIT_S)

    def acting_as(self, given: ActingAs) -> dict[str, Any]:
        """The body fields that say as whom, and under which work session, a host acts."""
        explicit = given.get("work_session_id", "").strip()
        return {
            "username": given.get("username") or None,
            "work_session": explicit or self.session.runtime.settings.work_session or None,
        }

    async def progress(self, message: str, done: float = 0, total: float | None = None) -> None:
        now = time.monotonic()
        if now - self._progress_at < _PROGRESS_INTERVAL_S and done != total:
            return
        # The protocol wants the number to rise with each report, across every phase.
        self._progress, self._progress_at = max(done, self._progress + 0.001), now
        known = total if total and total >= self._progress else None
        await self.caller.progress(self._progress, known, self.cleaner.text(message)[:200])

    async def confirm(self, question: str, retype: str | None = None) -> None:
        """Return only if the call may go on. Must come before any write: the call may be rerun."""
        if not self.caller.can_confirm:
            if self.session.runtime.settings.confirm == "required":
                raise Refused(
                    "This needs a person's confirmation, and the client cannot ask for one.",
                    code="confirmation_unavailable",
                    next_action="Nothing was sent. A person can do it in the Alpacon console.",
                )
            return
        where = f"Workspace: {self.api.target.workspace} ({self.api.target.region})."
        if not await self.caller.confirm(f"{visible(question)}\n{where}", retype):
            raise Refused(
                "The person did not confirm, so nothing was sent.",
                code="not_confirmed",
                next_action="Do not try another way. Ask what they want instead.",
            )
        self.restart_clock()
