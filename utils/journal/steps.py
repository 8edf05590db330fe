"""How far each host of one run has got. A step is claimed here before its request is sent."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, TypeVar

from utils.errors import JournalUnavailable
from utils.journal.database import Sql
from utils.journal.runs import KEPT_S, RunBook

T = TypeVar("T")

CONCLUSION = "conclusion"
"""The step of a host that ended without a command's record to show for it. None may follow it."""


class State(StrEnum):
    SENDING = "sending"
    SENT = "sent"
    SILENT = "silent"
    """Sent, and known to have ended without output."""
    UNKNOWN = "unknown"
    NOTED = "noted"
    """No command: only its details are kept."""


@dataclass(frozen=True)
class Step:
    server_id: str
    name: str
    state: State
    claim: str = ""
    """Who wrote it: a random mark."""
    claimed_at: float = 0
    fingerprint: str = ""
    command_id: str | None = None
    details: Any = None


_STEP = "server_id, name, state, claim, claimed_at, fingerprint, command_id, details"
_THIS_STEP = "run_id = ? AND server_id = ? AND name = ?"


class Discarded(JournalUnavailable):
    """The run was found in a list just before its first call failed with nothing sent."""

    def __init__(self) -> None:
        step = "Nothing was sent, so it is safe to make the call again."
        super().__init__("The run was given up just now.", code="not_sent", next_action=step)


