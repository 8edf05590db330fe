"""A person at a terminal, or their script, as the handler's caller."""

import contextlib
import math
import signal
import sys
from collections.abc import Callable, Iterator

import click

from utils.about import PROGRAM, VERSION
from utils.cli.shell.screen import Screen
from utils.errors import Refused
from utils.handler.caller import Answer, Caller


class TerminalCaller(Caller):
    default_wait_s = math.inf
    default_max_chars = 2**31

    def __init__(self, screen: Screen, yes: bool) -> None:
        self._screen, self._yes = screen, yes
        self._follower: Callable[[str, str], None] | None = None

    @property
    def agent(self) -> tuple[str, str]:
        return f"{PROGRAM}-cli", VERSION

    @property
    def can_confirm(self) -> bool:
        return True

    def follow(self, follower: Callable[[str, str], None]) -> None:
        self.follows_output, self._follower = True, follower

    async def output(self, host: str, text: str) -> None:
        if self._follower:
            self._follower(host, text)

    async def progress(self, done: float, total: float | None, message: str) -> None:
        self._screen.progress(done, total, message)

    async def confirm(self, question: str, retype: str | None) -> Answer:
        if self._yes:
            return Answer.YES
        if not sys.stdin.isatty():
            raise Refused(
                f"This needs confirmation: {question}",
                code="confirmation_unavailable",
                next_action="Nothing was sent. Run it in a terminal, or pass --yes.",
            )
        with self._asking(question):
            if retype:
                typed = click.prompt(f"Type {retype} to confirm", err=True).strip()
                return Answer.YES if typed == retype else Answer.WRONG_NAME
            return Answer.YES if click.confirm("Go ahead?", err=True) else Answer.NO
        return Answer.NO

    def ask(self, reason: str, prompt: str) -> str | None:
        """None where nobody is there to answer, or they decline."""
        if sys.stdin.isatty():
            with self._asking(reason):
                return str(click.prompt(prompt, err=True))
        return None

    @contextlib.contextmanager
    def _asking(self, reason: str) -> Iterator[None]:
        """Ctrl-C ends the question, and with it the block."""
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with self._screen.without_bar():
                self._screen.say(reason)
                yield
        except click.Abort:
            self._screen.say("")
        finally:
            signal.signal(signal.SIGINT, previous)
