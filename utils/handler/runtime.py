"""What every call in the process shares."""

import asyncio
import time
from typing import Any

from utils.about import VERSION
from utils.client.http import AlpaconHTTPClient
from utils.config.settings import Settings
from utils.journal.journal import Journal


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
        self.draining = asyncio.Event()
        self.calls: set[asyncio.Task[Any]] = set()
        self._started = time.monotonic()

    async def aclose(self) -> None:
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
        await self._idle(grace_s)
        for call in self.calls:
            call.cancel()
        await self._idle(1)
        await asyncio.sleep(0.1)  # the last answers are still on their way out

    async def _idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.calls and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
