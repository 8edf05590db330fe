"""A metric's samples as the few numbers that a person reads."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from statistics import fmean
from typing import Any, Literal

Json = dict[str, Any]
Kind = Literal["%", "B/s", "bit/s"]

TREND_POINTS = 12


def parse_time(text: Any) -> datetime | None:
    """An ISO 8601 time; one without a zone is UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (ValueError, OverflowError):
        return None


def scale_for(value: float, unit: str) -> tuple[float, str]:
    """The divisor and unit in which `value` reads best. Bytes go by 1,024, bits by 1,000."""
    if unit == "%":
        return 1, unit
    binary = unit.startswith("B")
    step, prefixes = (1024, ("", "Ki", "Mi", "Gi", "Ti")) if binary else (1000, ("", *"kMGT"))
    power = sum(value >= step**n for n in range(1, len(prefixes)))
    return step**power, prefixes[power] + unit


def readable(value: Any, unit: str) -> str | None:
    if (amount := number(value)) is None:
        return None
    divisor, scaled = scale_for(amount, unit)
    return f"{amount / divisor:.1f}{'' if unit == '%' else ' '}{scaled}"


def in_time_order(rows: Iterable[Json]) -> list[tuple[datetime, Json]]:
    timed = ((parse_time(row.get("timestamp")), row) for row in rows)
    return sorted(((when, row) for when, row in timed if when), key=lambda pair: pair[0])


def summarize(
    samples: list[tuple[datetime, Json]], field: str, kind: Kind, peak_field: str = ""
) -> Json:
    """Statistics of one field of samples in time order; `peak_field` holds in-sample peaks."""
    points = [(when, v) for when, row in samples if (v := number(row.get(field))) is not None]
    if not points:
        return {"available": False, "message": "No samples in this window."}
    peaks = [(when, v) for when, row in samples if (v := number(row.get(peak_field))) is not None]
    peak_at, peak = max(peaks + points, key=lambda point: point[1])
    values = sorted(value for _, value in points)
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
        "trend": [shown(fmean(part)) if part else None for part in _buckets(points)],
        "from": _minute(points[0][0]),
        "to": _minute(points[-1][0]),
        "samples": len(points),
    }


def _buckets(points: list[tuple[datetime, float]]) -> list[list[float]]:
    """Equal spans of time, so that a gap in the samples shows as a gap."""
    first = points[0][0]
    span = (points[-1][0] - first).total_seconds() or 1
    buckets: list[list[float]] = [[] for _ in range(min(TREND_POINTS, len(points)))]
    for when, value in points:
        index = int((when - first).total_seconds() / span * len(buckets))
        buckets[min(index, len(buckets) - 1)].append(value)
    return buckets


def _minute(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%MZ")
