"""A metric's samples as the few numbers that a person reads."""

import contextlib
import math
from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from operator import attrgetter, itemgetter
from statistics import fmean
from typing import Any, Literal

from utils.shaping.values import Json, number, parse_time

Point = tuple[datetime, float]
Sample = tuple[datetime, Json]
Kind = Literal["%", "B/s", "bit/s"]

TREND_POINTS = 12
STALE_AFTER = timedelta(minutes=15)
_TIME, _VALUE = itemgetter(0), itemgetter(1)


def scale_for(value: float, unit: str) -> tuple[float, str]:
    """The divisor and unit in which `value` reads best. Bytes go by 1,024, bits by 1,000."""
    if unit == "%":
        return 1, unit
    binary = unit.startswith("B")
    step, prefixes = (1024, ("", "Ki", "Mi", "Gi", "Ti")) if binary else (1000, ("", *"kMGT"))
    power = max(n for n in range(len(prefixes)) if n == 0 or value >= step**n)
    return step**power, prefixes[power] + unit


def readable(value: Any, unit: str) -> str | None:
    if (amount := number(value)) is None:
        return None
    divisor, scaled = scale_for(amount, unit)
    return f"{amount / divisor:.1f}{'' if unit == '%' else ' '}{scaled}"


def in_time_order(rows: Sequence[Json]) -> list[Sample]:
    stamps: list[Any] = [row.get("timestamp") for row in rows]
    # A sweep reads millions of rows, so regular ones are taken without a Python call for each.
    with contextlib.suppress(TypeError, ValueError):
        times = [*map(datetime.fromisoformat, stamps)]
        if all(map(attrgetter("tzinfo"), times)):
            return sorted(zip(times, rows, strict=True), key=_TIME)
    timed = zip(map(parse_time, stamps), rows, strict=True)
    return sorted([(when, row) for when, row in timed if when], key=_TIME)


def summarize(samples: list[Sample], field: str, kind: Kind, peak_field: str = "") -> Json:
    """Statistics of one field of samples in time order; `peak_field` holds in-sample peaks."""
    points = points_of(samples, field)
    if not points:
        return {"available": False, "message": "No samples in this window."}
    peaks = points_of(samples, peak_field) if peak_field else []
    peak_at, peak = max(peaks + points, key=_VALUE)
    values = sorted(map(_VALUE, points))
    divisor, unit = scale_for(peak, kind)

    def shown(value: float) -> float:
        scaled = value / divisor
        return round(scaled, 1) if abs(scaled) >= 1 else float(f"{scaled:.2g}")

    return {
        "unit": unit,
        "current": shown(points[-1][1]),
        "mean": shown(fmean(values)),
        "p95": shown(values[math.ceil(0.95 * len(values)) - 1]),
        "min": shown(values[0]),
        "peak": shown(peak),
        "peak_at": _minute(peak_at),
        "trend": [shown(fmean(span)) if span else None for span in _buckets(points)],
        "from": _minute(points[0][0]),
        "to": _minute(points[-1][0]),
        "samples": len(points),
    }


def points_of(samples: list[Sample], *fields: str) -> list[Point]:
    """The sum of some fields, in each sample that has any of them."""
    columns: list[list[Any]] = [[row.get(name) for _, row in samples] for name in fields]
    if all(map(_is_all_numbers, columns)):
        totals = columns[0] if len(columns) == 1 else map(sum, zip(*columns, strict=True))
        return [*zip(map(_TIME, samples), totals, strict=True)]
    return [
        (when, sum(present))
        for (when, _), *values in zip(samples, *columns, strict=True)
        if (present := [value for value in map(number, values) if value is not None])
    ]


def _is_all_numbers(values: list[Any]) -> bool:
    return {*map(type, values)} <= {int, float} and sum(map(abs, values)) < 1e300


def _buckets(points: list[Point]) -> list[list[float]]:
    """Equal spans of time, so that a gap in the samples shows as a gap."""
    first, count = points[0][0], min(TREND_POINTS, len(points))
    span = points[-1][0] - first or timedelta(seconds=1)
    starts = [bisect_left(points, first + span * n / count, key=_TIME) for n in range(count)]
    return [[*map(_VALUE, points[start:end])] for start, end in pairwise([*starts, len(points)])]


def _minute(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%MZ")
