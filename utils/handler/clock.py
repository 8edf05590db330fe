"""A call's time: how long it may wait, and the alarm that ends it whatever Alpacon does."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterator

DEFAULT_WAIT_S = 45  # clients give up at 60
GRACE_S = 4.5
"""What a call may take past its wait, to read a last state and its output."""


class Clock:
    def __init__(self, wait_s: float, alarm: asyncio.Timeout) -> None:
        self.wait_s, self._alarm = wait_s, alarm
        self.arrived_at = time.time()
        self.restart()

    def restart(self) -> None:
        self.wait_ends = time.monotonic() + self.wait_s
        self._set_alarm(self.wait_s + GRACE_S)

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """The time that a person or a model takes to answer does not count."""
        self._set_alarm(math.inf)
        try:
            yield
        finally:
            self.restart()

    def ring_within(self, seconds: float) -> None:
        due = self._alarm.when()
        if due is None or due > asyncio.get_running_loop().time() + seconds:
            self._set_alarm(seconds)

    def _set_alarm(self, seconds: float) -> None:
        due = None if math.isinf(seconds) else asyncio.get_running_loop().time() + seconds
        if not self._alarm.expired():
            self._alarm.reschedule(due)
