"""Running one command on one server, and wording its outcome."""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

from tools.alpacon.follow import Follower
from tools.alpacon.hosts import Host
from tools.alpacon.live_output import LiveOutput
from tools.alpacon.output import Cursor, Output, read_output
from tools.alpacon.runs.commands import STEP, SingleCommand
from tools.alpacon.runs.job import Outcome
from tools.alpacon.runs.opening import job_of, open_run, run_book
from tools.alpacon.runs.run import OFFLINE, Run
from tools.alpacon.runs.turn import Interrupted
from tools.alpacon.submit import remember
from tools.alpacon.verdicts import has_ended, verdict_on
from utils.errors import GatewayError, OutcomeUnknown, Refused, Unfinished
from utils.handler.call import Call
from utils.handler.operation import Handle
from utils.shaping.excerpt import MAX_TEXT_BYTES, Selection, compile_pattern, excerpt
from utils.shaping.fit import head_and_tail
from utils.shaping.result import Result, pending
from utils.shaping.rows import dig
from utils.shaping.values import Json, parse_time

_INLINE_CHARS = 100_000  # beyond this, searching moves off the event loop
_JOURNAL_PATIENCE_S = 0.5
_REPEAT = "It may have been sent. The same call again is safe: it joins this one."
_DROPPED = (
    "`data` is not a JSON object, and the agent is known to drop such a command without running "
    "it. Leave `data` out: it is not standard input."
)


@dataclass(frozen=True)
class Reading:
    """How a caller wants a command followed and judged."""

    until: str | None = None
    after: Cursor | None = None
    ok_exit_codes: Sequence[int] = ()
    whole: bool = False
    """Fetch the middle of a long output too."""


async def run_command(
    call: Call,
    server_id: str,
    body: Json,
    reading: Reading | None = None,
    again: bool = False,
    prepare: Callable[[], Awaitable[None]] | None = None,
) -> Result:
    """Submit at most once, or join the call that this one repeats, and wait for the outcome.

    `prepare` comes after any question and before the submit, and not at all in a call that joins.
    """
    host = call.found.get(server_id) or Host(server_id.lower(), server_id.lower())
    job = SingleCommand(body, scheduled_as=call.arguments.get("scheduled_at"))
    run = await open_run(call, job, [host], again=again)
    run.stage.may_send = True
    async with run.attended(True, ()):
        command_id, is_fresh = await _submit(run, body, prepare)
        remember(call, command_id)
        reading = reading or Reading()
        record, output = await watch(run.stage.follower, command_id, host, is_fresh, reading)
    record.setdefault("data", body.get("data"))
    return result_of(call, record, output, await view_of(output, {}, call.budget), reading)


async def _submit(
    run: Run, body: Json, prepare: Callable[[], Awaitable[None]] | None
) -> tuple[str, bool]:
    (host,), operation = run.hosts, run.call.operation
    if prepare and not run.has_sent():
        try:
            await prepare()
        except GatewayError:
            await run.abandon()
            raise
    operation.accept(Handle("run_id", run.id, _REPEAT))
    try:
        if host.is_offline and not body.get("scheduled_at"):
            message = f"{host.name} is offline. {OFFLINE.message}"
            raise Refused(message, code="offline", next_action="Try again once it is connected.")
        try:
            return await run.turns[host].submit(STEP, body)
        except Interrupted as interruption:
            raise _error_for(interruption.outcome) from None
    except Unfinished:
        raise
    except GatewayError:
        operation.settle()
        await run.abandon()
        raise


def _error_for(outcome: Outcome) -> GatewayError:
    if outcome.status == "running":
        return Unfinished(str(outcome.message))
    if outcome.status == "unknown":
        step = f"{outcome.next_action} If it did not run, pass again=true."
        return OutcomeUnknown(str(outcome.message), next_action=step)
    step = "Nothing was sent, so it is safe to make the call again."
    return GatewayError(
        "The call ended before the command was sent.", code="not_sent", next_action=step
    )


async def await_command(
    call: Call, command_id: str, wait_past: Collection[str], *, fresh: bool, reading: Reading
) -> tuple[Json, Output]:
    with contextlib.suppress(GatewayError, TimeoutError):  # a read goes on without the journal
        async with asyncio.timeout(_JOURNAL_PATIENCE_S):
            entry = await run_book(call).of_command(command_id)
        call.env_values += job_of(entry).env_values() if entry else ()
    return await watch(Follower(call, wait_past), command_id, None, fresh, reading)


