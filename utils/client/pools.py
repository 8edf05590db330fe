"""A pool of connections for each origin, so that a silent one cannot starve another."""

import asyncio
import contextlib
import ssl
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextvars import Context
from functools import cached_property, partial
from typing import Any, cast
from urllib.request import getproxies, proxy_bypass

import httpcore2
import httpx2

from utils.client.spares import Spares
from utils.client.streams import LONGEST_IDLE_S, IdleLimit, Stream
from utils.errors import ConfigError

MAX_CONNECTIONS = 256
WARM_FOR_S = 300.0

Connection = httpcore2.AsyncConnectionInterface

_FAILURES: dict[type[Exception], type[httpx2.TransportError]] = {
    httpcore2.ConnectError: httpx2.ConnectError,
    httpcore2.ConnectTimeout: httpx2.ConnectTimeout,
    httpcore2.PoolTimeout: httpx2.PoolTimeout,
    httpcore2.ProxyError: httpx2.ProxyError,
    httpcore2.ReadError: httpx2.ReadError,
    httpcore2.ReadTimeout: httpx2.ReadTimeout,
    httpcore2.WriteError: httpx2.WriteError,
    httpcore2.WriteTimeout: httpx2.WriteTimeout,
    httpcore2.LocalProtocolError: httpx2.LocalProtocolError,
    httpcore2.RemoteProtocolError: httpx2.RemoteProtocolError,
    httpcore2.UnsupportedProtocol: httpx2.UnsupportedProtocol,
}
_ANY_FAILURE = tuple(_FAILURES)


class Pools(httpx2.AsyncBaseTransport):
    """Sends each request once. It keeps no cookie and follows no redirect."""

    def __init__(self) -> None:
        self._pools: dict[tuple[bytes, bytes, int | None], _Pool] = {}

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        try:
            return httpx2.create_ssl_context()
        except OSError as error:
            raise ConfigError(f"SSL_CERT_FILE is not usable ({type(error).__name__}).") from None

    def load_certificates(self) -> None:
        with contextlib.suppress(ConfigError):  # the first request reports it
            _ = self._tls

    def _pool_for(self, url: httpx2.URL) -> "_Pool":
        key = (url.raw_scheme, url.raw_host, url.port)
        if key not in self._pools:
            self._pools[key] = _Pool(url, self._tls if url.raw_scheme == b"https" else None)
        return self._pools[key]

    def connect_ahead(self, url: str, wanted: int) -> None:
        self._pool_for(httpx2.URL(url)).connect_ahead(wanted)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        pool = self._pool_for(url)
        sent = httpcore2.Request(
            request.method,
            httpcore2.URL(
                scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path
            ),
            headers=request.headers.raw,
            content=request.stream,
            extensions=request.extensions,
        )
        try:
            return await pool.send(sent)
        except _ANY_FAILURE as error:
            raise _FAILURES[type(error)](str(error)) from error

    async def aclose(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()


class _Pool(httpcore2.AsyncNetworkBackend):
    """One origin's connections. httpcore's own pool looks at each of them twice for a request."""

    def __init__(self, url: httpx2.URL, tls: ssl.SSLContext | None) -> None:
        host, port = url.raw_host.decode(), url.port or (443 if tls else 80)
        # Plain HTTP is allowed for loopback alone, so it must never reach a proxy.
        proxy = _proxy_for(host, port) if tls else None
        maker = httpcore2.AsyncConnectionPool(tls, proxy, network_backend=self)
        origin = httpcore2.Origin(url.raw_scheme, url.raw_host, port)
        self._new_connection = partial(maker.create_connection, origin)
        self._slots = asyncio.Semaphore(MAX_CONNECTIONS)
        self._idle: list[Connection] = []
        self._idle_limit = IdleLimit()
        self._spares, self._is_direct = Spares(host, port, tls), proxy is None
        self._used_at = 0.0
        self._keeper: asyncio.Task[None] | None = None

    async def send(self, request: httpcore2.Request) -> httpx2.Response:
        await self._take_slot(request)
        while True:
            connection = self._idle.pop() if self._idle else self._new_connection()
            try:
                reply = await connection.handle_async_request(request)
            except httpcore2.ConnectionNotAvailable:  # it was stale, and nothing was written
                await connection.aclose()
            except BaseException:
                await self._release(connection)
                raise
            else:
                body = _Body(reply, partial(self._release, connection))
                return httpx2.Response(reply.status, headers=reply.headers, stream=body)

    def connect_ahead(self, wanted: int) -> None:
        if self._is_direct:
            are_fresh = time.monotonic() - self._used_at < LONGEST_IDLE_S
            self._spares.rush(wanted, len(self._idle) if are_fresh else 0)

    async def _take_slot(self, request: httpcore2.Request) -> None:
        if not self._slots.locked():
            await self._slots.acquire()
            return
        try:
            await asyncio.wait_for(self._slots.acquire(), request.extensions["timeout"]["pool"])
        except TimeoutError:
            raise httpcore2.PoolTimeout from None

    async def _release(self, connection: Connection) -> None:
        self._slots.release()
        if not connection.is_available():
            await connection.aclose()
            return
        self._idle.append(connection)
        self._used_at = time.monotonic()
        if not self._keeper or self._keeper.done():
            self._keeper = asyncio.create_task(self._keep_warm(), context=Context())

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *unused: Any, **also_unused: Any
    ) -> httpcore2.AsyncNetworkStream:
        if spare := await self._spares.take():
            return spare.as_handed_over(self._idle_limit)
        return await Stream.connect(host, port, timeout, self._idle_limit)

    async def _keep_warm(self) -> None:
        try:
            while time.monotonic() - self._used_at < WARM_FOR_S:
                await self._spares.renew(max(len(self._idle), 1) if self._is_direct else 0)
        finally:
            await self._close_idle()

    async def _close_idle(self) -> None:
        self._spares.close()
        while self._idle:
            await self._idle.pop().aclose()

    async def aclose(self) -> None:
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
        await self._close_idle()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: httpcore2.Response, release: Callable[[], Awaitable[None]]) -> None:
        self._reply, self._release = reply, release

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in cast("AsyncIterable[bytes]", self._reply.stream):
                yield chunk
        except _ANY_FAILURE as error:
            raise _FAILURES[type(error)](str(error)) from error

    async def aclose(self) -> None:
        try:
            await self._reply.aclose()
        finally:
            await self._release()


def _proxy_for(host: str, port: int) -> httpcore2.Proxy | None:
    """Only the variable that applies is read, so that an unused one cannot fail a request."""
    proxies = getproxies()
    kind = "https" if proxies.get("https") else "all"
    address = proxies.get(kind, "").strip()
    if not address or proxy_bypass(f"{host}:{port}"):
        return None
    address = address if "://" in address else f"http://{address}"
    try:
        proxy = httpx2.Proxy(address.replace("socks://", "socks5://", 1))  # as GNOME writes it
        return httpcore2.Proxy(str(proxy.url), auth=proxy.raw_auth)
    except (ValueError, TypeError, httpx2.InvalidURL):
        raise ConfigError(
            f"{kind.upper()}_PROXY is not an http, https, socks5 or socks5h URL.",
            next_action=f"Nothing was sent. Correct it, or add {host} to NO_PROXY.",
        ) from None
