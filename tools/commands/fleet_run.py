"""One command on many hosts: starting it on each at most once, and following them all."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tools.alpacon.outcome import HOLDS, Watch, output_of
from tools.alpacon.submit import post_command
from tools.alpacon.verdicts import RUNNING, Verdict, has_ended, state_of, verdict_on
from utils.client.concurrency import map_concurrently
from utils.errors import AuthError, GatewayError, Unreachable, UpstreamError
from utils.handler import Call, Json
from utils.handler.operation import Handle
from utils.handler.waiting import wait_until
from utils.shaping.fit import head_and_tail
from utils.shaping.rows import dig
from utils.shaping.values import parse_time

WIDTH = 32
KEPT_OUTPUT_CHARS = 8_000
POLLS_PER_SECOND = 1000


@dataclass
class Host:
    server_id: str
    index: int | None
    """Its place in the caller's server_ids."""
    name: str | None = None
    watch: Watch | None = None
    verdict: Verdict | None = None
    """None until it is started."""
    output: str = ""
    output_note: str | None = None
    fingerprint: str = ""
    """Of its output, once it has ended."""
    settled: bool = False


@dataclass
class FleetRun:
    call: Call
    hosts: list[Host]
    halted_by: GatewayError | None = None
    """An error that every further host would meet too."""
    skipped: bool = False
    _submitted: list[tuple[datetime, int, str]] = field(default_factory=list)

    @property
    def run_id(self) -> str | None:
        """The first and last command and their number: all that is needed to find the rest."""
        if not self._submitted:
            return None
        return f"{min(self._submitted)[2]}~{max(self._submitted)[2]}~{len(self._submitted)}"

    async def roll(self, body: Json, batch_size: int, max_failures: int | None, wait: bool) -> None:
        failures = 0
        for start in range(0, len(self.hosts), batch_size):
            batch = self.hosts[start : start + batch_size]
            # A short timeout limits the wait, but should not leave the first batch half started.
            patient = start == 0 or not wait
            allowance = 3 if patient else 0
            await self._start(batch, body, allowance)
            if wait:
                await self.follow(batch)
            statuses = [host.verdict.status if host.verdict else None for host in batch]
            failures += sum(status in ("failed", "error") for status in statuses)
            if max_failures and failures >= max_failures:
                self.skipped = not self.halted_by and None not in statuses
                break
            # Hosts started beside a held one would all run at once when it is approved.
            if self.halted_by or (wait and not {"success", "failed", "error"} >= set(statuses)):
                break
        if isinstance(self.halted_by, AuthError) and not self.call.api.writes:
            raise self.halted_by

    async def _start(self, batch: Sequence[Host], body: Json, allowance_s: float) -> None:
        async def start(host: Host) -> None:
            if self.halted_by or not self.call.left_with(allowance_s):
                return
            try:
                command = await post_command(self.call, server=host.server_id, **body)
            except UpstreamError as error:
                host.verdict = Verdict("error", None, error.code, error.message, error.next_action)
                if isinstance(error, AuthError | Unreachable) or getattr(error, "status", 0) == 429:
                    self.halted_by = error
                return
            self.adopt(host, command)
            await self.call.progress(f"Started on {len(self._submitted)} hosts")

        try:
            await map_concurrently(start, batch, WIDTH)
        finally:
            if run_id := self.run_id:
                resume = "Some hosts were started: do not repeat the run. Use collect_fleet_run."
                self.call.operation.accept(Handle("run_id", run_id, resume))

    def adopt(self, host: Host, command: Json) -> None:
        host.watch, host.verdict = Watch(self.call, command["id"]), RUNNING
        host.name = dig(command, "server", "name")
        added = parse_time(command.get("added_at")) or datetime.now(UTC)
        self._submitted.append((added, len(self._submitted), command["id"]))

    async def follow(
        self, hosts: Sequence[Host], through: Collection[str] = (), fresh: bool = True
    ) -> None:
        async def poll(host: Host) -> None:
            assert host.watch
            try:
                await self.note(host, await host.watch.read(), through, fresh)
            except UpstreamError as error:
                host.settled = not error.transient
                host.verdict = Verdict("running", message=f"Its state is unread. {error.message}")

        def waiting() -> list[Host]:
            return [host for host in hosts if host.watch and not host.settled]

        async def sweep() -> int:
            await map_concurrently(poll, waiting(), WIDTH)
            ended = sum(host.settled for host in self.hosts)
            await self.call.progress(f"{ended} of {len(self.hosts)} hosts", ended, len(self.hosts))
            return len(waiting())

        if pending := len(waiting()):
            await wait_until(
                self.call,
                sweep,
                lambda left: not left,
                lambda left: f"Waiting for {left} hosts",
                known=pending,
                resumed=not fresh,
                min_delay_s=pending / POLLS_PER_SECOND,
            )

    async def note(self, host: Host, record: Json, through: Collection[str], fresh: bool) -> None:
        """Take in what a host's command record says."""
        text, state = "", state_of(record)
        if has_ended(record):
            output = await output_of(self.call, record, whole=False, just_ended=fresh)
            text = output.text
            host.output = head_and_tail(text, KEPT_OUTPUT_CHARS, output.unread)
            host.output_note = output.note
            # Outputs whose middle is unread cannot be called identical.
            whole = record["id"] if output.unread else text
            host.fingerprint = hashlib.sha256(whole.encode()).hexdigest()
        host.name = host.name or dig(record, "server", "name")
        host.verdict = verdict_on(record, text)
        host.settled = has_ended(record) or (state in HOLDS and state not in through)
