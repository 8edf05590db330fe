"""What every shell command runs in: a session, a terminal, and the meaning of Ctrl-C."""

import asyncio
import re
import shlex
import signal
import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import click

from utils.about import PROGRAM
from utils.cli.assembly import Program
from utils.cli.shell import exit_codes
from utils.cli.shell.caller import TerminalCaller
from utils.cli.shell.exactness import masked_but_for_texts, shows_host_text
from utils.cli.shell.screen import STATUS_COLOURS, Screen
from utils.errors import InvalidArgument
from utils.handler.declaration import ToolSpec
from utils.handler.run import find_tool, run_tool
from utils.serving import launch
from utils.shaping.clean import Cleaner
from utils.shaping.values import Json

_THEIR_OWN_ANSWER = {
    "not_confirmed": "Nothing was sent.",
    "name_mismatch": "That is not its name. Nothing was sent.",
}
_CUT_SHORT = "Interrupted. What was already sent may still take effect."


def countdown(timeout: int | None) -> Callable[[], int | None]:
    """Gives the seconds that are left, so that a timeout covers several calls."""
    began = time.monotonic()
    return lambda: timeout and max(round(timeout - (time.monotonic() - began)), 0)


class Shell:
    def __init__(
        self,
        program: Program,
        yes: bool = False,
        workspace: str | None = None,
        region: str | None = None,
    ) -> None:
        if program.flags["trace"]:
            raise click.UsageError("This sends no JSON-RPC, so --trace has nothing to record.")
        self.session = program.session()
        self.screen = Screen(on_closed=self._interrupt)
        self.caller = TerminalCaller(self.screen, yes)
        self.is_interrupted = False
        self.winds_down = False
        """Ctrl-C lets the call in hand return, with its id to resume by, and does not cancel it."""
        self._flags = program.flags
        self._place = {"workspace": workspace, "region": region}
        self._task: asyncio.Future[int] | None = None

    def tool(self, name: str) -> ToolSpec:
        try:
            return find_tool(self.session, name)
        except InvalidArgument as error:
            raise click.UsageError(name + error.message.removeprefix("name")) from None

    async def call(self, name: str, /, **arguments: Any) -> Json:
        spec = self.tool(name)
        if spec.credential != "none":
            self.session.identity.require_credentials()
        self.caller.wants_verbatim = shows_host_text(spec) and self.screen.is_redirected
        stated = {k: v for k, v in (self._place | arguments).items() if v is not None}
        try:
            envelope = (await run_tool(self.session, self.caller, spec, stated)).envelope
        finally:
            self.screen.end_progress()
        if self.caller.wants_verbatim:
            tokens = [target.token for target in self.session.identity.targets]
            envelope = masked_but_for_texts(envelope, Cleaner(tokens))
        return envelope

    def exit_after(self, job: Callable[[], Awaitable[int]]) -> NoReturn:
        code = launch.run(self._supervise(job))
        if isinstance(error := self.screen.write_error, BrokenPipeError):
            code = exit_codes.PIPE_CLOSED
        elif error:
            self.screen.say(f"The output could not be written: {error.strerror}.", "red")
            code = code or exit_codes.NOT_EXACT
        elif self.is_interrupted and code:
            code = exit_codes.INTERRUPTED
        raise SystemExit(code)

    async def _supervise(self, job: Callable[[], Awaitable[int]]) -> int:
        self._task, loop = asyncio.ensure_future(job()), asyncio.get_running_loop()
        signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(self._interrupt))
        try:
            return await self._task
        except asyncio.CancelledError:
            self.screen.say(_CUT_SHORT, "yellow")
            return exit_codes.INTERRUPTED
        finally:
            await self.session.runtime.aclose()
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    def _interrupt(self) -> None:
        if self.winds_down and not self.is_interrupted:
            self.session.runtime.draining.set()
        elif self._task:
            self._task.cancel()
        self.is_interrupted = True

    def complain(self, envelope: Json) -> None:
        """Say why a call did not succeed."""
        from utils.cli.rendering import words

        text = " ".join(filter(None, [envelope.get("message"), envelope.get("next_action")]))
        text = _THEIR_OWN_ANSWER.get(envelope.get("error_code", ""), text)
        colour = STATUS_COLOURS.get(envelope["status"], "yellow")
        self.screen.say(_with_flags(text or envelope["status"]), colour)
        for name, problems in (envelope.get("field_errors") or {}).items():
            self.screen.say(f"  {name}: {words(problems)}", colour)

    def remark_on(self, envelope: Json, *keys: str) -> None:
        for key in keys:
            if key in envelope:
                self.screen.say(_with_flags(str(envelope[key])), "yellow")

    def suggest(self, purpose: str, *words: str) -> None:
        """Print the command line that goes on from here, in the same workspace."""
        if self.session.runtime.settings.demo:
            return  # its world ends with this process
        config_file = self._flags["config_file"]
        line = [PROGRAM, *(["--config-file", str(config_file)] if config_file else []), *words]
        for name, value in self._place.items():
            if value:
                line.append(f"{name}={value}" if words[0] == "call" else f"--{name}={value}")
        self.screen.say(f"{purpose}: {shlex.join(line)}")

    def judge_output(self, loss: str | None) -> int:
        """The exit code of a call that succeeded. Redirected text is exact, or this is not 0."""
        if loss is None or not self.screen.is_redirected:
            return 0
        self.screen.say(f"The output is not exact. {loss}", "red")
        return exit_codes.NOT_EXACT


def _with_flags(text: str) -> str:
    """A tool's message names its arguments. The person knows them as this command's flags."""
    for option in click.get_current_context().command.params:
        if isinstance(option, click.Option) and option.name:
            # A name that is also a plain word is an argument only where it is given a value.
            value = "(=true)?" if "_" in option.name else "=true"
            text = re.sub(rf"\b{option.name}{value}\b", option.opts[-1], text)
    return text
