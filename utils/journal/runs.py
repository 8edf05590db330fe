"""Runs in the journal: opening, joining and finding them. Each is one owner's."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from utils.errors import InvalidArgument
from utils.journal import schema
from utils.journal.database import Sql
from utils.journal.journal import Journal
from utils.journal.keys import Keys
from utils.shaping.values import Json

KEPT_S = 7 * 86_400
JOINED_FOR_S = 3600
RECENT_S = 600
_ID_LENGTH = 11


class Delivery(StrEnum):
    """How much of a run's result its caller is known to have."""

    NONE = "none"
    LEFT = "left"
    """The caller asked only to submit, and knows that this was done."""
    FINAL = "final"


@dataclass(frozen=True)
class Draft:
    kind: str
    work: Json
    """What makes two calls the same, but for their hosts."""
    reach: Json
    """What makes runs one, when their hosts are counted for a confirmation."""
    plan: Json
    hosts: Sequence[tuple[str, str]]
    """Ids and names."""
    max_failures: int | None


@dataclass(frozen=True)
class Entry:
    id: str
    kind: str
    plan: Json
    max_failures: int | None
    delivery: Delivery
    is_cancelled: bool
    created_at: float
    touched_at: float
    delivered_at: float = 0

    @property
    def idle_s(self) -> float:
        return time.time() - self.touched_at


@dataclass(frozen=True)
class Opened:
    entry: Entry
    is_new: bool


@dataclass(frozen=True)
class Unconfirmed:
    """Nothing was recorded: with these earlier hosts, the work reaches more than was allowed."""

    earlier_hosts: int


_ENTRY = "id, kind, plan, max_failures, delivery, cancelled, created_at, touched_at, delivered_at"


