"""The pooled HTTP client. It caches nothing, retries reads, and sends a write at most once."""

import asyncio
import platform
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import httpx2

from utils.about import PROGRAM, VERSION
from utils.errors import (
    ApiError,
    BadReply,
    OutcomeUnknown,
    TooLarge,
    Unreachable,
    UpstreamError,
)

if TYPE_CHECKING:
    from utils.client.pools import Pools

T = TypeVar("T")

USER_AGENT = f"{PROGRAM}/{VERSION} Python/{platform.python_version()}"
ATTEMPTS = 3
RATE_LIMITED_ATTEMPTS = 6
RETRY_WINDOW_S = 30
FIRST_BACKOFF_S = 0.1
WARM_UP_AFTER_S = 0.3  # a client's first messages go ahead of it

# These are raised before the first byte of a request is written.
_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


class AlpaconHTTPClient:
    def __init__(self, timeout: float, transport: httpx2.AsyncBaseTransport | None = None) -> None:
        self._timeout = timeout
        self._given_transport = transport
        self._extensions = {"timeout": httpx2.Timeout(timeout).as_dict()}
        self.outcomes: Counter[str] = Counter()
        """Attempts so far: 2xx, 3xx, 4xx, 429, 5xx, not_sent, and no_answer for the rest."""

    @cached_property
    def _pools(self) -> "Pools":
        return _new_pools()

    @cached_property
    def _transport(self) -> httpx2.AsyncBaseTransport:
        return self._given_transport or self._pools

    def connect_ahead(self, url: str, wanted: int) -> None:
        """For a call that is about to send this many requests there at once."""
        if self._transport is not self._given_transport:
            self._pools.connect_ahead(url, wanted)

    async def warm_up(self) -> None:
        """Spare the first request 60 ms of imports and certificates. Nothing is connected."""

        def load() -> "Pools":
            pools = _new_pools()
            pools.load_certificates()
            return pools

        await asyncio.sleep(WARM_UP_AFTER_S)
        if not self.is_open and not self._given_transport:
            vars(self).setdefault("_pools", await asyncio.to_thread(load))

    @property
    def is_open(self) -> bool:
        return "_transport" in vars(self)

    async def aclose(self) -> None:
        vars(self).pop("_pools", None)
        if self.is_open:
            await vars(self).pop("_transport").aclose()

    async def exchange(
        self,
        build: Callable[[], httpx2.Request],
        consume: Callable[[httpx2.Response], Awaitable[T]],
        *,
        repeatable: bool,
        retry_until: float = float("inf"),
        unbounded: bool = False,
    ) -> T:
        """Send a request and return what `consume` makes of the reply.

        One that is not `repeatable` is sent again only if it never left or was refused with 429.
        Silence always times out; an `unbounded` exchange may run for as long as bytes flow.
        """
        retry_until = min(retry_until, time.monotonic() + RETRY_WINDOW_S)
        attempt = 0
        while True:
            attempt += 1
            request, departure = build(), _Departure()
            request.extensions = self._extensions
            if not repeatable:
                request.extensions = self._extensions | {"trace": departure.note}
            try:
                return await self._attempt(request, consume, unbounded)
            except (httpx2.HTTPError, OSError) as error:
                never_left = isinstance(error, _NEVER_LEFT) or departure.is_connecting
                self.outcomes["not_sent" if never_left else "no_answer"] += 1
                effect = "Nothing was sent." if never_left else "No complete answer came."
                failure: UpstreamError = _unreachable(request, error, effect)
                if not repeatable and not never_left:
                    raise OutcomeUnknown(failure.message) from None
            except (ApiError, BadReply, TooLarge) as error:
                if not repeatable and not _is_refusal(error):
                    raise OutcomeUnknown(error.message, **error.details) from None
                if isinstance(error, TooLarge | BadReply):
                    raise
                if not (error.status == 429 or (repeatable and error.transient)):
                    raise
                failure = error

            limited = isinstance(failure, ApiError) and failure.status == 429
            pause = failure.retry_after + FIRST_BACKOFF_S * 2**attempt * random.uniform(0.25, 0.75)
            if attempt >= (RATE_LIMITED_ATTEMPTS if limited else ATTEMPTS):
                raise failure
            if time.monotonic() + pause > retry_until:
                raise failure
            await asyncio.sleep(pause)

    async def _attempt(
        self,
        request: httpx2.Request,
        consume: Callable[[httpx2.Response], Awaitable[T]],
        unbounded: bool,
    ) -> T:
        request.headers["User-Agent"] = USER_AGENT
        async with asyncio.timeout(None if unbounded else self._timeout * 3):
            response = await self._transport.handle_async_request(request)
            response.request, status = request, response.status_code
            outcome = "429" if status == 429 else f"{status // 100}xx"
            try:
                return await consume(response)
            except (httpx2.HTTPError, OSError, asyncio.CancelledError):
                outcome = ""  # the answer is not whole
                raise
            finally:
                if outcome:
                    self.outcomes[outcome] += 1
                await response.aclose()


def _new_pools() -> "Pools":
    from utils.client.pools import Pools  # httpcore would slow the start

    return Pools()


class _Departure:
    """Follows a write, to tell a failure while connecting, as at a proxy that stalls."""

    is_connecting = False

    async def note(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(".connect_tcp.started"):
            self.is_connecting = True
        elif event.endswith(".send_request_headers.started"):
            self.is_connecting = details["request"].method == b"CONNECT"


def _is_refusal(error: Exception) -> bool:
    """Whether the answer proves that a write was not applied."""
    return isinstance(error, ApiError) and (
        400 <= error.status < 500 or error.code == "auth_verification_unavailable"
    )


def _unreachable(request: httpx2.Request, error: Exception, effect: str) -> Unreachable:
    untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
    cause = (
        "its certificate is not trusted; see SSL_CERT_FILE" if untrusted else type(error).__name__
    )
    return Unreachable(f"The request to {request.url.host} failed ({cause}). {effect}")
