"""One question to many hosts. Those that cannot be read are named, and spoil no other."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from tools.alpacon.hosts import Host, folded
from tools.alpacon.quota import refuse_over_quota
from utils.client.concurrency import map_concurrently
from utils.errors import ApiError, AuthError, GatewayError
from utils.handler import Call

T = TypeVar("T")

_HOSTS_AT_ONCE = 48
_ENOUGH_FAILURES = 16
_RESERVE_S = 3
"""Kept back from the call's time, for what follows the sweep."""


async def refuse_a_costly_sweep(call: Call, requests: int, how_else: str = "") -> None:
    advice = f"Narrow it with hosts, such as tag:role:db{how_else}. Or use a personal token."
    await refuse_over_quota(call, requests, advice, share=0.5)


class Sweep(Generic[T]):
    def __init__(self, call: Call, read: Callable[[Host], Awaitable[T]]) -> None:
        self._call, self._read = call, read
        self._answers: dict[Host, T] = {}
        self._failures: dict[Host, GatewayError] = {}
        self._given_up: str | None = None
        self.not_read: list[dict[str, str]] = []

    async def over(self, hosts: Sequence[Host]) -> dict[Host, T]:
        """The answers, in the order of the hosts. It fails only if no host could be read."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(max(self._call.remaining_s - _RESERVE_S, 1)):
                await map_concurrently(lambda h: self._ask(h, len(hosts)), hosts, _HOSTS_AT_ONCE)
        if self._failures and not self._answers:
            raise next(iter(self._failures.values()))
        unread = defaultdict(list)
        for host in hosts:
            if host not in self._answers:
                reason = self._failures.get(host) or self._given_up or "The time ran out."
                unread[str(reason)].append(host)
        self.not_read = [{"hosts": folded(some), "why": why} for why, some in unread.items()]
        return {host: self._answers[host] for host in hosts if host in self._answers}

    async def _ask(self, host: Host, total: int) -> None:
        if self._given_up:
            return
        try:
            self._answers[host] = await self._read(host)
        except AuthError:
            raise
        except GatewayError as error:
            self._failures[host] = error
            is_hopeless = not self._answers and len(self._failures) >= _ENOUGH_FAILURES
            if is_hopeless or (isinstance(error, ApiError) and error.status == 429):
                self._given_up = str(error)
        done = len(self._answers) + len(self._failures)
        await self._call.progress(f"Read {done} of {total} hosts", done, total)
