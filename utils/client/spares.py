"""Connections opened ahead of need, so that a call after a pause waits for no handshake.

An idle connection can die unseen, and a write sent on it would have an unknown outcome. So none is
kept for long: spares are replaced as they age, which costs Alpacon no request.
"""

import asyncio
import math
import ssl
import time
from contextvars import Context

import httpcore2

from utils.client.streams import IdleLimit, Stream

LIFE_S = 20.0
_MOST_SPARES = 16
_RUSHED_LIFE_S = 3.0


class Spares:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        self._host, self._port, self._tls = host, port, tls
        self._idle_limit = IdleLimit()
        self._ready: list[Stream] = []
        self._retired: list[Stream] = []
        self._outlast_their_life = False
        self._rushed: list[asyncio.Task[Stream | None]] = []
        self._rushed_at, self._rushed_for = -math.inf, 0

    async def take(self) -> Stream | None:
        """A spare, once this server was seen to leave earlier ones open for longer than it is."""
        while self._ready and self._outlast_their_life:
            if (spare := self._ready.pop()).is_fresh:
                return spare
            spare.close()
        while self._rushed:
            if (rushed := await self._rushed.pop(0)) is None:
                break  # the caller connects for itself, and learns why that fails
            if rushed.is_open:  # not is_fresh, which takes TLS's session tickets for a close
                return rushed
            rushed.close()
        return None

    def rush(self, wanted: int, in_hand: int) -> None:
        """Open some now, for requests that are a round trip away. Unused ones are soon closed."""
        if time.monotonic() - self._rushed_at < LIFE_S and wanted <= self._rushed_for:
            return
        self._rushed_at, self._rushed_for = time.monotonic(), wanted
        usable = len(self._ready) if self._outlast_their_life else 0
        for _ in range(wanted - in_hand - usable - len(self._rushed)):
            self._rushed.append(asyncio.create_task(self._open(_RUSHED_LIFE_S), context=Context()))
        asyncio.get_running_loop().call_later(_RUSHED_LIFE_S, self._close_rushed)

    def _close_rushed(self) -> None:
        while self._rushed:
            opening = self._rushed.pop()
            if not opening.cancel() and not opening.cancelled() and (unused := opening.result()):
                unused.close()

    async def renew(self, wanted: int) -> None:
        """Replace the spares. It takes about LIFE_S, most of it spent waiting."""
        margin_s = LIFE_S / 10
        await asyncio.sleep(margin_s)
        if self._retired:
            self._outlast_their_life = all(spare.is_open for spare in self._retired)
        _close(self._retired)
        if self._ready:
            await asyncio.sleep(LIFE_S - margin_s)
        self._retired, self._ready = self._ready, []

        async def add_one() -> None:
            if spare := await self._open(margin_s):
                self._ready.append(spare)

        await asyncio.gather(*(add_one() for _ in range(min(wanted, _MOST_SPARES))))
        if not self._ready:
            await asyncio.sleep(LIFE_S)

    async def _open(self, timeout: float) -> Stream | None:
        try:
            spare = await Stream.connect(self._host, self._port, timeout, self._idle_limit)
            if self._tls:
                await spare.start_tls(self._tls, self._host.removesuffix("."), timeout)
        except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
            return None
        return spare

    def close(self) -> None:
        self._close_rushed()
        _close(self._ready)
        _close(self._retired)


def _close(streams: list[Stream]) -> None:
    while streams:
        streams.pop().close()
