"""Whether a series has left its own earlier level, and when.

Samples become five-minute medians, and three of those in a row a level, so that no spike counts.
A step is a jump between adjacent levels that has lasted, and that the series does not make by
habit. A ramp is a slower move, well out of the range that the series kept before.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate, groupby, pairwise
from statistics import median
from typing import Literal

from tools.alpacon.series import Point

Scale = Callable[[float], float]
"""Maps a value to units in which 1 is the smallest change worth a mention."""

BUCKET = timedelta(minutes=5)
SLACK = timedelta(minutes=20)
"""People notice a change after it began, so one that began this long before `since` counts."""
DAY = timedelta(days=1)

_SPAN = 3  # buckets in a level
_LEAST_BASELINE = 6  # levels


def in_points(least: float) -> Scale:
    return lambda percent: percent / least


def in_factors(least: float, negligible: float) -> Scale:
    return lambda rate: math.log(max(rate, 0) + negligible, least)


@dataclass(frozen=True)
class Change:
    shape: Literal["step", "ramp"]
    onset: datetime
    before: float
    after: float
    size: float
    """In the scale's units; below zero for a fall."""


class _Levels:
    def __init__(self, points: Sequence[Point], scale: Scale) -> None:
        self.points, self.scale = points, scale
        gap_s = median((b[0] - a[0]).total_seconds() for a, b in pairwise(points[-12:]))
        self.width = max(round(BUCKET.total_seconds() / max(gap_s, 1)), 1)
        values = [value for _, value in points]
        self.starts = range(len(values) % self.width, len(values), self.width)
        middle = self.width // 2
        buckets = [sorted(values[at : at + self.width])[middle] for at in self.starts]
        self.raw = [sorted(buckets[at : at + _SPAN])[1] for at in range(len(buckets) - _SPAN + 1)]
        self.scaled = [*map(scale, self.raw)]
        self.last_bucket = scale(buckets[-1]) if buckets else 0

    def time_of(self, index: int) -> datetime:
        return self.points[self.starts[index]][0]

    def now(self, sign: float) -> float:
        """The present level, times `sign`. A move that has just ended does not count."""
        return min(sign * self.scaled[-1], sign * self.last_bucket)

    def change(self, shape: Literal["step", "ramp"], onset: datetime, before: float) -> Change:
        return Change(shape, onset, before, self.raw[-1], self.scaled[-1] - self.scale(before))


def can_compare(points: Sequence[Point]) -> bool:
    return len(points) >= 12 and points[-1][0] - points[0][0] >= 12 * BUCKET


def find_change(points: Sequence[Point], scale: Scale, since: datetime) -> Change | None:
    """The change since then that still holds, if there is one. `points` are in time order."""
    if not can_compare(points):
        return None
    levels = _Levels(points, scale)
    if len(levels.scaled) <= _LEAST_BASELINE or max(levels.scaled) - min(levels.scaled) < 1:
        return None
    first = bisect_left(range(len(levels.scaled)), since - SLACK, key=levels.time_of)
    return _step(levels, first) or _ramp(levels, first)


def _step(levels: _Levels, first: int) -> Change | None:
    scaled = levels.scaled
    jumps = {at: scaled[at] - scaled[at - _SPAN] for at in range(_SPAN, len(scaled))}
    sizes = sorted(map(abs, jumps.values()))
    # A periodic job raises the median jump, and a steady slope raises the lower quartile.
    least = max(1, min(4 * sizes[len(sizes) // 2], 8 * sizes[len(sizes) // 4]))
    large = [at for at, jump in jumps.items() if at >= first and abs(jump) >= least]
    for at in sorted(large, key=lambda at: -abs(jumps[at])):
        sign, size = math.copysign(1, jumps[at]), abs(jumps[at])
        halfway = sign * scaled[at - _SPAN] + size / 2
        held = sum(sign * level > halfway for level in scaled[at:]) / len(scaled[at:])
        ends_a_burst = sign * median(scaled[max(at - 12, 0) : at]) > halfway
        if held < 0.9 or levels.now(sign) <= halfway or ends_a_burst:
            continue
        has_jumped_before = any(abs(jumps[early]) > size / 2 for early in range(_SPAN, at - _SPAN))
        if has_jumped_before and _is_habit(scaled, at, sign, halfway):
            continue
        before = median(levels.raw[max(at - 2 * _SPAN, 0) : at - _SPAN + 1])
        return levels.change("step", _first_sample_past(levels, at, sign, halfway), before)
    return None


def _is_habit(scaled: list[float], at: int, sign: float, halfway: float) -> bool:
    """Whether it has come here and gone back before, as under a periodic job, for about as long."""
    sides = groupby(sign * level > halfway for level in scaled[: at - 1])
    runs = [(is_past, len(list(run))) for is_past, run in sides]
    visits = [length for is_past, length in runs[:-1] if is_past]
    is_usual = len(visits) >= 2 or sum(visits) > 0.15 * at
    return is_usual and len(scaled) - at <= 1.5 * max(visits) + 1


def _first_sample_past(levels: _Levels, at: int, sign: float, halfway: float) -> datetime:
    """The split near a jump that leaves the fewest samples on the wrong side of `halfway`."""
    near = levels.points[levels.starts[at - _SPAN] : levels.starts[at] + _SPAN * levels.width]
    sides = [1 if sign * levels.scale(value) > halfway else -1 for _, value in near]
    wrong = [*accumulate(sides[:-1], initial=0)]
    return near[wrong.index(min(wrong))][0]


def _ramp(levels: _Levels, first: int) -> Change | None:
    first = max(first, _LEAST_BASELINE)
    before = median(levels.raw[max(first - 12, 0) : first])
    sign = math.copysign(1, levels.raw[-1] - before)
    signed = [sign * level for level in levels.scaled]
    start, now, baseline = sign * levels.scale(before), levels.now(sign), signed[:first]
    if now - start < 1 or now - max(baseline) < max(0.6, 0.75 * (max(baseline) - min(baseline))):
        return None

    def passed(share: float) -> datetime:
        mark = start + share * (now - start)
        return levels.time_of(max(at for at, level in enumerate(signed) if level <= mark) + 2)

    # A straight line through the middle of the move meets the old level at its onset.
    return levels.change("ramp", passed(0.25) - (passed(0.75) - passed(0.25)) / 2, before)


def is_daily(change: Change, hourly: Sequence[Point], scale: Scale, now: datetime) -> bool | None:
    """Whether hourly means show the same move a day earlier. None where they do not cover it."""
    sign, hour = math.copysign(1, change.size), timedelta(hours=1)
    onset = change.onset - DAY
    before = [sign * scale(v) for when, v in hourly if onset - 2 * hour <= when <= onset]
    after = [sign * scale(v) for when, v in hourly if onset < when <= now - DAY + 2 * hour]
    if not before or not after:
        return None
    size = abs(change.size)
    came_as_far = max(after) >= sign * scale(change.after) - 0.3 * size
    return came_as_far and max(after) - min(before) >= size / 2
