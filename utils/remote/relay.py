"""Answers and cancellations, carried to the replica that holds the call.

Before 2026-07-28 a client posts them as requests of their own, which may meet any replica. They
travel as facts in the journal, and a replica looks for them only while a call lasts or asks.
"""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
from pydantic_core import from_json, to_json

from utils.errors import JournalUnavailable, Refused
from utils.handler.runtime import Runtime
from utils.journal import facts
from utils.journal.database import Sql
from utils.journal.keys import Keys
from utils.remote.exchange import Exchange
from utils.remote.seal import digest
from utils.shaping.values import Json

TICK_S = 0.2
QUICK_S = 0.5
"""A call that ends sooner is never looked up."""
QUESTION_LIFE_S = 600
CANCELLATION_LIFE_S = 60
PING_S = 10
MAX_MESSAGE_BYTES = 64 * 2**10

_UNANSWERED = b"?"
_KEYS_PER_QUERY = 500


@dataclass(eq=False)
class _Watch:
    """Waits for a fact to be written."""

    key: str
    from_time: float
    on_fact: Callable[[bytes], None]


def _key(kind: str, exchange: Exchange, request_id: Any) -> str:
    assert exchange.peer
    return f"{kind}:{digest(repr((exchange.identity.user, exchange.peer.session_id, request_id)))}"


def _read_all(sql: Sql, keys: list[str]) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    for first in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[first : first + _KEYS_PER_QUERY]
        marks = ",".join("?" * len(some))
        query = f"SELECT key, value FROM facts WHERE expires_at > ? AND key IN ({marks})"
        found |= {key: bytes(value) for key, value in sql.rows(query, time.time(), *some)}
    return found


async def _cancel_if_abandoned(exchange: Exchange, scope: anyio.CancelScope) -> None:
    """No stream can be resumed, so a call that went on would send what nobody waits for."""
    await exchange.until_abandoned()
    scope.cancel()


class Relay:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._journal = runtime, runtime.journal
        self._watches: set[_Watch] = set()
        self._watching: asyncio.Task[None] | None = None

    async def run(
        self, exchange: Exchange, request_id: Any, serve: Callable[[], Awaitable[None]]
    ) -> None:
        """Serve a request until it is answered, cancelled, or has nobody left to answer."""
        with anyio.CancelScope() as scope, contextlib.ExitStack() as watching:
            watching.callback(asyncio.create_task(_cancel_if_abandoned(exchange, scope)).cancel)
            if exchange.peer:  # request ids mean nothing outside a session
                key = _key("cancel", exchange, request_id)
                exchange.was_cancelled = partial(self._is_cancelled, key)
                watch = _Watch(key, time.monotonic() + QUICK_S, lambda _: scope.cancel())
                self._add(watch)
                watching.callback(self._watches.discard, watch)
            await serve()
        if scope.cancel_called:
            await exchange.end_unanswered()

    async def cancel(self, exchange: Exchange, request_id: Any) -> None:
        key = _key("cancel", exchange, request_id)
        if here := [watch for watch in self._watches if watch.key == key]:
            for watch in here:
                watch.on_fact(b"")
        else:
            write = partial(facts.write, key=key, value=b"", life_s=CANCELLATION_LIFE_S)
            await self._journal.transact(write, lock=key)

    async def ask(self, exchange: Exchange, request: Json) -> Any:
        """The `result` of the client's answer, or None if it gave an error."""
        question_id = secrets.token_hex(16)
        key = _key("question", exchange, question_id)
        write = partial(facts.write, key=key, value=_UNANSWERED)
        await self._journal.transact(partial(write, life_s=QUESTION_LIFE_S), lock=key)
        answers: asyncio.Queue[bytes] = asyncio.Queue()
        watch = _Watch(key, 0, answers.put_nowait)
        self._add(watch)
        try:
            await exchange.push({"jsonrpc": "2.0", "id": question_id} | request)
            return from_json(self._keys(exchange).open(await self._first_of(answers, exchange)))
        finally:
            self._watches.discard(watch)
            self._journal.transact_later(partial(write, life_s=0), lock=key)

    async def answer(self, exchange: Exchange, message: Json) -> None:
        """Only the first answer to an open question counts."""
        key = _key("question", exchange, message.get("id"))
        sealed = self._keys(exchange).seal(to_json(message.get("result")))

        def record(sql: Sql) -> None:
            if facts.read(sql, key) == _UNANSWERED:
                facts.write(sql, key, sealed, QUESTION_LIFE_S)

        await self._journal.transact(record, lock=key)

    async def _first_of(self, answers: asyncio.Queue[bytes], exchange: Exchange) -> bytes:
        for second in range(1, QUESTION_LIFE_S):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    return await answers.get()
            if self._runtime.draining.is_set():
                break
            if second % PING_S == 0:
                await exchange.push(None)
        raise Refused(
            "The question was withdrawn, as it was open too long or the gateway is restarting.",
            code="confirmation_unanswered",
            next_action="Nothing was sent. Make the call again when the user is there.",
        )

    def _keys(self, exchange: Exchange) -> Keys:
        return Keys(self._journal.place.master_keys, exchange.identity.user)

    async def _is_cancelled(self, key: str) -> bool:
        try:
            async with asyncio.timeout(1):
                found = await self._journal.transact(partial(facts.read, key=key), lock=None)
        except (JournalUnavailable, TimeoutError):
            return True  # in doubt, a repeated call had better join this one than run again
        return found is not None

    def _add(self, watch: _Watch) -> None:
        self._watches.add(watch)
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while self._watches:
            await asyncio.sleep(TICK_S)
            due = [watch for watch in self._watches if watch.from_time < time.monotonic()]
            try:
                await self._deliver(due)
            except JournalUnavailable:
                await asyncio.sleep(1)

    async def _deliver(self, due: list[_Watch]) -> None:
        if not due:
            return
        read = partial(_read_all, keys=[watch.key for watch in due])
        found = await self._journal.transact(read, lock=None)
        for watch in due:
            if found.get(watch.key, _UNANSWERED) != _UNANSWERED:
                watch.on_fact(found[watch.key])
