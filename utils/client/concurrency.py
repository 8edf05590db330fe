"""Running requests side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from utils.errors import AuthError, GatewayError

T = TypeVar("T")
R = TypeVar("R")


async def together(*jobs: Awaitable[Any]) -> list[Any]:
    """The jobs' results, in order. The first failure stops the rest and is raised."""
    # Not a TaskGroup: before Python 3.13, a failure in one leaves its parent marked as cancelled.
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def map_concurrently(
    work: Callable[[T], Awaitable[R]], items: Sequence[T], width: int = 8
) -> list[R]:
    """Map in order, `width` at a time. The first failure stops the rest and is raised."""
    results: dict[int, R] = {}
    queue = enumerate(items)

    async def worker() -> None:
        for index, item in queue:
            results[index] = await work(item)

    await together(*(worker() for _ in range(min(width, len(items)))))
    return [results[index] for index in range(len(items))]


async def gather_named(**jobs: Awaitable[Any]) -> dict[str, Any]:
    """Await named jobs together. One that fails becomes `{"error": ...}` and spoils no other.

    The call as a whole fails only if every job does, or the credential is refused.
    """
    outcomes = await asyncio.gather(*jobs.values(), return_exceptions=True)
    failures = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    for failure in failures:
        if isinstance(failure, AuthError) or not isinstance(failure, GatewayError):
            raise failure
    if failures and len(failures) == len(outcomes):
        raise failures[0]
    return {
        name: {"error": str(outcome)} if isinstance(outcome, GatewayError) else outcome
        for name, outcome in zip(jobs, outcomes, strict=True)
    }


def is_failure(part: Any) -> bool:
    return isinstance(part, dict) and "error" in part
