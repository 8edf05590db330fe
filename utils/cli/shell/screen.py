"""stdout for a host's text, stderr for what is said about it, and a progress bar below both."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from utils.shaping.visible import visible

if TYPE_CHECKING:
    from rich.progress import Progress

STATUS_COLOURS = {"success": "green", "failed": "red", "error": "red"}


class Screen:
    def __init__(self, on_closed: Callable[[], None]) -> None:
        self.is_redirected = not sys.stdout.isatty()
        self.write_error: OSError | None = None
        self._on_closed = on_closed
        self._mid_line = self._after_return = False
        self._bar: Progress | None = None
        # A pipe's reader, such as a pager, may be drawing on the same terminal.
        is_piped = stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
        self._has_room_for_bar = sys.stderr.isatty() and not is_piped

    def write(self, text: str) -> None:
        """Exact where stdout is redirected. A terminal gets no escapes from a host."""
        if self.is_redirected:
            self._write_bytes(text.encode(errors="replace"))
        elif text := self._for_terminal(text):
            bar = self._hide_bar()
            self._write_bytes(text.encode(sys.stdout.encoding, errors="replace"))
            self._mid_line = not text.endswith("\n")
            self._show_bar(bar)

    def _for_terminal(self, text: str) -> str:
        """A return at a piece's end would let the next piece hide this one, so it ends the line."""
        text = visible(text)
        if self._after_return:
            text = text.removeprefix("\n")
        self._after_return = text.endswith("\r")
        return f"{text[:-1]}\n" if self._after_return else text

    def _write_bytes(self, content: bytes) -> None:
        try:
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        except OSError as error:
            # Raised from here, it would pass for a fault of the call that is being followed.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.write_error = error
            self._on_closed()

    def say(self, text: str, colour: str | None = None) -> None:
        bar = self._hide_bar()
        if self._mid_line:
            click.echo(err=True)
            self._mid_line = False
        click.secho(visible(text), err=True, fg=None if os.environ.get("NO_COLOR") else colour)
        self._show_bar(bar)

    def progress(self, done: float, total: float | None, message: str) -> None:
        if not self._has_room_for_bar:
            return
        bar = self._bar = self._bar or _new_bar()
        bar.update(bar.task_ids[0], description=visible(message), completed=done, total=total)
        self._show_bar(bar)

    @contextlib.contextmanager
    def without_bar(self) -> Iterator[None]:
        bar, self._bar = self._hide_bar(), None
        yield
        self._bar = bar
        self._show_bar(bar)

    def end_progress(self) -> None:
        self._hide_bar()
        self._bar = None

    def _hide_bar(self) -> "Progress | None":
        if self._bar:
            self._bar.stop()
        return self._bar

    def _show_bar(self, bar: "Progress | None") -> None:
        if bar and not self._mid_line:  # it would wipe the unfinished line
            bar.start()


def _new_bar() -> "Progress":
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    from utils.cli.rendering import console

    text = TextColumn("{task.description}", markup=False)
    bar = Progress(
        *(BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), text),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("", total=None)
    return bar
