"""What replicas must agree on about a grant: whose turn it is to refresh, and whether it ended.

A grant is known by its device id. Its refresh tokens are numbered by turns from 0, and one that
carries no number is turn 0. A grant with no record is believed, so a lost journal signs nobody out.
"""

import asyncio
import contextlib
import json
import time
from dataclasses import asdict, dataclass, field
from functools import partial

from utils.errors import JournalUnavailable
from utils.journal import facts
from utils.journal.database import Sql
from utils.journal.journal import Journal
from utils.journal.keys import Keys
from utils.logs import log
from utils.remote.seal import digest

REFRESH_LIFE_S = 30 * 86_400
OVERLAP_S = 60
"""How long a spent refresh token still works. Clients refresh from several processes at once."""
SYNC_S = 2

_REVOKED = "revoked grants"
_LEAST_BAN_S = 3600  # for access tokens whose end was never recorded
_REMEMBERED_TURNS = 32


@dataclass
class _Record:
    turn: int = 0
    spent_at: list[float] = field(default_factory=list)
    """When the turns before this one were first used, the latest first."""
    access_ends: float = 0
    is_revoked: bool = False

    def honours(self, turn: int) -> bool:
        if turn >= self.turn:
            return True
        back = self.turn - turn - 1
        return back < len(self.spent_at) and time.time() - self.spent_at[back] <= OVERLAP_S


def _key(device: str) -> str:
    return f"grant:{device}"


def _load(sql: Sql, device: str) -> _Record:
    return _Record(**json.loads(facts.read(sql, _key(device)) or "{}"))


def _save(sql: Sql, device: str, record: _Record) -> None:
    # It outlasts every token of the grant, those being issued at this moment included.
    facts.write(sql, _key(device), json.dumps(asdict(record)).encode(), REFRESH_LIFE_S + 3600)


def _bans(sql: Sql) -> dict[str, float]:
    """Revoked grants, until their last access token ends."""
    stored = json.loads(facts.read(sql, _REVOKED) or "{}")
    return {device: until for device, until in stored.items() if until > time.time()}


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._banned: dict[str, float] = {}
        self._syncing: asyncio.Task[None] | None = None
        self.has_synced = self.is_reachable = False

    def is_revoked(self, device: str) -> bool:
        """As this replica knew a moment ago."""
        return device in self._banned

    async def may_refresh(self, device: str, turn: int) -> bool:
        """A token that comes back after its overlap has been copied, so it ends the grant."""
        record = await self._journal.transact(partial(_load, device=device), lock=None)
        if record.is_revoked:
            return False
        if not record.honours(turn):
            log.warning("A spent refresh token was used again, so its grant is revoked.")
            await self.revoke(device)
            return False
        return True

    async def begin_turn(self, device: str, turn: int, access_ends: float) -> bool:
        """Record that tokens of this turn go out. False if the grant was revoked meanwhile."""

        def record_it(sql: Sql) -> bool:
            record = _load(sql, device)
            if turn > record.turn:
                earlier = record.spent_at if turn == record.turn + 1 else []
                record.turn, record.spent_at = turn, [time.time(), *earlier][:_REMEMBERED_TURNS]
            record.access_ends = max(record.access_ends, access_ends)
            _save(sql, device, record)
            return not record.is_revoked

        try:
            return await self._journal.transact(record_it, lock=_key(device))
        except JournalUnavailable:
            return True  # Auth0 has spent the old token: to refuse now would sign the user out

    async def revoke(self, device: str, access_ends: float = 0) -> None:
        def end(sql: Sql) -> float:
            record = _load(sql, device)
            record.is_revoked = True
            _save(sql, device, record)
            return max(record.access_ends, access_ends, time.time() + _LEAST_BAN_S)

        def ban(sql: Sql) -> None:
            bans = _bans(sql) | {device: until}
            facts.write(sql, _REVOKED, json.dumps(bans).encode(), max(bans.values()) - time.time())

        until = await self._journal.transact(end, lock=_key(device))
        await self._journal.transact(ban, lock=_REVOKED)
        self._banned[device] = until

    async def keep_successor(self, presented: str, upstream_token: str) -> None:
        """Auth0 rotated its token, but we could issue nothing. The retry will need the new one.

        It is encrypted under the client's own token, which the journal does not hold.
        """
        key, keys = _successor_slot(presented)
        sealed = keys.seal(upstream_token.encode())
        write = partial(facts.write, key=key, value=sealed, life_s=REFRESH_LIFE_S)
        await self._journal.transact(write, lock=key)

    async def successor(self, presented: str) -> str | None:
        key, keys = _successor_slot(presented)
        sealed = await self._journal.transact(partial(facts.read, key=key), lock=None)
        return keys.open(sealed).decode() if sealed else None

    def keep_in_sync(self) -> None:
        if self._syncing is None or self._syncing.done():
            self._syncing = asyncio.create_task(self._sync_for_ever())

    async def stop_syncing(self) -> None:
        if self._syncing:
            self._syncing.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._syncing

    async def _sync_for_ever(self) -> None:
        while True:
            try:
                bans = await self._journal.transact(_bans, lock=None)
            except JournalUnavailable:
                self.is_reachable = False
            else:
                known = {d: until for d, until in self._banned.items() if until > time.time()}
                self._banned = known | bans
                self.has_synced = self.is_reachable = True
            await asyncio.sleep(SYNC_S)


def _successor_slot(presented: str) -> tuple[str, Keys]:
    return f"successor:{digest(presented)}", Keys([presented.encode()], "successor")
