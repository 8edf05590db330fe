"""Connections opened ahead of need, so that a call after a pause waits for no handshake.

An idle connection can die unseen, and a write sent on it would have an unknown outcome. So none is
kept for long: spares are replaced as they age, which costs Alpacon no request.
"""

import asyncio
import contextlib
import ssl

import httpcore2

from utils.client.streams import IdleLimit, Stream

LIFE_S = 20.0
_MOST_SPARES = 4


class Spares:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        self._host, self._port, self._tls = host, port, tls
        self._idle_limit = IdleLimit()
        self._ready: list[Stream] = []
        self._retired: list[Stream] = []
        self._outlast_their_life = False

    def take(self) -> Stream | None:
        """A spare, once this server was seen to leave earlier ones open for longer than it is."""
        while self._ready and self._outlast_their_life:
            if (spare := self._ready.pop()).is_fresh:
                return spare
            spare.close()
        return None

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
        for _ in range(min(wanted, _MOST_SPARES)):
            with contextlib.suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
                self._ready.append(await self._open(margin_s))
        if not self._ready:
            await asyncio.sleep(LIFE_S)

    async def _open(self, timeout: float) -> Stream:
        spare = await Stream.connect(self._host, self._port, timeout, self._idle_limit)
        if self._tls:
            await spare.start_tls(self._tls, self._host.removesuffix("."), timeout)
        return spare

    def close(self) -> None:
        _close(self._ready)
        _close(self._retired)


def _close(streams: list[Stream]) -> None:
    while streams:
        streams.pop().close()
