"""Following a command until it ends, by the one waiter and whatever the push channel says."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from tools.alpacon.command_records import CommandRecords
from tools.alpacon.live_output import LiveOutput
from tools.alpacon.output import LATE_CHUNK_WAIT_S
from tools.alpacon.push import Signals, channel_of
from tools.alpacon.verdicts import HOLDS, awaits_sudo, has_ended, is_under_way, state_of
from utils.client.concurrency import together
from utils.client.pages import FULL_PAGE
from utils.handler.call import Call
from utils.handler.waiting import RESUMED_AS_IF_S, poll_delay, wait_until
from utils.shaping.rows import dig
from utils.shaping.values import Json, parse_time

ERROR_STATE_PATIENCE_S = 5
FIRST_PUSHED_POLL_S = 0.5
"""Nothing is pushed for a hold or a denial, so one early poll looks for them."""
PUSHED_POLL_S = 5
SUBSCRIBED_HOSTS = 4
"""A subscription costs a request, so larger runs read list pages instead."""
_LONGEST_SWEEP_GAP_S = 3
_RECORDS_A_SECOND = 5000
_TERMINAL_SUBSCRIBES_AFTER_S = 1

OnText = Callable[[str], Awaitable[bool]]
"""Takes new output, and says whether that ends the wait."""


@dataclass(frozen=True)
class Followed:
    record: Json
    chunks_due_at: float = 0
    """The monotonic time by which late chunks of a command that has just ended have arrived."""


class Follower:
    """Follows the commands of one call."""

    def __init__(self, call: Call, wait_past: Collection[str] = (), *, waits: bool = True) -> None:
        """`wait_past` names the holds that do not end the wait. Without `waits` it only looks."""
        self.call, self.wait_past, self.waits = call, wait_past, waits
        self.records, self.channel = CommandRecords(call), channel_of(call)
        self.reports_progress = True

    def expect(self, server_id: str) -> None:
        """A command is about to be sent there. A short-lived process waits until it is slow."""
        if self.call.session.runtime.transport != "terminal":
            self.subscribe("command_fin", server_id)

    def subscribe(self, event_type: str, target: str) -> None:
        if self.channel and self.records.followed <= SUBSCRIBED_HOSTS:
            self.channel.subscribe(event_type, target)

    async def follow(
        self,
        command_id: str,
        server_id: str | None = None,
        *,
        fresh: bool,
        live: LiveOutput | None = None,
        on_text: OnText | None = None,
    ) -> Followed:
        """Wait for the end, a hold, or the call's time to run out. `fresh`: it was just sent."""
        if fresh and not self.waits:
            return Followed({"id": command_id})
        watch = _Watch(self, command_id, server_id, fresh, live, on_text)
        listening = self.channel.listening(command_id, watch.signals) if self.channel else None
        self.records.followed += 1
        if fresh:
            self.records.last_submit_at = time.monotonic()
        try:
            with listening or contextlib.nullcontext():
                record = await wait_until(
                    self.call,
                    watch.probe,
                    watch.is_settled,
                    _describe if self.reports_progress else None,
                    known=watch.record if fresh else None,
                    pace=watch.pace,
                    wake=watch.signals.wake,
                )
        finally:
            self.records.followed -= 1
        return Followed(record, watch.chunks_due_at)


def _describe(record: Json) -> str:
    return f"The command is {state_of(record) or 'submitted'}"


