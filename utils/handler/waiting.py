"""The one waiter, for commands, transfers and approvals."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from utils.errors import Unreachable, UpstreamError
from utils.handler.call import Call

T = TypeVar("T")

LAST_POLL_GRACE_S = 3
RESUMED_AS_IF_S = 15
"""A service token's second wait goes on at the pace that the first had reached."""


def poll_delay(waited_s: float, frugal: bool) -> float:
    """Time lost stays a small share of time waited. Service tokens get 1,000 requests an hour."""
    if frugal:
        return min(max(0.7 * waited_s, 0.5), 10)
    at_first = min(waited_s, 0.05)
    return min(max(0.12 * waited_s, at_first), 1 if waited_s < 30 else 5)


async def pause(call: Call, seconds: float, wake: asyncio.Event | None = None) -> None:
    """Sleep, but not past the call's wait, the start of a shutdown, or `wake` being set."""
    wake = wake or asyncio.Event()
    with call.session.runtime.waking(wake), contextlib.suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, call.remaining_s, 86_400)):
            await wake.wait()
    wake.clear()


async def wait_until(
    call: Call,
    probe: Callable[[], Awaitable[T]],
    settled: Callable[[T], bool],
    describe: Callable[[T], str] | None,
    *,
    known: T | None = None,
    resumed: bool = False,
    min_delay_s: float = 0,
    pace: Callable[[], float] | None = None,
    wake: asyncio.Event | None = None,
) -> T:
    """Poll until `settled` or out of time, and return the last state seen.

    With a `known` state, the first poll comes after a pause. Passing errors are ridden out,
    unless there is no state yet to fall back on. It always polls once, even with no time left.
    `pace` replaces the usual pauses, and `wake` ends one early.
    """
    frugal = call.api.target.is_service_token
    began = time.monotonic() - (RESUMED_AS_IF_S if frugal and resumed else 0)
    state, backoff = known, 0
    while True:
        if backoff:
            await pause(call, backoff)
        elif state is not None:
            delay = pace() if pace else poll_delay(time.monotonic() - began, frugal)
            await pause(call, max(delay, min_delay_s), wake)
        try:
            state, backoff = await _poll(call, probe, bounded=state is not None), 0
        except UpstreamError as error:
            if state is None or not error.transient:
                raise
            backoff = error.retry_after
        else:
            if settled(state):
                return state
        if call.remaining_s <= backoff:
            return state
        if describe:
            await call.progress(describe(state))


async def _poll(call: Call, probe: Callable[[], Awaitable[T]], bounded: bool) -> T:
    patience = min(max(call.left_with(LAST_POLL_GRACE_S), 1), 86_400) if bounded else None
    try:
        async with asyncio.timeout(patience):
            return await probe()
    except TimeoutError:
        raise Unreachable("Alpacon did not answer in time.") from None