async def watch(
    follower: Follower, command_id: str, host: Host | None, fresh: bool, reading: Reading
) -> tuple[Json, Output]:
    """Follow a command, and give its record and cleaned output."""
    call, server_id = follower.call, host.id if host else None
    if not (reading.until or reading.after or call.caller.follows_output):
        followed = await follower.follow(command_id, server_id, fresh=fresh)
        record, due_at = followed.record, followed.chunks_due_at
        return record, await read_output(call, record, whole=reading.whole, chunks_due_at=due_at)

    live, seen = LiveOutput(call, command_id, reading.after), _Seen(reading.until)

    async def take(text: str) -> bool:
        if text and call.caller.follows_output:
            await call.caller.output(host.name if host else "", text)
        return seen.add(text)

    followed = await follower.follow(command_id, server_id, fresh=fresh, live=live, on_text=take)
    if has_ended(followed.record):
        await take(await live.rest(followed.record, followed.chunks_due_at))
    if reading.until:
        call.notes["until_matched"] = seen.has_matched
    return followed.record, Output("".join(seen.pieces), seen.dropped, live.note, live.cursor)


class _Seen:
    """The output of one wait, and whether a line of it has matched."""

    def __init__(self, until: str | None) -> None:
        self._pattern = compile_pattern(until) if until else None
        self._open_line, self._size = "", 0
        self.pieces: list[str] = []
        self.dropped, self.has_matched = 0, False

    def add(self, text: str) -> bool:
        self.pieces.append(text)
        self._size += len(text)
        while self._size - self.dropped > MAX_TEXT_BYTES and len(self.pieces) > 2:
            self.dropped += len(self.pieces.pop(len(self.pieces) // 2))
        if self._pattern and not self.has_matched:
            lines = (self._open_line + text).replace("\r\n", "\n")
            self.has_matched = bool(self._pattern.search(lines.encode(errors="replace")))
            self._open_line = lines.rpartition("\n")[2][-_INLINE_CHARS:]
        return self.has_matched


async def view_of(output: Output, selection: Selection, budget: int) -> Json:
    if output.unread:
        note = "The middle was cut. Use get_command with grep, start_line or offset to see it."
        return {"result": head_and_tail(output.text, budget, output.unread), "note": note}
    if len(output.text) > _INLINE_CHARS:
        text, facts = await asyncio.to_thread(excerpt, output.text, selection, budget)
    else:
        text, facts = excerpt(output.text, selection, budget)
    return {"result": text} | (facts if selection or text != output.text else {})


def result_of(call: Call, record: Json, output: Output, view: Json, reading: Reading) -> Result:
    verdict = verdict_on(record, output.text, reading.ok_exit_codes)
    is_hanging = verdict.status == "running" or record.get("status") == "stuck"
    if is_hanging and not output.text and _is_dropped(record.get("data")):
        verdict = replace(verdict, message=_DROPPED)
    if has_ended(record):
        call.operation.on_answered = partial(_deliver, call, record["id"], time.time())
    data = {
        "server": dig(record, "server", "name"),
        "status": record.get("status"),
        "exit_code": verdict.exit_code,
        "elapsed_time": record.get("elapsed_time"),
        "sudo_grant_status": record.get("sudo_grant_status"),
        **view,
    }
    about = {"command_id": record["id"], "cursor": str(output.cursor), "output_note": output.note}
    if verdict.status == "pending_approval":
        data["file_execution_suggestion"] = record.get("file_execution_suggestion")
        step = f"{verdict.next_action} Tell the user, then wait with get_command."
        return pending("COMMAND_AWAITING_APPROVAL", str(verdict.message), step, data, **about)
    words = {k: v for k, v in asdict(verdict).items() if k not in ("status", "exit_code")}
    if verdict.status == "purpose_required":
        expires = parse_time(record.get("purpose_expires_at"))
        words |= {
            "category": "COMMAND_PURPOSE_REQUIRED",
            "deadline_seconds": expires and max(round(expires.timestamp() - time.time()), 0),
        }
    elif verdict.status == "running":
        words["next_action"] = "Do not submit it again. get_command(after=cursor) waits for more."
    return Result(data, status=verdict.status, **words, **about)


def _deliver(call: Call, command_id: str, at: float) -> None:
    with contextlib.suppress(GatewayError):
        run_book(call).deliver_command(command_id, SingleCommand.kind, at)


def _is_dropped(data: object) -> bool:
    try:
        return isinstance(data, str) and bool(data) and not isinstance(json.loads(data), dict)
    except (ValueError, RecursionError):
        return True
