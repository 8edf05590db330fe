"""The journal as calls use it: transactions off the event loop, opened at first use."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from utils.errors import GatewayError, JournalUnavailable
from utils.journal import schema
from utils.journal.database import PATIENCE_S, Connection, Database, Sql
from utils.logs import log

T = TypeVar("T")

_CLEANING_INTERVAL_S = 600


@dataclass(frozen=True)
class Place:
    """Where a journal is kept, and under which keys."""

    database: Database
    master_keys: Sequence[bytes]


class Journal:
    def __init__(self, find_place: Callable[[], Place]) -> None:
        self._find_place = find_place
        self._place: Place | None = None
        self._threads: ThreadPoolExecutor | None = None
        self._idle: list[Connection] = []
        self._preparing = threading.Lock()
        self._tag: str | None = None
        self._cleaned_at = 0.0
        self._unawaited: set[asyncio.Future[None]] = set()
        self.transactions = self.failures = 0

    @property
    def place(self) -> Place:
        if self._place is None:
            self._place = self._find_place()
        return self._place

    async def tag(self) -> str:
        """What this journal's ids begin with."""
        if self._tag is None:
            await self.transact(lambda sql: None, lock=None)
        assert self._tag
        return self._tag

    async def transact(self, work: Callable[[Sql], T], *, lock: str | None) -> T:
        """Run `work` as one transaction. Those with the same `lock` take turns; None only reads.

        Once begun it runs to its end, even if the caller is cancelled.
        """
        try:
            async with asyncio.timeout(2 * PATIENCE_S):
                return await self._submit(work, lock)
        except TimeoutError:
            raise JournalUnavailable("The journal did not answer in time.") from None

    def transact_later(self, work: Callable[[Sql], None], *, lock: str) -> None:
        """For a record that no answer should wait for, and whose loss is on the safe side."""
        with contextlib.suppress(JournalUnavailable):
            future = self._submit(work, lock)
            self._unawaited.add(future)
            future.add_done_callback(self._forget)

    def open_ahead(self) -> None:
        """For a call that will need it once its look-ups are back."""
        if self._tag is None:
            with contextlib.suppress(GatewayError):
                self.transact_later(lambda sql: None, lock="opening")

    async def caught_up(self) -> None:
        if self._unawaited:
            await asyncio.wait(self._unawaited, timeout=PATIENCE_S)

    async def aclose(self) -> None:
        await self.caught_up()
        if self._threads:
            self._threads.shutdown(wait=False)
            self._threads = None
        while self._idle:
            self._idle.pop().close()
        self._tag = None

    def _forget(self, future: asyncio.Future[None]) -> None:
        self._unawaited.discard(future)
        if not future.cancelled():
            future.exception()  # it has been logged

    def _submit(self, work: Callable[[Sql], T], lock: str | None) -> asyncio.Future[T]:
        database = self.place.database
        self._threads = self._threads or ThreadPoolExecutor(database.threads, "journal")
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self._threads, self._in_thread, database, work, lock)

    def _in_thread(self, database: Database, work: Callable[[Sql], T], lock: str | None) -> T:
        self.transactions += 1
        try:
            connection = self._begin(database, lock)
            return self._finish(database, connection, work)
        except database.errors as error:
            self.failures += 1
            log.warning("The journal failed (%s).", type(error).__name__)
            raise JournalUnavailable(
                f"The gateway's journal cannot be used ({type(error).__name__})."
            ) from None

    def _begin(self, database: Database, lock: str | None) -> Connection:
        """A connection in a transaction. One that died while idle, as in a restart, is dropped."""
        while True:
            try:
                connection, is_new = self._idle.pop(), False
            except IndexError:
                connection, is_new = database.connect(), True
            try:
                self._maintain(database, connection)
                database.begin(connection, lock)
            except Exception as error:
                connection.close()
                if is_new or not isinstance(error, database.errors):
                    raise
            else:
                return connection

    def _finish(self, database: Database, connection: Connection, work: Callable[[Sql], T]) -> T:
        try:
            result = work(Sql(connection, database))
            connection.execute("COMMIT")
        except Exception:
            try:
                connection.execute("ROLLBACK")
                self._idle.append(connection)
            except database.errors:
                connection.close()
            raise
        self._idle.append(connection)
        return result

    def _maintain(self, database: Database, connection: Connection) -> None:
        with self._preparing:
            if self._tag and time.monotonic() - self._cleaned_at < _CLEANING_INTERVAL_S:
                return
            sql = Sql(connection, database)
            database.begin(connection, "maintenance")
            tag = schema.prepare(sql, database.blob_type)
            schema.drop_expired(sql)
            connection.execute("COMMIT")
            self._tag, self._cleaned_at = tag, time.monotonic()
