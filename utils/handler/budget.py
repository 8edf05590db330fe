"""The memory that large texts may take at once, shared fairly among users.

Sizes are of the text as it is stored. Decoding and searching it take a few times that.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from utils.errors import GatewayError
from utils.handler.call import Call
from utils.handler.clock import GRACE_S
from utils.handler.runtime import Runtime

USER_BYTES = 64 * 2**20
TOTAL_BYTES = 160 * 2**20
"""So that two users with the largest texts still leave room for others."""
INNER_BYTES = 64 * 2**20
"""For texts made from one that is held, as by unpacking. In one budget they could wait for it."""


@dataclass(eq=False)
class _Claim:
    user: str
    size: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class Budget:
    def __init__(self, total_bytes: int) -> None:
        self._total_bytes = total_bytes
        self._held: Counter[str] = Counter()
        self._queues: dict[str, dict[_Claim, None]] = {}
        """Each user's waiting claims, oldest first. Users stand in the order of their turns."""
        self.held_bytes = 0

    def ask(self, claim: _Claim) -> None:
        self._queues.setdefault(claim.user, {})[claim] = None
        self._grant_what_fits()

    def _grant(self, claim: _Claim) -> None:
        self._held[claim.user] += claim.size
        self.held_bytes += claim.size
        claim.granted.set()

    def release(self, claim: _Claim) -> None:
        if claim.granted.is_set():
            self._held -= Counter({claim.user: claim.size})
            self.held_bytes -= claim.size
        else:
            self._dequeue(claim)
        self._grant_what_fits()

    def _dequeue(self, claim: _Claim) -> None:
        """Its user goes to the back of the line."""
        queue = self._queues.pop(claim.user)
        del queue[claim]
        if queue:
            self._queues[claim.user] = queue

    def _grant_what_fits(self) -> None:
        while self._queues:
            # Whoever would then hold least goes first, so a small text waits for no flood.
            firsts = (next(iter(queue)) for queue in self._queues.values())
            claim = min(firsts, key=self._held_with)
            if (
                self._held_with(claim) > USER_BYTES
                or self.held_bytes + claim.size > self._total_bytes
            ):
                return
            self._dequeue(claim)
            self._grant(claim)

    def _held_with(self, claim: _Claim) -> int:
        return self._held[claim.user] + claim.size


_budgets: WeakKeyDictionary[Runtime, list[Budget]] = WeakKeyDictionary()
_depth = ContextVar("depth", default=0)


def budgets_of(runtime: Runtime) -> list[Budget]:
    if runtime not in _budgets:
        _budgets[runtime] = [Budget(TOTAL_BYTES), Budget(INNER_BYTES)]
    return _budgets[runtime]


@contextlib.asynccontextmanager
async def large_text(call: Call, size_bytes: int) -> AsyncIterator[None]:
    """Wait for room to hold a text of this size. Let go of the text before leaving the block.

    It may stand inside one other such block. Deeper ones are not counted.
    """
    budgets, depth = budgets_of(call.session.runtime), _depth.get()
    if size_bytes <= 0 or depth >= len(budgets):
        yield
        return
    claim = _Claim(call.session.identity.user, min(size_bytes, USER_BYTES))
    budgets[depth].ask(claim)
    _depth.set(depth + 1)
    try:
        if not claim.granted.is_set():
            await _wait_for_room(call, claim)
        yield
    finally:
        budgets[depth].release(claim)
        _depth.set(depth)  # not a reset, since another task may be the one that leaves the block


async def _wait_for_room(call: Call, claim: _Claim) -> None:
    try:
        async with asyncio.timeout(call.left_with(GRACE_S / 2)):
            await claim.granted.wait()
    except TimeoutError:
        raise GatewayError(
            "Other large texts filled the gateway's memory for the whole wait.",
            code="busy",
            next_action="Read fewer large files or outputs at once, and read this one again.",
        ) from None
