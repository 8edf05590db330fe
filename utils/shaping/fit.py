"""The size limit: any JSON in, valid JSON of bounded length out."""

from bisect import bisect_left
from itertools import islice
from typing import Any

from pydantic_core import to_json

DEFAULT_LIMIT = 24_000
SMALLEST_LIMIT = 2_000
LARGEST_LIMIT = 1_000_000
CUT = "cut by gateway"

_SHORTEST_TEXT = 120  # ids survive every cut
_CHARS_PER_ITEM = 20


def dumps(value: Any) -> str:
    return to_json(value, inf_nan_mode="null").decode()


def size_of(value: Any) -> int:
    return len(dumps(value))


def prefix_within(text: str, budget: int) -> str:
    """The longest start of `text`, give or take, that is `budget` characters once escaped."""
    part = text[: max(budget, 0)]
    while part and (size := size_of(part) - 2) > budget:
        part = part[: len(part) * budget // size]
    return part


def head_and_tail(text: str, budget: int, unread: int = 0) -> str:
    """`text` within `budget`, cut in the middle. `unread` estimates what it already lacks there."""
    if not unread and len(text) <= budget and size_of(text) - 2 <= budget:
        return text
    half = min(max(budget - 70, 0), len(text)) // 2
    head = prefix_within(text, half)
    tail = prefix_within(text[len(text) - half :][::-1], half)[::-1]
    # Whole lines read better, where that costs little.
    if (end := head.rfind("\n")) > len(head) * 0.9:
        head = head[:end]
    if 0 <= (start := tail.find("\n")) < len(tail) * 0.1:
        tail = tail[start + 1 :]
    missing = len(text) + unread - len(head) - len(tail)
    count = f"about {missing:,}" if unread else f"{missing:,}"
    return f"{head}\n[... {count} characters {CUT} ...]\n{tail}"


def _capped(value: Any, cap: int) -> Any:
    if isinstance(value, str):
        return head_and_tail(value, max(cap, _SHORTEST_TEXT))
    most = max(cap // _CHARS_PER_ITEM, 1)
    if isinstance(value, list):
        kept = [_capped(item, cap) for item in value[:most]]
        if len(value) > most:
            kept.append(f"[... {len(value) - most:,} more items {CUT}]")
        return kept
    if isinstance(value, dict):
        most = max(most, 40)  # a record's fields are worth more than a list's tail
        fields = {key: _capped(item, cap) for key, item in islice(value.items(), most)}
        return fields | ({"...": f"{len(value) - most:,} more {CUT}"} if len(value) > most else {})
    return value


def fit(envelope: dict[str, Any], limit: int, advice: str) -> dict[str, Any]:
    """Cut the longest texts and lists until the envelope fits, and say so under `truncated`."""

    def attempt(cap: int) -> dict[str, Any]:
        cut = {key: _capped(value, cap) for key, value in envelope.items()}
        return cut | {"truncated": advice}

    caps = range(0, limit, max(limit // 200, 1))
    too_large_from = bisect_left(caps, True, key=lambda cap: size_of(attempt(cap)) > limit)
    fitted = attempt(caps[max(too_large_from - 1, 0)])
    for key in sorted(envelope, key=lambda key: -size_of(fitted[key])):
        if size_of(fitted) <= limit:
            break
        fitted[key] = f"[{CUT}]"
    return fitted
