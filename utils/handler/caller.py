"""The client on the other end of a call, and what it can be asked."""

from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path

from utils.handler.clock import DEFAULT_WAIT_S


class Answer(Enum):
    YES = auto()
    NO = auto()
    """The form came back with its box unticked."""
    WRONG_NAME = auto()
    DECLINED = auto()
    CANCELLED = auto()


class Caller:
    """This one can be asked nothing. Each interface overrides what it offers."""

    default_wait_s: float = DEFAULT_WAIT_S
    default_max_chars: int | None = None
    """None leaves it to the tool."""
    wants_verbatim = False
    """Text from hosts is neither masked nor cleaned, for a program that saves it."""
    follows_output = False
    """Whether `output` should be called while commands run."""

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

    async def output(self, host: str, text: str) -> None:
        """The next piece of a host's output. The pieces join to the whole of it."""

    async def confirm(self, question: str, retype: str | None) -> Answer:
        return Answer.CANCELLED

    async def roots(self) -> list[Path]:
        return []

    async def sample(self, instructions: str, text: str) -> str | None:
        return None

    def once_answered(self, callback: Callable[[], None]) -> None:
        """Call back when the result has gone out whole, and never if it is known to be lost."""
        callback()
