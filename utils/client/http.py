"""The pooled HTTP client. It caches nothing, retries reads, and sends a write at most once."""

import asyncio
import platform
import random
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TypeVar

import httpx2

from utils.about import PROGRAM, VERSION
from utils.errors import (
    ApiError,
    BadReply,
    ConfigError,
    OutcomeUnknown,
    TooLarge,
    Unreachable,
    UpstreamError,
)

T = TypeVar("T")

USER_AGENT = f"{PROGRAM}/{VERSION} Python/{platform.python_version()}"
ATTEMPTS = 3
RATE_LIMITED_ATTEMPTS = 6
RETRY_WINDOW_S = 30
FIRST_BACKOFF_S = 0.1

# These are raised before the first byte of a request is written.
_NEVER_LEFT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_LIMITS = httpx2.Limits(max_connections=256, max_keepalive_connections=128, keepalive_expiry=25)


class AlpaconHTTPClient:
    def __init__(self, timeout: float, transport: httpx2.AsyncBaseTransport | None = None) -> None:
        self._timeout = timeout
        self._transport = transport
        self._extensions = {"timeout": httpx2.Timeout(timeout).as_dict()}

    @cached_property
    def pool(self) -> httpx2.AsyncClient:
        """Built at first use: loading certificates would slow the start."""
        try:
            tls = httpx2.create_ssl_context()
            # Plain HTTP is allowed for loopback alone, so it must never reach a proxy.
            direct = self._transport or httpx2.AsyncHTTPTransport(verify=tls, limits=_LIMITS)
            return httpx2.AsyncClient(
                verify=tls,
                limits=_LIMITS,
                transport=self._transport,
                mounts={"http://": direct},
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            )
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            cause = "SSL_CERT_FILE" if isinstance(error, OSError) else "HTTPS_PROXY or ALL_PROXY"
            raise ConfigError(f"{cause} is not usable ({type(error).__name__}).") from None

    @property
    def is_open(self) -> bool:
        return "pool" in vars(self)

    async def aclose(self) -> None:
        if self.is_open:
            await vars(self).pop("pool").aclose()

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
            request = build()
            try:
                return await self._attempt(request, consume, unbounded)
            except _NEVER_LEFT as error:
                failure: UpstreamError = _unreachable(request, error, "Nothing was sent.")
            except (httpx2.HTTPError, OSError) as error:
                failure = _unreachable(request, error, "No complete answer came.")
                if not repeatable:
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
        request.extensions = self._extensions
        async with asyncio.timeout(None if unbounded else self._timeout * 3):
            response = await self.pool.send(request, stream=True)
            try:
                return await consume(response)
            finally:
                await response.aclose()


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
