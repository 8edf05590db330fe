"""A run as one call sees it: its batches, its failure count, and when to stop sending."""

import asyncio
import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Collection, Sequence
from functools import partial

from tools.alpacon.command_records import COMMANDS
from tools.alpacon.follow import SUBSCRIBED_HOSTS, Follower
from tools.alpacon.hosts import Host, offline_ids
from tools.alpacon.runs.groups import KEPT_OUTPUT_CHARS, Digest
from tools.alpacon.runs.job import FAILURES, OUTSTANDING, Job, Outcome, Rollout
from tools.alpacon.runs.lost_answers import LostAnswers
from tools.alpacon.runs.sender import LOST_IN_A_ROW, Sender, stops_everyone
from tools.alpacon.runs.turn import CANCELLED, HostTurn, Interrupted, Stage
from utils.client.concurrency import together
from utils.errors import AuthError, GatewayError, Unfinished
from utils.handler.call import Call
from utils.handler.operation import Handle
from utils.handler.waiting import LAST_POLL_GRACE_S, pause
from utils.journal.runs import Delivery, Entry, RunBook
from utils.journal.steps import State, Step, Steps

HEARTBEAT_S = 60
ONLINE_KNOWN_FOR_S = 20
FIRST_BATCH_OVERTIME_S = 2
"""A short timeout limits the wait, but should not leave the first batch unstarted."""

RESUME = "Do not repeat the call: continue_fleet_run(run_id) goes on from here."
OFFLINE = Outcome("offline", message="Nothing was sent, since it could have run at any later time.")
NO_HOST = Host("", "")
"""Whose steps are the run's own."""
SKIPPED = Outcome("skipped")


