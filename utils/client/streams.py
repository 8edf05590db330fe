"""httpcore's network stream, directly on asyncio.

httpcore's own goes through anyio, whose cancel scopes, checkpoints and TLS in Python cost more
than the rest of a small request. Nothing here sends anything twice.
"""

import asyncio
import math
import selectors
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, cast

import httpcore2
from aiohappyeyeballs import start_connection

LONGEST_IDLE_S = 25.0
_MARGIN = 0.75
_MOST_UNREAD_BYTES = 2**20
_NEXT_ADDRESS_AFTER_S = 0.25


@dataclass
class IdleLimit:
    """How long a connection to one server may have been idle and still carry a request.

    A write that crosses the server's closing of its connection has an unknown outcome, so the
    limit stays well under the time after which that server was last seen to close one.
    """

    closes_after_s: float = math.inf

    def saw_closed_after(self, idle_s: float) -> None:
        if idle_s >= 1:  # sooner is the end of an exchange, and no timeout
            self.closes_after_s = idle_s

    def allows(self, idle_s: float) -> bool:
        """For a connection that is still open."""
        if idle_s * _MARGIN > self.closes_after_s:  # that was no timeout, but perhaps a restart
            self.closes_after_s = math.inf
        return idle_s < min(self.closes_after_s * _MARGIN, LONGEST_IDLE_S)


class Stream(asyncio.Protocol, httpcore2.AsyncNetworkStream):
    _transport: asyncio.Transport

    def __init__(self, idle_limit: IdleLimit) -> None:
        self._idle_limit = idle_limit
        self._loop = asyncio.get_running_loop()
        self._unread: deque[bytes] = deque()
        self._unread_bytes = 0
        self._waiter: asyncio.Future[None] | None = None
        self._is_closed = self._is_congested = self._is_secured_ahead = False
        self._error: Exception | None = None
        self._active_at = time.time()  # the monotonic clock stops while a laptop sleeps

    @classmethod
    async def connect(
        cls, host: str, port: int, timeout: float | None, idle_limit: IdleLimit
    ) -> Self:
        stream = cls(idle_limit)
        try:
            async with asyncio.timeout(timeout):
                addresses = await stream._loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
                connected = await start_connection(
                    addresses, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER_S
                )
                await stream._loop.create_connection(lambda: stream, sock=connected)
        except (OSError, UnicodeError) as error:
            raise _not_connected(error) from error
        return stream

    @property
    def is_open(self) -> bool:
        """Whether it is open and silent, as an idle connection should be."""
        return not (self._is_closed or self._unread)

    @property
    def is_fresh(self) -> bool:
        if not self.is_open or self._transport.is_closing():
            return False
        with selectors.DefaultSelector() as kernel:  # it may know of a close before the loop does
            kernel.register(self._transport.get_extra_info("socket").fileno(), selectors.EVENT_READ)
            return not kernel.select(0) and self._idle_limit.allows(time.time() - self._active_at)

    def as_handed_over(self, idle_limit: IdleLimit) -> Self:
        """For a connection that was opened ahead of need: httpcore takes it for a new one."""
        self._idle_limit, self._is_secured_ahead = idle_limit, True
        return self

    def close(self) -> None:
        self._is_closed = True
        self._transport.abort()

    # What asyncio calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        self._active_at = time.time()

    def data_received(self, data: bytes) -> None:
        self._unread.append(data)
        self._unread_bytes += len(data)
        self._active_at = time.time()
        if self._unread_bytes > _MOST_UNREAD_BYTES:
            self._transport.pause_reading()
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        if not self._is_closed and not self._waiter and not self._unread:
            self._idle_limit.saw_closed_after(time.time() - self._active_at)
        self._is_closed, self._error = True, exc
        self._wake()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def pause_writing(self) -> None:
        self._is_congested = True

    def resume_writing(self) -> None:
        self._is_congested = False
        self._wake()

    # What httpcore calls

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        await self._until(lambda: bool(self._unread), timeout, httpcore2.ReadTimeout)
        if not self._unread:
            if self._error:
                raise httpcore2.ReadError(self._error)
            return b""
        data = self._unread.popleft()
        if len(data) > max_bytes:
            self._unread.appendleft(data[max_bytes:])
            data = data[:max_bytes]
        was_full = self._unread_bytes > _MOST_UNREAD_BYTES
        self._unread_bytes -= len(data)
        if was_full and self._unread_bytes <= _MOST_UNREAD_BYTES and not self._is_closed:
            self._transport.resume_reading()
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if not buffer:
            return
        if self._is_closed or self._transport.is_closing():
            raise httpcore2.WriteError("The connection is closed.")
        self._transport.write(buffer)
        await self._until(lambda: not self._is_congested, timeout, httpcore2.WriteTimeout)

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> Self:
        if self._is_secured_ahead:
            return self
        if not self.is_open:  # bytes from before TLS must never be read as the reply
            self.close()
            raise httpcore2.ConnectError("The server spoke or closed before the TLS handshake.")
        try:
            async with asyncio.timeout(timeout):
                secured = await self._loop.start_tls(
                    self._transport, self, ssl_context, server_hostname=server_hostname
                )
        except OSError as error:
            raise _not_connected(error) from error
        if secured is None:
            raise httpcore2.ConnectError("The connection closed during the TLS handshake.")
        self._transport = secured
        return self

    async def aclose(self) -> None:
        self.close()

    def get_extra_info(self, info: str) -> Any:
        # httpcore asks this before it reuses a connection, and takes another if the answer is yes.
        return not self.is_fresh if info == "is_readable" else self._transport.get_extra_info(info)

    async def _until(
        self, is_ready: Callable[[], bool], timeout: float | None, late: type[Exception]
    ) -> None:
        while not is_ready() and not self._is_closed:
            self._waiter = self._loop.create_future()
            alarm = self._loop.call_later(timeout, self._wake, late) if timeout else None
            try:
                await self._waiter
            except BaseException:
                self.close()  # httpcore leaves it open when a SOCKS handshake fails
                raise
            finally:
                self._waiter = None
                if alarm:
                    alarm.cancel()

    def _wake(self, error: type[Exception] | None = None) -> None:
        if self._waiter and not self._waiter.done():
            if error:
                self._waiter.set_exception(error())
            else:
                self._waiter.set_result(None)


def _not_connected(error: Exception) -> Exception:
    kind = httpcore2.ConnectTimeout if isinstance(error, TimeoutError) else httpcore2.ConnectError
    return kind(error)
