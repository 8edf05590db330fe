"""Following one command to its outcome, and wording that outcome."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import asdict

from tools.alpacon.output import Output, read_output
from tools.alpacon.verdicts import has_ended, state_of, verdict_on
from utils.handler import Call, Json, Result
from utils.handler.waiting import wait_until
from utils.shaping.excerpt import Selection, excerpt
from utils.shaping.fit import head_and_tail
from utils.shaping.result import pending
from utils.shaping.rows import dig
from utils.shaping.values import parse_time

HOLDS = ("awaiting_approval", "awaiting_purpose")
ERROR_STATE_PATIENCE_S = 5
_WITH_OUTPUT = ("running", "acked", "stuck", "cancelled", "error")
_INLINE_CHARS = 100_000  # beyond this, searching moves off the event loop


class Watch:
    """Reads one command's record, again and again."""

    def __init__(self, call: Call, command_id: str) -> None:
        self.call, self.id = call, command_id
        self.seen_unfinished = False
        self._error_since: float | None = None

    async def read(self) -> Json:
        record = await self.call.api.record(f"events/commands/{self.id}/") | {"id": self.id}
        now = time.monotonic()
        self._error_since = (self._error_since or now) if state_of(record) == "error" else None
        if self._error_since and now - self._error_since > ERROR_STATE_PATIENCE_S:
            record["handled_at"] = record.get("handled_at") or "unknown"
        self.seen_unfinished |= not has_ended(record)
        return record


async def follow(
    call: Call, command_id: str, *, fresh: bool, through: Collection[str] = ()
) -> tuple[Json, bool]:
    """Wait for the end, or for a hold that is not among `through`.

    Returns the record, and whether it ended while we watched.
    """
    watch = Watch(call, command_id)

    def settled(record: Json) -> bool:
        state = state_of(record)
        due = parse_time(record.get("scheduled_at")) if state == "scheduled" else None
        out_of_reach = due is not None and due.timestamp() > time.time() + call.remaining_s
        return has_ended(record) or out_of_reach or (state in HOLDS and state not in through)

    record = await wait_until(
        call,
        watch.read,
        settled,
        lambda record: f"The command is {state_of(record) or 'submitted'}",
        known={"id": command_id} if fresh else None,
        resumed=not fresh,
    )
    return record, has_ended(record) and (fresh or watch.seen_unfinished)


async def output_of(call: Call, record: Json, *, whole: bool, just_ended: bool) -> Output:
    state = state_of(record)
    if state in ("denied", "rejected") or not (has_ended(record) or state in _WITH_OUTPUT):
        return Output("")
    return await read_output(call, record, whole=whole, just_ended=just_ended)


async def view_of(output: Output, selection: Selection, budget: int) -> Json:
    if output.unread:
        note = "The middle was cut. Use get_command with grep, start_line or offset to see it."
        return {"result": head_and_tail(output.text, budget, output.unread), "note": note}
    if len(output.text) > _INLINE_CHARS:
        text, facts = await asyncio.to_thread(excerpt, output.text, selection, budget)
    else:
        text, facts = excerpt(output.text, selection, budget)
    return {"result": text} | (facts if selection or text != output.text else {})


def result_of(record: Json, output: Output, view: Json, **extra: object) -> Result:
    verdict = verdict_on(record, output.text)
    data = {
        "server": dig(record, "server", "name"),
        "status": record.get("status"),
        "exit_code": verdict.exit_code,
        "elapsed_time": record.get("elapsed_time"),
        **view,
    }
    about: Json = {"command_id": record["id"], "output_note": output.note, **extra}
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
        words["next_action"] = "Do not submit it again. Call get_command to keep waiting."
    return Result(data, status=verdict.status, **words, **about)


async def outcome(
    call: Call, command_id: str, through: Collection[str] = (), **extra: object
) -> Result:
    """The result of a command that this call submitted or answered."""
    record, just_ended = await follow(call, command_id, fresh=True, through=through)
    output = await output_of(call, record, whole=False, just_ended=just_ended)
    return result_of(record, output, await view_of(output, {}, call.budget), **extra)