def _placeholders(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


class RunBook:
    """The runs of one user in one workspace."""

    def __init__(self, journal: Journal, owner: str) -> None:
        self.journal, self._owner = journal, owner
        self.keys = Keys(journal.place.master_keys, owner)
        self._owner_marks = self.keys.fingerprints(b"owner")

    def fingerprints(self, value: object) -> list[str]:
        return self.keys.fingerprints(json.dumps(value, sort_keys=True).encode())

    def _entries(self, sql: Sql, condition: str, *values: object, most: int = 1) -> list[Entry]:
        rows = sql.rows(
            f"SELECT {_ENTRY} FROM runs WHERE owner IN ({_placeholders(self._owner_marks)}) "
            f"AND expires_at > ? AND {condition} ORDER BY created_at DESC LIMIT {most}",
            *self._owner_marks,
            time.time(),
            *values,
        )
        return [
            Entry(
                run_id,
                kind,
                json.loads(self.keys.open(bytes(plan))),
                max_failures,
                Delivery(delivery),
                bool(cancelled),
                *times,
            )
            for run_id, kind, plan, max_failures, delivery, cancelled, *times in rows
        ]

    async def open(
        self, draft: Draft, *, joins: Callable[[Entry], bool], unasked_hosts: int | None
    ) -> Opened | Unconfirmed:
        """Join the latest run of the same call if `joins` takes it, else record this one.

        `unasked_hosts` is how many the work may reach unconfirmed; None means that it is confirmed.
        """
        server_ids = {server_id for server_id, _ in draft.hosts}
        same_work = self.fingerprints(draft.reach)
        same_run = self.fingerprints([draft.kind, draft.work, sorted(server_ids)])
        await self.journal.caught_up()
        run_id = await self.journal.tag() + schema.random_letters(_ID_LENGTH - schema.TAG_LENGTH)

        def work(sql: Sql) -> Opened | Unconfirmed:
            now = time.time()
            if (latest := self._latest(sql, same_run)) and joins(latest):
                sql.change("UPDATE runs SET joined = 1 WHERE id = ?", latest.id)
                return Opened(latest, is_new=False)
            if unasked_hosts is not None:
                earlier = _reached_unconfirmed(sql, same_work) - server_ids
                if len(earlier) + len(server_ids) > unasked_hosts:
                    return Unconfirmed(len(earlier))
            sql.change(
                "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?, 0, 0)",
                *(run_id, self._owner_marks[0], draft.kind, same_run[0], same_work[0]),
                *(self.keys.seal(json.dumps(draft.plan).encode()), draft.max_failures),
                *(int(unasked_hosts is None), Delivery.NONE.value, now, now, now + KEPT_S),
            )
            rows = [(run_id, host[0], at, host[1]) for at, host in enumerate(draft.hosts)]
            sql.change_each("INSERT INTO hosts VALUES (?, ?, ?, ?, 'not_started')", rows)
            entry = Entry(
                run_id, draft.kind, draft.plan, draft.max_failures, Delivery.NONE, False, now, now
            )
            return Opened(entry, is_new=True)

        return await self.journal.transact(work, lock=self._owner)

    def _latest(self, sql: Sql, fingerprints: list[str]) -> Entry | None:
        condition = f"fingerprint IN ({_placeholders(fingerprints)}) AND touched_at > ?"
        latest = self._entries(sql, condition, *fingerprints, time.time() - JOINED_FOR_S)
        return latest[0] if latest else None

    async def discard_if_unstarted(self, run_id: str) -> bool:
        """Forget a run of which nothing was sent, unless another call knows of it."""
        query = (
            "DELETE FROM runs WHERE id = ? AND joined = 0 AND NOT EXISTS "
            "(SELECT 1 FROM steps WHERE run_id = ? AND state <> 'noted')"
        )
        return await self.journal.transact(
            lambda sql: bool(sql.change(query, run_id, run_id)), lock=self._owner
        )

    async def find(self, run_id: str) -> Entry:
        await self.journal.caught_up()
        if not run_id.startswith(await self.journal.tag()) or len(run_id) != _ID_LENGTH:
            raise InvalidArgument(
                "run_id",
                f"{run_id} is not from this gateway's journal. Use the gateway that began the "
                "run, or look with list_fleet_runs and list_commands",
            )
        found = await self.journal.transact(
            lambda sql: self._entries(sql, "id = ?", run_id), lock=None
        )
        if not found:
            raise InvalidArgument(
                "run_id",
                f"{run_id} is no run of yours in this workspace from the last seven days. "
                "See list_fleet_runs",
            )
        return found[0]

    async def recent(self, most: int, but_kind: str) -> list[tuple[Entry, list[tuple[str, str]]]]:
        """Newest first, each with its hosts' names and their statuses as last seen."""

        def work(sql: Sql) -> list[tuple[Entry, list[tuple[str, str]]]]:
            return [
                (entry, sql.rows("SELECT name, status FROM hosts WHERE run_id = ?", entry.id))
                for entry in self._entries(sql, "kind <> ?", but_kind, most=most)
            ]

        await self.journal.caught_up()
        return await self.journal.transact(work, lock=None)

    async def of_command(self, command_id: str) -> Entry | None:
        condition = "id IN (SELECT run_id FROM steps WHERE command_id = ?)"
        found = await self.journal.transact(
            lambda sql: self._entries(sql, condition, command_id), lock=None
        )
        return found[0] if found else None

    def deliver_command(self, command_id: str, kind: str, at: float) -> None:
        """The final result of this command has reached the caller, so its run is over."""

        def work(sql: Sql) -> None:
            sql.change(
                "UPDATE runs SET delivery = ?, delivered_at = ? WHERE delivery <> ? "
                f"AND owner IN ({_placeholders(self._owner_marks)}) "
                "AND kind = ? AND id IN (SELECT run_id FROM steps WHERE command_id = ?)",
                *(Delivery.FINAL.value, at, Delivery.FINAL.value),
                *(*self._owner_marks, kind, command_id),
            )

        self.journal.transact_later(work, lock=self._owner)

    def deliver(self, run_id: str, delivery: Delivery, at: float) -> None:
        def work(sql: Sql) -> None:
            query = "UPDATE runs SET delivery = ?, delivered_at = ? WHERE id = ? AND delivery <> ?"
            sql.change(query, delivery.value, at, run_id, Delivery.FINAL.value)

        self.journal.transact_later(work, lock=self._owner)


def _reached_unconfirmed(sql: Sql, work_fingerprints: list[str]) -> set[str]:
    rows = sql.rows(
        "SELECT DISTINCT server_id FROM hosts JOIN runs ON runs.id = hosts.run_id "
        f"WHERE work_fingerprint IN ({_placeholders(work_fingerprints)}) "
        "AND confirmed = 0 AND touched_at > ?",
        *work_fingerprints,
        time.time() - RECENT_S,
    )
    return {server_id for (server_id,) in rows}
