"""Whether the requests that were sent are the ones that a case expects."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from tests.contract.outcomes import Json, brief

CLOCK_TOLERANCE = timedelta(minutes=2)
TIME_PLACEHOLDER = re.compile(r"\{\{now(?:-(\d+)h)?\}\}")


def same(expected: Any, actual: Any) -> bool:
    """Compare JSON values: 1 equals 1.0 but not true, and {{now}} is a recent time."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(
            same(expected[k], actual[k]) for k in actual
        )
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(same, expected, actual))
    if isinstance(expected, str) and (match := TIME_PLACEHOLDER.fullmatch(expected)):
        wanted = datetime.now(UTC) - timedelta(hours=int(match[1] or 0))
        try:
            return abs(datetime.fromisoformat(actual) - wanted) <= CLOCK_TOLERANCE
        except (TypeError, ValueError):
            return False
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def request_problems(expect: Json, actual: list[Json]) -> list[str]:
    expected: list[Json] = expect["requests"]
    if not expected and expect["status"] == "error":
        return [f"should refuse before any request, sent {describe(r)}" for r in actual[:1]]
    problems = []
    reads = [r for r in actual if r["method"] == "GET"]
    for wanted in (r for r in expected if r["method"] == "GET"):
        if not any(same(wanted, r) for r in reads):
            nearest = [r for r in reads if r["path"] == wanted["path"]] or reads
            problems.append(mismatch(wanted, nearest))
    writes = [r for r in actual if r["method"] != "GET"]
    for batch in write_batches(expected):
        sent, writes = writes[: len(batch)], writes[len(batch) :]
        for wanted in batch:
            found = next((r for r in sent if same(wanted, r)), None)
            if found is None:
                problems.append(mismatch(wanted, sent))
            else:
                sent.remove(found)
    return problems + [f"extra write {describe(r)}" for r in writes]


def write_batches(expected: list[Json]) -> Iterator[list[Json]]:
    """Yield the writes in order: singly, or together where marked as parallel."""
    writes = (r for r in expected if r["method"] != "GET")
    for parallel, group in itertools.groupby(writes, lambda r: r.get("parallel", False)):
        batch = [{k: v for k, v in r.items() if k != "parallel"} for r in group]
        yield from [batch] if parallel else ([r] for r in batch)


def describe(request: Json) -> str:
    details = [f"{k}={brief(request[k])}" for k in ("query", "json", "text") if k in request]
    return " ".join([request["method"], request["path"], *details])


def mismatch(wanted: Json, candidates: list[Json]) -> str:
    got = describe(candidates[0]) if candidates else "nothing"
    return f"expected {describe(wanted)}\n         got {got}"
