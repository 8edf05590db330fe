"""What each user has in flight on this replica, and how much that may be."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

REQUESTS_PER_USER = 32
SMALL_BODY_BYTES = 64 * 2**10
USER_BODY_BYTES = 16 * 2**20
TOTAL_BODY_BYTES = 64 * 2**20


@dataclass
class Load:
    http_requests: int = 0
    calls: int = 0
    body_bytes: int = 0
    request_slots: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(REQUESTS_PER_USER)
    )
    """For requests to Alpacon."""


class Overloaded(Exception):
    """Its text is for the client."""


class Loads:
    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self._by_user: dict[str, Load] = {}
        self._body_bytes = 0

    @contextlib.contextmanager
    def request(self, user: str) -> Iterator[Load]:
        """There is room beyond the calls, for the answers and cancellations that end them."""
        load = self._by_user.get(user) or self._by_user.setdefault(user, Load())
        if load.http_requests >= 2 * self._max_calls:
            raise self._too_many_calls()
        load.http_requests += 1
        try:
            yield load
        finally:
            load.http_requests -= 1
            if not load.http_requests:
                del self._by_user[user]

    @contextlib.contextmanager
    def call(self, load: Load) -> Iterator[None]:
        if load.calls >= self._max_calls:
            raise self._too_many_calls()
        load.calls += 1
        try:
            yield
        finally:
            load.calls -= 1

    @contextlib.contextmanager
    def body(self, load: Load, size: int) -> Iterator[None]:
        if size <= SMALL_BODY_BYTES:
            size = 0
        if load.body_bytes + size > USER_BODY_BYTES or self._body_bytes + size > TOTAL_BODY_BYTES:
            raise Overloaded("Too many large calls are in flight. This one was not run.")
        load.body_bytes += size
        self._body_bytes += size
        try:
            yield
        finally:
            load.body_bytes -= size
            self._body_bytes -= size

    def _too_many_calls(self) -> Overloaded:
        return Overloaded(
            f"You have {self._max_calls} calls in flight, which is the limit. This one was not run."
        )