class Run:
    def __init__(
        self,
        call: Call,
        book: RunBook,
        entry: Entry,
        job: Job,
        hosts: Sequence[Host],
        steps_so_far: Sequence[Step] | None = None,
    ) -> None:
        """Without `steps_so_far` the run is new, and its hosts have just been looked up."""
        self.call, self.book, self.entry, self.job, self.hosts = call, book, entry, job, hosts
        self.id, self.rollout = entry.id, Rollout(**entry.plan["rollout"])
        self.max_failures, self.grep = entry.max_failures, self.rollout.grep
        self.is_new = steps_so_far is None
        self.steps = Steps(book, entry.id)
        self.stage = Stage(
            call,
            self.steps,
            Sender(call, book, self.steps),
            Follower(call),
            LostAnswers(call, self.steps),
            is_cancelled=entry.is_cancelled,
            subscribes=len(hosts) <= SUBSCRIBED_HOSTS,
        )
        by_host: dict[str, list[Step]] = defaultdict(list)
        for step in steps_so_far or ():
            by_host[step.server_id].append(step)
        self.turns = {host: HostTurn(self.stage, host, by_host[host.id]) for host in hosts}
        self._own_turn = HostTurn(self.stage, NO_HOST, by_host[NO_HOST.id])
        # A larger result has room for more of each host, as long as the hosts are few.
        share = min(call.max_chars // 3, 20 * call.max_chars // len(hosts))
        self._kept_chars = max(KEPT_OUTPUT_CHARS, share)
        self.digests: dict[Host, Digest] = {}
        """Of the hosts that this call has played."""
        self._offline = {host.id for host in hosts if host.is_offline}
        self._offline_known_at = time.monotonic() if self.is_new else None
        self._ended = 0
        call.env_values += job.env_values()
        # After a row of lost answers, the next loss stops the sending again.
        lost = sum(step.state is State.UNKNOWN for step in steps_so_far or ())
        self.stage.sender.lost_in_a_row = min(lost, LOST_IN_A_ROW - 1)

    @property
    def stopped_by(self) -> GatewayError | None:
        return self.stage.sender.stopped_by

    @property
    def failures(self) -> int:
        return sum(digest.outcome.status in FAILURES for digest in self.digests.values())

    @property
    def is_halted(self) -> bool:
        return self.max_failures is not None and self.failures >= self.max_failures

    def results(self) -> dict[Host, Digest]:
        """Every host of the run, in order."""
        found, is_halted = {}, self.is_halted
        for host, turn in self.turns.items():
            digest = self.digests.get(host) or Digest.of(turn.standing, host)
            if digest.outcome.status == "not_started" and (self.stage.is_cancelled or is_halted):
                digest = Digest.of(CANCELLED if self.stage.is_cancelled else SKIPPED, host)
            found[host] = digest
        return found

    def counts(self) -> Counter[str]:
        return Counter(digest.outcome.status for digest in self.results().values())

    async def advance(self, *, wait: bool = True, wait_past: Collection[str] = ()) -> None:
        """Start what is outstanding, batch by batch, for as long as the call lasts."""
        self.stage.may_send = True
        async with self.attended(wait, wait_past):
            await self._play_within_time(self._batches(wait))
        if self.stopped_by and not self.has_sent():
            await self.abandon()
            raise self.stopped_by

    async def observe(self, *, wait: bool, wait_past: Collection[str] = ()) -> None:
        """Ask Alpacon about the hosts that were started. Nothing is sent."""
        self.stage.may_send = False
        async with self.attended(wait, wait_past):
            await self._play_within_time(self._play([h for h, t in self.turns.items() if t.steps]))

    async def look(self) -> dict[Host, Digest]:
        """How the run stands now, for a call that is about something else."""
        handle = self.call.operation.handle
        try:
            await self.observe(wait=False)
        finally:
            self.call.operation.handle = handle
        return self.results()

    @contextlib.asynccontextmanager
    async def attended(self, wait: bool, wait_past: Collection[str]) -> AsyncIterator[None]:
        """While a call is at work on the run. Its end, however it comes, stops the sending."""
        stage = self.stage
        stage.follower.waits, stage.follower.wait_past = wait, wait_past
        stage.sender.is_attended, stage.overtime_s = True, FIRST_BATCH_OVERTIME_S
        beating = asyncio.create_task(self._beat()) if stage.may_send else None
        try:
            yield
        finally:
            stage.sender.is_attended = False
            stage.follower.records.close()
            if beating:
                beating.cancel()
            statuses = {host.id: digest.outcome.status for host, digest in self.results().items()}
            self.steps.note_statuses(statuses, touch=stage.may_send)

    async def _beat(self) -> None:
        """A run is not idle while a call waits for it, even if that call's process is killed."""
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            self.steps.note_statuses({}, touch=True)

    async def abandon(self) -> None:
        """A call that fails with nothing sent leaves no run, so the same call is a new one."""
        operation = self.call.operation
        with contextlib.suppress(GatewayError):
            is_gone = self.is_new and await self.book.discard_if_unstarted(self.id)
            if is_gone and "run_id" in operation.ids():
                operation.handle = None

    def has_sent(self) -> bool:
        return any(turn.has_sent for turn in self.turns.values())

    def expect_delivery(self, delivery: Delivery) -> None:
        self.call.operation.on_answered = partial(self.book.deliver, self.id, delivery, time.time())

    async def _play_within_time(self, playing: Awaitable[None]) -> None:
        call = self.call
        call.operation.accept(Handle("run_id", self.id, RESUME, covers_steps=True))
        self.stage.follower.reports_progress = False
        # Ends just before the handler's own alarm, so that there is still a report to give.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(call.left_with(LAST_POLL_GRACE_S + 0.5) or 2, 1e7)):
                await playing
        if not (self.is_new or any(turn.has_asked_alpacon for turn in self.turns.values())):
            await prove_access(call)

    async def _batches(self, wait: bool) -> None:
        size = self.rollout.batch_size or len(self.hosts)
        batches = [self.hosts[at : at + size] for at in range(0, len(self.hosts), size)]
        # Batches that any call has begun were let through before, so they are played together.
        begun = [at for at, batch in enumerate(batches) if any(self.turns[h].steps for h in batch)]
        first_new = max(begun, default=0) + 1
        batch: Sequence[Host] = [host for batch in batches[:first_new] for host in batch]
        if await self._was_halted(batch):
            return await self._play([host for host in batch if self.turns[host].steps])
        failures = 0
        for following in [*batches[first_new:], None]:
            await self._set_offline_aside(batch)
            await self._play(batch)
            statuses = [self.digests[host].outcome.status for host in batch]
            failures += sum(status in FAILURES for status in statuses)
            if following is None or self.stopped_by or self.stage.is_cancelled:
                return None
            if self.max_failures is not None and failures >= self.max_failures:
                return None
            # Hosts started beside a held one would all run at once when it is approved.
            if wait and (OUTSTANDING.intersection(statuses) or not await self._rest_after(batch)):
                return None
            batch, self.stage.overtime_s = following, 0
        return None

    async def _was_halted(self, hosts: Sequence[Host]) -> bool:
        """The rest of a half-started batch must not start once its first hosts have failed."""
        started = [host for host in hosts if self.turns[host].steps]
        if self.max_failures is None or len(started) in (0, len(hosts)):
            return False
        stage, waits = self.stage, self.stage.follower.waits
        stage.may_send = stage.follower.waits = False
        await self._play(started)
        stage.may_send, stage.follower.waits, self._ended = True, waits, 0
        return self.is_halted

    async def _rest_after(self, batch: Sequence[Host]) -> bool:
        """Keep the pause between batches, across calls too. False if the call ends first."""
        if self.rollout.pause_s:
            try:
                ended_at = await self._own_turn.once(f"pause after {batch[-1].id}", _now)
            except Interrupted:
                return False
            await pause(self.call, ended_at + self.rollout.pause_s - time.time())
        return bool(self.call.remaining_s)

    async def _set_offline_aside(self, batch: Sequence[Host]) -> None:
        waiting = [host for host in batch if not self.turns[host].steps]
        if not waiting or self.stage.is_cancelled:
            return
        known_at = self._offline_known_at
        try:
            if known_at is None or time.monotonic() - known_at > ONLINE_KNOWN_FOR_S:
                self._offline = await offline_ids(self.call.api)
                self._offline_known_at = time.monotonic()
            offline = (self.turns[host] for host in waiting if host.id in self._offline)
            await together(*(turn.conclude(OFFLINE, only_first=True) for turn in offline))
        except GatewayError as error:
            self.stage.sender.stop(error)

    async def _play(self, hosts: Sequence[Host]) -> None:
        await together(*map(self._play_one, hosts))

    async def _play_one(self, host: Host) -> None:
        outcome = await self._outcome_of(self.turns[host])
        self.digests[host] = Digest.of(outcome, host, self.grep, self._kept_chars)
        if outcome.status not in OUTSTANDING:
            self._ended += 1
            total = len(self.hosts)
            await self.call.progress(f"{self._ended} of {total} hosts", self._ended, total)

    async def _outcome_of(self, turn: HostTurn) -> Outcome:
        if turn.conclusion:
            return turn.conclusion
        try:
            return await self.job.carry_out(turn)
        except Interrupted as interruption:
            return interruption.outcome
        except Unfinished:
            return turn.standing
        except GatewayError as error:
            return await self._after_error(turn, error)

    async def _after_error(self, turn: HostTurn, error: GatewayError) -> Outcome:
        if isinstance(error, AuthError) and not self.call.api.writes:
            await self.abandon()
            raise error  # nothing was sent in this call, so the client may sign in and repeat it
        if stops_everyone(error):
            self.stage.sender.stop(error)
            return turn.standing
        outcome = Outcome("error", None, error.code, error.message, error.next_action or None)
        if self.stage.may_send:
            with contextlib.suppress(GatewayError):
                await turn.conclude(outcome)
        return outcome


async def _now() -> float:
    return time.time()


async def prove_access(call: Call) -> None:
    """The journal is no cache: a token that Alpacon refuses learns nothing from it."""
    await call.api.get(COMMANDS, page_size=1, ordering="-added_at")
