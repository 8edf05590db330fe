"""Running one of the gateway's own commands, and reading what it said."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from tools.alpacon.files.scripts import MARK, Script
from tools.alpacon.follow import Follower
from tools.alpacon.output import LATE_CHUNK_WAIT_S, raw_output
from tools.alpacon.paths import is_windows
from tools.alpacon.submit import post_command
from tools.alpacon.verdicts import has_ended, state_of, verdict_on
from utils.errors import ApiError, AuthError, GatewayError, Held, Refused, Unfinished
from utils.handler import Call, Json
from utils.handler.params import ActingAs

STAGE, SWAP = "stage", "swap"
"""The steps of a write that are commands."""

_LOST_CHUNK = "chunk(s) never reached Alpacon ...]"
_READS_OF_LATE_OUTPUT = 3


class NoCommands(Refused):
    """The command did not run, and no other of the gateway's would."""

    code = "commands_unavailable"


@dataclass(frozen=True)
class Said:
    """A script's output."""

    text: str

    @cached_property
    def reports(self) -> list[str]:
        return [line[len(MARK) :] for line in self.text.split("\n") if line.startswith(MARK)]

    @property
    def last(self) -> str:
        """The first word of the last report: `done`, or why the script stopped."""
        return self.reports[-1].partition(" ")[0] if self.reports else ""

    @property
    def is_whole(self) -> bool:
        return self.last == "done" and _LOST_CHUNK not in self.text

    def after(self, word: str) -> list[str]:
        """What follows this word, in each report that begins with it."""
        split = (report.partition(" ") for report in self.reports)
        return [rest for first, _, rest in split if first == word]

    def printed_after(self, word: str) -> list[str]:
        """The whole lines between the first such report and the last report of all.

        A script ends what it prints with a line break of its own, in case its limit cut a line.
        """
        return self.text.partition(f"{MARK}{word}")[2].split("\n")[1:-3]

    @property
    def complaints(self) -> str:
        """What the host's utilities printed."""
        lines = (line for line in self.text.split("\n") if not line.startswith((MARK, "| ")))
        return " ".join(dict.fromkeys(filter(None, lines)))[:500]

    @property
    def validation(self) -> str:
        return "\n".join(line[2:] for line in self.text.split("\n") if line.startswith("| "))


def said_by(record: Json, output: str) -> Said:
    """The output of an ended script. Raises NoCommands if it is known not to have begun."""
    said = Said(output)
    if state_of(record) in ("denied", "rejected"):
        raise NoCommands(str(verdict_on(record).message))
    # Of a command that was cancelled or given up on, Alpacon may have none of the output.
    is_all_output = verdict_on(record).status != "error" and _LOST_CHUNK not in output
    if is_all_output and not said.reports and output.strip():
        raise NoCommands(
            "The host did not start the gateway's command, which needs an account with a POSIX "
            f"shell. It said: {said.complaints[:200]}"
        )
    return said


def as_no_commands(error: GatewayError) -> GatewayError:
    """Alpacon's refusal of a command as NoCommands. Any other failure stays as it is."""
    refused = isinstance(error, ApiError) and error.status in (400, 402, 403)
    if refused and not isinstance(error, AuthError):
        return NoCommands(f"Alpacon refused the gateway's command: {error}", refusal=error.code)
    return error


class Shell(Protocol):
    """How commands reach one host. In a run, each named step happens at most once."""

    async def run(self, step: str, script: Script) -> Said: ...

    async def once(self, step: str, work: Callable[[], Awaitable[None]]) -> None: ...


@dataclass(frozen=True)
class Site:
    """A host, and as whom it acts."""

    call: Call
    body: Json
    """The fields `server`, `username` and `work_session` of every request."""
    follower: Follower | None = None
    """Shared by the hosts of a sweep, whose commands are then read in list pages."""


def site_of(call: Call, server_id: str, who: ActingAs) -> Site:
    """A transfer for an offline host would wait, and could then happen at any later time."""
    if (host := call.found.get(server_id)) and host.is_offline:
        message = f"{host.name} is offline, so nothing was sent."
        raise Refused(message, code="offline", next_action="Try again once it is connected.")
    return Site(call, {"server": server_id, **call.acting_as(who)})


def require_posix(path: str) -> None:
    if is_windows(path):
        raise NoCommands("The gateway's commands do not run on Windows.")


def reading_call(call: Call) -> Call:
    """The call as the gateway's own read commands need it, although its tool may only read."""
    if call.session.view.read_only:
        raise NoCommands("The gateway is read-only, so it runs no command.")
    api = call.session.api(call.api.target, read_only=False, agent=call.api.agent)
    api.retry_until = call.api.retry_until
    return replace(call, api=api)


async def submit_script(call: Call, script: Script, body: Json) -> str:
    await call.session.identity.require_mfa(call.api.target, "command")
    try:
        return str((await post_command(call, **body, **script.body()))["id"])
    except ApiError as error:
        raise as_no_commands(error) from None


def is_final(record: Json, said: Said) -> bool:
    """Whether no more of a script's output is worth waiting for. Chunks can be late."""
    has_stopped = said.last not in ("", "began") and verdict_on(record).status != "success"
    return said.is_whole or has_stopped


async def heard_from(call: Call, record: Json) -> Said:
    """What a script said, or why it has not ended."""
    if not has_ended(record):
        if state_of(record) == "awaiting_approval":
            raise Held("Alpacon holds the gateway's command for a person's approval.")
        raise Unfinished(f"The gateway's command is still {state_of(record) or 'on its way'}.")
    for _ in range(_READS_OF_LATE_OUTPUT):
        output = await raw_output(call, record, whole=True)
        said = said_by(record, output.text)
        if is_final(record, said):
            break
        await asyncio.sleep(LATE_CHUNK_WAIT_S)
    return said


async def ask(site: Site, script: Script) -> Said:
    """Run a script that changes nothing."""
    call = reading_call(site.call)
    follower = site.follower or Follower(call)
    if not site.follower:
        follower.expect(site.body["server"])
    command_id = await submit_script(call, script, site.body)
    record = (await follower.follow(command_id, site.body["server"], fresh=True)).record
    try:
        return await heard_from(call, record)
    except Unfinished as late:
        late.details["command_id"] = command_id
        if not isinstance(late, Held):
            late.details["resume"] = "It changes nothing. Call again with a longer timeout."
        raise
