"""A row of a log in the few words that a report has room for."""

from typing import Any

from tools.alpacon.history import began_at, person
from tools.alpacon.times import stamp, zone_in_use
from utils.handler import Call, Json
from utils.shaping.values import parse_time

_TEXT_CHARS = 200


def clipped(call: Call, text: Any, most: int = _TEXT_CHARS) -> str:
    """Masked before it is cut, since half a secret is not recognised."""
    clean = call.cleaner.text(str(text or "")[: 50 * most])
    return clean if len(clean) <= most else f"{clean[:most]}…"


def shown_time(call: Call, text: Any) -> str | None:
    moment = parse_time(text)
    return stamp(moment, zone_in_use(call)) if moment else None


def command_entry(call: Call, row: Json) -> Json:
    added, scheduled = began_at(row), parse_time(row.get("scheduled_at"))
    is_deferred = added and scheduled and (scheduled - added).total_seconds() > 60
    return {
        "at": shown_time(call, row.get("added_at")),
        "by": person(row.get("requested_by")),
        "command": clipped(call, row.get("line")),
        "as": row.get("username") or None,
        "scheduled_at": shown_time(call, row.get("scheduled_at")) if is_deferred else None,
        "status": row.get("status"),
        "id": row.get("id"),
    }
