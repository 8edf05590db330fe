"""What every call in the process shares."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, Protocol, TypeVar

import anyio

from utils.about import VERSION
from utils.client.http import AlpaconHTTPClient
from utils.config.settings import Settings
from utils.handler.clock import Clock
from utils.journal.journal import Journal

T = TypeVar("T")

CLOSING_S = 3


class Resource(Protocol):
    async def aclose(self) -> None: ...


class Draining(asyncio.Event):
    """Set when the process is to stop. That ends every wait at once."""

    def __init__(self) -> None:
        super().__init__()
        self.sleepers: set[asyncio.Event] = set()

    def set(self) -> None:
        super().set()
        for wake in self.sleepers:
            wake.set()


class Runtime:
    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        transport: str,
        http: AlpaconHTTPClient | None = None,
    ) -> None:
        self.settings, self.journal, self.transport = settings, journal, transport
        self.http = http or AlpaconHTTPClient(settings.request_timeout)
        self.draining = Draining()
        self.clocks: set[Clock] = set()
        self.shared: dict[object, Resource] = {}
        """What outlives a call, such as a user's push channel. It is closed with the runtime."""
        self._background: dict[asyncio.Task[Any], bool] = {}
        self.calls: set[asyncio.Task[Any]] = set()
        self._started = time.monotonic()

    @contextlib.asynccontextmanager
    async def lifespan(self, server: object) -> AsyncIterator[None]:
        self.spawn(self.http.warm_up(), essential=False)
        async with contextlib.aclosing(self):
            yield

    def spawn(self, work: Coroutine[Any, Any, T], *, essential: bool = True) -> asyncio.Task[T]:
        """Work that outlives a cancelled call. A shutdown waits a little if it is essential."""
        task = asyncio.create_task(work)
        self._background[task] = essential
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        del self._background[task]
        if not task.cancelled():
            task.exception()  # whoever still waits for it gets the error

    @contextlib.contextmanager
    def waking(self, wake: asyncio.Event) -> Iterator[None]:
        self.draining.sleepers.add(wake)
        try:
            yield
        finally:
            self.draining.sleepers.discard(wake)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):  # servers close it from inside a cancelled scope
            await self._close()

    async def _close(self) -> None:
        if essential := [task for task, is_essential in self._background.items() if is_essential]:
            await asyncio.wait(essential, timeout=CLOSING_S)
        for task in self._background:
            task.cancel()
        await asyncio.gather(*(resource.aclose() for resource in list(self.shared.values())))
        await self.journal.aclose()
        await self.http.aclose()

    def health(self, auth: dict[str, Any]) -> dict[str, Any]:
        return {
            "status": "draining" if self.draining.is_set() else "ok",
            "version": VERSION,
            "uptime_seconds": round(time.monotonic() - self._started),
            "transport": self.transport,
            "auth": auth,
            "http_client": {"pool_active": self.http.is_open},
        } | ({"demo": True} if self.settings.demo else {})

    async def drain(self, grace_s: float) -> None:
        """End waits, so that calls answer with an id to resume; cancel those that outlast it."""
        self.draining.set()
        for clock in self.clocks:
            clock.ring_within(grace_s - 0.5)
        await self._idle(grace_s)
        for call in self.calls:
            call.cancel()
        await self._idle(1)
        await asyncio.sleep(0.1)  # the last answers are still on their way out

    async def _idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.calls and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
