"""One call of one tool, bound to its workspace."""

import time
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from utils.client.api import Api
from utils.handler.caller import Caller
from utils.handler.clock import Clock
from utils.handler.declaration import ToolSpec
from utils.handler.operation import Operation
from utils.handler.params import ActingAs
from utils.handler.session import Session
from utils.shaping.clean import Cleaner, Exposure
from utils.shaping.values import Json

TOKEN_MARGIN_S = 10
_ENVELOPE_CHARS = 1300
_PROGRESS_INTERVAL_S = 0.2


@dataclass
class Call:
    session: Session
    caller: Caller
    spec: ToolSpec
    api: Api
    clock: Clock
    max_chars: int
    arguments: Json
    """As the caller gave them, before any look-up."""
    exposure: Exposure = Exposure.MASKED
    secrets: list[str] = field(default_factory=list)
    """Values to mask wherever they stand in the result."""
    env_values: list[str] = field(default_factory=list)
    """These too, unless a person has agreed to show secrets."""
    found: dict[str, Any] = field(default_factory=dict)
    """What look-ups have read, by id, so that the tool need not read it again."""
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    """What is let go when the tool returns."""
    operation: Operation = field(default_factory=Operation)
    notes: Json = field(default_factory=dict)
    """What the handler or a shared step has to say. It goes into the result, beside `status`."""
    _progress: float = 0
    _progress_at: float = 0

    @property
    def cleaner(self) -> Cleaner:
        return Cleaner(
            self.secrets, self.spec.hides, self.spec.reveals, self.exposure, self.env_values
        )

    @property
    def budget(self) -> int:
        """Characters that the data may take."""
        return self.max_chars - _ENVELOPE_CHARS

    @property
    def remaining_s(self) -> float:
        return self.left_with(0)

    def left_with(self, extra_s: float) -> float:
        """What remains of the wait and `extra_s`. It ends before the token or the process does."""
        if self.session.runtime.draining.is_set():
            return 0
        left = self.clock.wait_ends + extra_s - time.monotonic()
        if expires_at := self.api.target.expires_at:
            left = min(left, expires_at - TOKEN_MARGIN_S - time.time())
        return max(left, 0)

    def acting_as(self, options: ActingAs) -> Json:
        """The body fields that say as whom, and under which work session, a host acts."""
        explicit = options.get("work_session_id", "").strip()
        return {
            "username": options.get("username") or None,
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
