"""One host's steps in a run. Each is done once, and answered from the journal ever after."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from tools.alpacon.follow import Follower
from tools.alpacon.hosts import Host
from tools.alpacon.live_output import LiveOutput
from tools.alpacon.output import Output, raw_output
from tools.alpacon.runs.job import Outcome, Ran
from tools.alpacon.runs.lost_answers import LostAnswers
from tools.alpacon.runs.sender import Sender
from tools.alpacon.verdicts import has_ended, verdict_on
from utils.errors import ApiError, AuthError, JournalUnavailable, UpstreamError
from utils.handler.call import Call
from utils.handler.waiting import LAST_POLL_GRACE_S, pause
from utils.journal.steps import CONCLUSION, State, Step, Steps
from utils.shaping.values import Json, parse_time

_CHUNKS_ARRIVE_WITHIN_S = 30
_CLAIM_POLL_S = 0.1
_RETRYING_S = 35
"""How long a submit can be tried again after 429s, on top of its own time."""

NOT_STARTED = Outcome("not_started")
CANCELLED = Outcome("cancelled")
UNANSWERED = Outcome("running", message="It is being sent, and Alpacon has not answered yet.")
UNKNOWN = Outcome(
    "unknown",
    error_code="outcome_unknown",
    message="It was sent once, the answer was lost, and Alpacon's history does not settle it.",
    next_action="It may have run, and is never sent again. Check the host, or list_commands.",
)


class Interrupted(Exception):
    """The job cannot go on in this call. The outcome says where the host stands."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass
class Stage:
    """What the turns of one call share."""

    call: Call
    steps: Steps
    sender: Sender
    follower: Follower
    lost_answers: LostAnswers
    may_send: bool = False
    is_cancelled: bool = False
    overtime_s: float = 0
    """How far past the call's wait a step may still begin."""
    work_session: str | None = None
    subscribes: bool = False
    """Whether the hosts are few enough for a subscription each."""


