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

TOTAL_BYTES = 192 * 2**20
USER_BYTES = 64 * 2**20
"""So that two users with the largest texts still leave room for a third."""


@dataclass(eq=False)
class _Claim:
    user: str
    size: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class Budget:
    def __init__(self) -> None:
        self._held: Counter[str] = Counter()
        self._queues: dict[str, dict[_Claim, None]] = {}
        """Each user's waiting claims, oldest first. Users stand in the order of their turns."""
        self.held_bytes = 0

    def ask(self, claim: _Claim) -> None:
        self._queues.setdefault(claim.user, {})[claim] = None
        self._grant_what_fits()

    def grant(self, claim: _Claim) -> None:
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
            if self._held_with(claim) > USER_BYTES or self.held_bytes + claim.size > TOTAL_BYTES:
                return
            self._dequeue(claim)
            self.grant(claim)

    def _held_with(self, claim: _Claim) -> int:
        return self._held[claim.user] + claim.size


_budgets: WeakKeyDictionary[Runtime, Budget] = WeakKeyDictionary()
_is_holding = ContextVar("is_holding", default=False)


def budget_of(runtime: Runtime) -> Budget:
    return _budgets.get(runtime) or _budgets.setdefault(runtime, Budget())


@contextlib.asynccontextmanager
async def large_text(call: Call, size_bytes: int) -> AsyncIterator[None]:
    """Wait for room to hold a text of this size. Let go of the text before leaving the block.

    Inside another such block it counts but never waits, since it could wait for itself.
    """
    budget = budget_of(call.session.runtime)
    claim = _Claim(call.session.identity.user, min(max(size_bytes, 0), USER_BYTES))
    if _is_holding.get():
        budget.grant(claim)
    else:
        budget.ask(claim)
    outside = _is_holding.set(True)
    try:
        if not claim.granted.is_set():
            await _wait_for_room(call, claim)
        yield
    finally:
        budget.release(claim)
        _is_holding.reset(outside)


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