class _Watch:
    def __init__(
        self,
        follower: Follower,
        command_id: str,
        server_id: str | None,
        fresh: bool,
        live: LiveOutput | None,
        on_text: OnText | None,
    ) -> None:
        self._follower, self._id, self._server_id = follower, command_id, server_id
        self._live, self._on_text = live, on_text
        self._is_frugal = follower.call.api.target.is_service_token
        self._began = time.monotonic() - (RESUMED_AS_IF_S if self._is_frugal and not fresh else 0)
        self._was_unfinished = fresh
        self._is_covered = self._channel_covers()
        self._poll_at: float | None = None
        self._error_since: float | None = None
        self._text_ends_it = False
        self.signals = Signals()
        self.record: Json = {"id": command_id}
        self.chunks_due_at = 0.0

    def _channel_covers(self) -> bool:
        channel = self._follower.channel
        return channel is not None and channel.covers(self._server_id)

    def pace(self) -> float:
        """Seconds until the next poll. Pushed output wakes the waiter without putting that off."""
        now = time.monotonic()
        self._poll_at = self._poll_at or now + self._delay(now)
        return self._poll_at - now

    def _delay(self, now: float) -> float:
        records = self._follower.records
        if self.signals.ended_at and not has_ended(self.record):  # the record can lag the fin
            return poll_delay(now - self.signals.ended_at, self._is_frugal)
        if records.are_many:  # one pace for all, so that they are read together
            delay = poll_delay(now - records.last_submit_at, self._is_frugal)
            if records.may_list:  # a sweep then costs a request for each hundred
                delay = min(delay, _LONGEST_SWEEP_GAP_S * -(-records.followed // FULL_PAGE))
            return max(delay, records.followed / _RECORDS_A_SECOND)
        delay = poll_delay(now - self._began, self._is_frugal)
        if self._is_covered and self._channel_covers() and not self._live:
            if "status" not in self.record:
                return FIRST_PUSHED_POLL_S
            if is_under_way(self.record):
                return max(delay, PUSHED_POLL_S)
        return delay

    async def probe(self) -> Json:
        is_due = time.monotonic() >= (self._poll_at or 0) or self.signals.ended_at
        if self._live and self.signals.chunks and not is_due:
            self._live.offer(self.signals.chunks)
        else:
            self._poll_at = None
            await self._poll()
        if self._live and self._on_text and not has_ended(self.record):
            text = await self._live.take()
            self._text_ends_it = bool(text) and await self._on_text(text)
        return self.record

    async def _poll(self) -> None:
        follower, asked_at = self._follower, time.monotonic()
        is_covered = self._channel_covers()
        # Reading each host's chunks would drain a service token, so its fleets show output last.
        is_too_dear = self._is_frugal and follower.records.are_many
        if self._live and not (self.signals.ended_at or is_too_dear):
            record, _ = await together(follower.records.read(self._id), self._live.fetch())
        else:
            record = await follower.records.read(self._id)
        self._note(record, asked_at)
        self._is_covered = is_covered
        is_brief = asked_at - self._began < _TERMINAL_SUBSCRIBES_AFTER_S
        is_terminal = follower.call.session.runtime.transport == "terminal"
        if (
            not self.is_settled(record)
            and follower.call.remaining_s
            and not (is_terminal and is_brief)
        ):
            if self._server_id:
                follower.subscribe("command_fin", self._server_id)
            if self._live:
                follower.subscribe("command_output", self._id)

    def _note(self, record: Json, asked_at: float) -> None:
        now = time.monotonic()
        self._error_since = (self._error_since or now) if state_of(record) == "error" else None
        if self._error_since and now - self._error_since > ERROR_STATE_PATIENCE_S:
            record["handled_at"] = record.get("handled_at") or "unknown"
        self._server_id = self._server_id or dig(record, "server", "id")
        self.record = record
        if not has_ended(record):
            self._was_unfinished = True
        elif self._was_unfinished and not self.chunks_due_at:
            # It had ended by when Alpacon answered; a fin puts that a round trip earlier.
            fin_at = self.signals.ended_at
            ended_by = min(asked_at, fin_at - (now - asked_at)) if fin_at else asked_at
            self.chunks_due_at = ended_by + LATE_CHUNK_WAIT_S
            channel = self._follower.channel
            if channel and self._is_covered and not fin_at and record.get("exit_code") is not None:
                channel.has_delivered = False

    def is_settled(self, record: Json) -> bool:
        follower, state = self._follower, state_of(record)
        if self._text_ends_it or not follower.waits:
            return True
        if has_ended(record):
            return not (awaits_sudo(record) and "sudo" in follower.wait_past)
        due = parse_time(record.get("scheduled_at")) if state == "scheduled" else None
        if due and due.timestamp() > time.time() + follower.call.remaining_s:
            return True
        return state in HOLDS and state not in follower.wait_past
