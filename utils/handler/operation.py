"""What a call has set going at Alpacon. Every later failure carries it, so none repeats it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from utils.shaping.values import Json


@dataclass(frozen=True)
class Handle:
    """The id by which accepted work is followed."""

    kind: Literal["command_id", "run_id", "file_id", "file_ids"]
    id: str | list[str]
    resume: str | None = None
    """The one true next step, while the work is unfinished."""
    covers_steps: bool = False
    """As a run does: the commands and transfers inside it leave its id in place."""


class Operation:
    def __init__(self) -> None:
        self.handle: Handle | None = None
        self.on_answered: Callable[[], None] | None = None
        """Set once the result is final. It is called when that result has reached the client."""

    def accept(self, handle: Handle) -> None:
        if handle.covers_steps or not self._is_run:
            self.handle = handle

    def settle(self) -> None:
        """The work has ended, so there is nothing to resume. Its id still goes with an error."""
        if self.handle and not self._is_run:
            self.handle = replace(self.handle, resume=None)

    def forget(self) -> None:
        """The work changed nothing and is over, as a finished download is."""
        if not self._is_run:
            self.handle = None

    @property
    def _is_run(self) -> bool:
        return self.handle is not None and self.handle.covers_steps

    def ids(self) -> Json:
        return {self.handle.kind: self.handle.id} if self.handle else {}

    def fields(self) -> Json:
        return self.ids() | ({"resume": self.handle.resume} if self.handle else {})
