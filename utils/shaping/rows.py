"""Lists: compact rows, and pages that fit without a row being skipped."""

from collections.abc import Sequence
from typing import Any

from utils.shaping.fit import size_of
from utils.shaping.values import Json


def is_list(reply: Any) -> bool:
    return isinstance(reply.get("results") if isinstance(reply, dict) else reply, list)


def items_of(reply: Any) -> list[Any]:
    """The items of a page or a bare array."""
    if not is_list(reply):
        return []
    return list(reply["results"] if isinstance(reply, dict) else reply)


def rows_of(reply: Any) -> list[Json]:
    return [item for item in items_of(reply) if isinstance(item, dict)]


def dig(value: Any, *keys: str) -> Any:
    """A nested field, or None where anything on the way is missing or mistyped."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def pick(row: Any, fields: Sequence[str]) -> Any:
    """The named fields of a row. `server.name` reaches into an object, or a list of them."""
    if isinstance(row, list):
        return [pick(item, fields) for item in row]
    if not isinstance(row, dict):
        return row
    picked = {}
    for field in fields:
        if field in row:
            picked[field] = row[field]
        elif "." in field and (outer := field.partition(".")[0]) in row and outer not in picked:
            inner = [name.partition(".")[2] for name in fields if name.startswith(f"{outer}.")]
            picked[outer] = pick(row[outer], inner)
    return picked


def compact(rows: list[Any], fields: Sequence[str]) -> list[Any]:
    if not fields or "all" in fields or "*" in fields:
        return rows
    # A row with none of the fields has a shape that we did not expect: keep it whole.
    return [pick(row, fields) or row for row in rows]


def fit_page(envelope: Json, limit: int, skipped: int) -> Json:
    """Drop rows from the end until the page fits, and point at the first one dropped."""
    rows = envelope["data"]["results"]
    room = limit - size_of(envelope | {"data": envelope["data"] | {"results": []}}) - 80
    kept = 0
    for row in rows:
        room -= size_of(row) + 1
        if room < 0:
            break
        kept += 1
    kept = max(kept, 1)
    if kept >= len(rows):
        return envelope
    # Any pointer to the next page would lead past the rows that were dropped.
    rest = {key: value for key, value in envelope.items() if key != "pagination"}
    return rest | {
        "data": {"count": envelope["data"].get("count"), "results": rows[:kept]},
        "rows_left_out": len(rows) - kept,
        "call_again_with": {"skip": skipped + kept},
    }


def name_from(record: Any, fields: str) -> str:
    """What people call a record: those of the space-separated fields that it has."""
    found = (dig(record, *field.split(".")) for field in fields.split())
    return " / ".join(part for part in found if isinstance(part, str) and part.strip())
