"""What a check reports, and how values are shown in it."""

from __future__ import annotations

import json
from typing import Any

Json = dict[str, Any]
Outcome = tuple[str, list[str]]  # a check's label and its problems (none: it passed)


def brief(value: Any, limit: int = 400) -> str:
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return text if len(text) <= limit else text[:limit] + "..."