class Steps:
    def __init__(self, book: RunBook, run_id: str) -> None:
        self._journal, self._keys, self._run_id = book.journal, book.keys, run_id
        self._queue: list[tuple[Callable[[Sql], Any], asyncio.Future[Any]]] = []
        self._committer: asyncio.Task[None] | None = None

    async def _in_turn(self, work: Callable[[Sql], T]) -> T:
        """Hosts that write at the same moment share one transaction, and so one flush to disk."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append((work, done))
        if self._committer is None or self._committer.done():
            self._committer = asyncio.create_task(self._commit())
        return await done

    async def _commit(self) -> None:
        while self._queue:
            batch, self._queue = self._queue, []

            def work(sql: Sql, batch: Sequence[Any] = batch) -> list[Any]:
                return [change(sql) for change, _ in batch]

            try:
                results = await self._journal.transact(work, lock=self._run_id)
            except Exception as error:
                results = [error] * len(batch)
            for (_, done), result in zip(batch, results, strict=True):
                if done.cancelled():
                    continue
                if isinstance(result, Exception):
                    done.set_exception(result)
                else:
                    done.set_result(result)

    def _select(self, sql: Sql, condition: str = "", *values: str) -> list[Step]:
        query = f"SELECT {_STEP} FROM steps WHERE run_id = ? {condition}"
        return [
            Step(
                *(row[0], row[1], State(row[2]), row[3], row[4], row[5], row[6]),
                details=row[7] and json.loads(self._keys.open(bytes(row[7]))),
            )
            for row in sql.rows(query, self._run_id, *values)
        ]

    async def load(self) -> tuple[list[tuple[str, str]], list[Step]]:
        """The hosts' ids and names, in order, and every step so far."""
        hosts = "SELECT server_id, name FROM hosts WHERE run_id = ? ORDER BY position"
        named, steps = await self._journal.transact(
            lambda sql: (sql.rows(hosts, self._run_id), self._select(sql)), lock=None
        )
        if not named:
            raise Discarded
        return named, steps

    async def of_host(self, server_id: str) -> list[Step]:
        return await self._in_turn(lambda sql: self._select(sql, "AND server_id = ?", server_id))

    async def claim(self, step: Step, *, only_first: bool = False) -> list[Step]:
        """Add the step unless another process has, or the host is concluded or the run cancelled.

        Returns all of the host's steps: the caller has won if its claim is among them.
        """
        step = replace(step, claimed_at=time.time())
        details = (
            None if step.details is None else self._keys.seal(json.dumps(step.details).encode())
        )

        def work(sql: Sql) -> list[Step] | None:
            steps = self._select(sql, "AND server_id = ?", step.server_id)
            if (only_first and steps) or {step.name, CONCLUSION} & {other.name for other in steps}:
                return steps
            if not self._touch(sql, "AND cancelled = 0"):
                return steps if sql.rows("SELECT 1 FROM runs WHERE id = ?", self._run_id) else None
            sql.change(
                f"INSERT INTO steps (run_id, {_STEP}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                *(self._run_id, step.server_id, step.name, step.state.value, step.claim),
                *(step.claimed_at, step.fingerprint, step.command_id, details),
            )
            return [*steps, step]

        if (steps := await self._in_turn(work)) is None:
            raise Discarded
        return steps

    async def update(self, step: Step) -> None:
        """Record what became of a claim. A command's id, once known, is never lost again."""
        await self._in_turn(
            lambda sql: sql.change(
                f"UPDATE steps SET state = ?, command_id = ? WHERE {_THIS_STEP} AND claim = ? "
                "AND (command_id IS NULL OR ? = 1)",
                *(step.state.value, step.command_id, self._run_id, step.server_id, step.name),
                *(step.claim, int(step.command_id is not None)),
            )
        )

    async def release(self, step: Step) -> None:
        """Give a claim back. Only for a request that provably was not applied."""
        await self._in_turn(
            lambda sql: sql.change(
                f"DELETE FROM steps WHERE {_THIS_STEP} AND claim = ? AND command_id IS NULL",
                *(self._run_id, step.server_id, step.name, step.claim),
            )
        )

    async def adopt(self, step: Step, candidates: Sequence[str], window_s: float) -> str | None:
        """Settle a lost answer, if just one of these commands can be its own and no other's."""

        def work(sql: Sql) -> str | None:
            is_taken = "SELECT 1 FROM steps WHERE command_id = ?"
            free = [found for found in candidates if not sql.rows(is_taken, found)]
            unsettled = sql.rows(
                "SELECT claim FROM steps WHERE server_id = ? AND claimed_at BETWEEN ? AND ? "
                "AND fingerprint = ? AND command_id IS NULL",
                *(step.server_id, step.claimed_at - window_s, step.claimed_at + window_s),
                step.fingerprint,
            )
            if len(free) != 1 or unsettled != [(step.claim,)]:
                return None
            query = f"UPDATE steps SET state = ?, command_id = ? WHERE {_THIS_STEP}"
            sql.change(query, State.SENT.value, free[0], self._run_id, step.server_id, step.name)
            return free[0]

        # Not under the run's lock: two runs must not both adopt one command.
        return await self._journal.transact(work, lock=step.server_id)

    async def keep_bytes(self, content: bytes) -> str:
        """Keep a file's earlier content, once however many hosts had it. Returns its key."""
        key, sealed = self._keys.fingerprints(content)[0], self._keys.seal(content)
        query = "INSERT INTO texts VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        await self._in_turn(lambda sql: sql.change(query, self._run_id, key, sealed))
        return key

    async def kept_bytes(self, key: str) -> bytes:
        query = "SELECT content FROM texts WHERE run_id = ? AND fingerprint = ?"
        rows = await self._journal.transact(
            lambda sql: sql.rows(query, self._run_id, key), lock=None
        )
        if not rows:
            raise JournalUnavailable("The journal no longer holds the earlier text.")
        return self._keys.open(bytes(rows[0][0]))

    def _touch(self, sql: Sql, condition: str = "") -> bool:
        query = f"UPDATE runs SET touched_at = ?, expires_at = ? WHERE id = ? {condition}"
        return bool(sql.change(query, time.time(), time.time() + KEPT_S, self._run_id))

    def note_statuses(self, statuses: Mapping[str, str], *, touch: bool) -> None:
        """For listing runs. Reports never rely on these: they ask Alpacon."""

        def work(sql: Sql) -> None:
            if touch:
                self._touch(sql)
            rows = [(status, self._run_id, server_id) for server_id, status in statuses.items()]
            sql.change_each("UPDATE hosts SET status = ? WHERE run_id = ? AND server_id = ?", rows)

        self._journal.transact_later(work, lock=self._run_id)

    async def set_max_failures(self, number: int) -> None:
        query = "UPDATE runs SET max_failures = ?, delivery = 'none' WHERE id = ?"
        await self._in_turn(lambda sql: sql.change(query, number, self._run_id))

    async def cancel(self) -> None:
        query = "UPDATE runs SET cancelled = 1 WHERE id = ?"
        await self._in_turn(lambda sql: sql.change(query, self._run_id))