class HostTurn:
    def __init__(self, stage: Stage, host: Host, steps: Iterable[Step] = ()) -> None:
        self._stage, self.call, self.host = stage, stage.call, host
        self.steps = {step.name: step for step in steps}
        self.has_asked_alpacon = False
        self.standing = NOT_STARTED
        """Where the host stands if the call ends now."""

    @property
    def work_session(self) -> str | None:
        return self._stage.work_session

    @property
    def has_sent(self) -> bool:
        return any(step.state is not State.NOTED for step in self.steps.values())

    def _learn(self, steps: Iterable[Step]) -> None:
        self.steps = {step.name: step for step in steps}

    def _stop_if_concluded(self) -> None:
        if concluded := self.steps.get(CONCLUSION):
            raise Interrupted(Outcome(**concluded.details))

    def _before(self, step: str, status: Outcome) -> Outcome:
        """`status` for a host of which nothing was sent; else it stands before this step."""
        if not self.has_sent:
            return status
        message = f"Its step `{step}` has not been sent."
        return Outcome("cancelled" if status is CANCELLED else "running", message=message)

    def _require_sending(self, step: str) -> None:
        stage = self._stage
        self._stop_if_concluded()
        self.standing = self._before(step, CANCELLED if stage.is_cancelled else NOT_STARTED)
        has_time = self.call.left_with(stage.overtime_s)
        if stage.is_cancelled or stage.sender.stopped_by or not (stage.may_send and has_time):
            raise Interrupted(self.standing)

    def _refused_claim(self, step: str) -> Interrupted:
        self._stop_if_concluded()
        self._stage.is_cancelled = True
        return Interrupted(self._before(step, CANCELLED))

    async def submit(self, step: str, body: Json) -> tuple[str, bool]:
        """The command's id, and whether this call sent it."""
        is_ours = False
        while True:
            if step not in self.steps:
                is_ours = await self._send(step, body)
            if command_id := self.steps[step].command_id or await self._await_id(step, body):
                self.standing = Outcome("running", command_id=command_id)
                return command_id, is_ours

    async def _send(self, step: str, body: Json) -> bool:
        stage = self._stage
        self._require_sending(step)
        if stage.work_session:
            body = body | {"work_session": stage.work_session}
        async with stage.sender.slots:
            self._require_sending(step)
            if stage.subscribes:
                stage.follower.expect(self.host.id)
            sending = stage.sender.send(self.host.id, step, body)
            before, self.standing = self.standing, UNANSWERED
            await self._await_answer(sending)
            if sending.exception():
                self.standing = before
            claim, steps = sending.result()
        self._learn(steps)
        if step not in self.steps:
            raise self._refused_claim(step)
        return self.steps[step].claim == claim

    async def _await_answer(self, sending: asyncio.Task[Any]) -> None:
        done = asyncio.Event()
        sending.add_done_callback(lambda _: done.set())
        await pause(self.call, self.call.remaining_s, done)
        if not sending.done():  # the wait is over, but an id is worth a little more
            await asyncio.wait([sending], timeout=max(self.call.left_with(LAST_POLL_GRACE_S), 1))
        if not sending.done():
            raise Interrupted(UNANSWERED)

    async def _await_id(self, name: str, body: Json) -> str | None:
        """For a claim without an id. None if its sender has given it back."""
        stage, self.standing = self._stage, UNANSWERED
        sending_s = 3 * self.call.session.runtime.settings.request_timeout + _RETRYING_S
        looks, delay = 0, _CLAIM_POLL_S
        while (step := self.steps.get(name)) and not step.command_id:
            is_lost = step.state is State.UNKNOWN or time.time() - step.claimed_at > sending_s
            if is_lost:
                self.standing = UNKNOWN
            if is_lost or delay > _CLAIM_POLL_S:  # a live sender is given a moment first
                looks += is_lost
                if command_id := await stage.lost_answers.settle(step, body):
                    self.steps[name] = replace(step, state=State.SENT, command_id=command_id)
                    return command_id
            is_old = is_lost and time.time() - step.claimed_at > sending_s
            if is_old or looks >= 2 or not (self.call.remaining_s and stage.follower.waits):
                raise Interrupted(self.standing)
            await pause(self.call, 0.5 if is_lost else delay)
            delay = min(2 * delay, 5)
            with contextlib.suppress(JournalUnavailable):
                if not is_lost:
                    self._learn(await stage.steps.of_host(self.host.id))
        return step.command_id if step else None

    async def command(self, step: str, body: Json, *, output: str = "shown") -> Ran:
        call, stage = self.call, self._stage
        command_id, is_fresh = await self.submit(step, body)
        is_streamed = output == "shown" and call.caller.follows_output
        live = LiveOutput(call, command_id) if is_streamed else None
        try:
            followed = await stage.follower.follow(
                command_id, self.host.id, fresh=is_fresh, live=live, on_text=self._show
            )
        except UpstreamError as error:
            if isinstance(error, AuthError) and not call.api.writes:
                raise
            raise Interrupted(self._unread(error)) from None
        record = followed.record
        self.has_asked_alpacon = self.has_asked_alpacon or "status" in record
        if not has_ended(record):
            verdict = asdict(verdict_on(record))
            raise Interrupted(Outcome(**verdict, command_id=command_id))

        self.standing = replace(self.standing, command_id=None)
        is_unwanted = output == "on_failure" and verdict_on(record).status == "success"
        if is_unwanted or self.steps[step].state is State.SILENT:
            return Ran(call, record, Output(""))
        due_at = followed.chunks_due_at
        raw = await raw_output(call, record, whole=output == "parsed", chunks_due_at=due_at)
        if live and (raw.text or raw.note):
            await self._show(await live.rest(record, 0))
            raw = replace(raw, note=raw.note or live.note)
        ended = parse_time(record.get("handled_at"))
        no_chunk_is_late = ended and time.time() - ended.timestamp() > _CHUNKS_ARRIVE_WITHIN_S
        if no_chunk_is_late and not (raw.text or raw.note):  # spares later reports a request
            with contextlib.suppress(JournalUnavailable):
                await stage.steps.update(replace(self.steps[step], state=State.SILENT))
        return Ran(call, record, raw)

    def _unread(self, error: UpstreamError) -> Outcome:
        if isinstance(error, ApiError) and error.status == 404:
            message = "Alpacon no longer has the record of its command."
            return replace(self.standing, status="unknown", message=message)
        if not error.transient:
            self._stage.sender.stop(error)
        return replace(self.standing, message=f"Its state is unread. {error.message}")

    async def _show(self, text: str) -> bool:
        if text:
            await self.call.caller.output(self.host.name, text)
        return False

    async def once(self, step: str, work: Callable[[], Awaitable[Any]]) -> Any:
        if step not in self.steps:
            async with self._stage.sender.slots:
                self._require_sending(step)
                await self._note(step, await work())
            if step not in self.steps:
                raise self._refused_claim(step)
        return self.steps[step].details

    def has_step(self, step: str) -> bool:
        return step in self.steps

    def recall(self, step: str) -> Any:
        return self.steps[step].details if step in self.steps else None

    async def keep_bytes(self, content: bytes) -> str:
        return await self._stage.steps.keep_bytes(content)

    async def kept_bytes(self, key: str) -> bytes:
        return await self._stage.steps.kept_bytes(key)

    async def _note(self, name: str, details: Any, *, only_first: bool = False) -> None:
        step = Step(self.host.id, name, State.NOTED, secrets.token_hex(8), details=details)
        self._learn(await self._stage.steps.claim(step, only_first=only_first))

    async def conclude(self, outcome: Outcome, *, only_first: bool = False) -> None:
        """Record an end that no command's record shows. The journal holds no output."""
        await self._note(CONCLUSION, asdict(replace(outcome, output="")), only_first=only_first)

    @property
    def conclusion(self) -> Outcome | None:
        details = self.recall(CONCLUSION)
        return Outcome(**details) if details else None
