"""The simulator's requests, refusals, routes and two kinds of pagination."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

Json = dict[str, Any]
Handler = Callable[..., Any]
H = TypeVar("H", bound=Handler)

ROUTES: list[tuple[str, re.Pattern[str], Handler]] = []


@dataclass
class Limits:
    """What a token may do. Each list holds patterns with `*`, and an empty one allows nothing."""

    scopes: Sequence[str] = ("*",)
    commands: Sequence[str] = ("*",)
    servers: Sequence[str] = ("*",)
    paths: Sequence[str] = ("*",)
    hourly_quota: int | None = None
    spent: deque[float] = field(default_factory=deque)
    """When each request that counts against the quota came."""


@dataclass(frozen=True)
class Principal:
    kind: str
    """personal, service, login or jwt."""
    user: Json
    claims: Json = field(default_factory=dict)
    id: str = ""
    limits: Limits = field(default_factory=Limits)


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: Json = field(default_factory=dict)
    caller: Principal = field(init=False)


class Refusal(Exception):
    headers: dict[str, str] | None = None

    def __init__(self, status: int, code: str = "", **body: Any) -> None:
        self.status, self.body = status, ({"code": code} if code else {}) | body


class Throttled(Refusal):
    def __init__(self, wait_s: int) -> None:
        super().__init__(429, detail=f"Request was throttled. Try again in {wait_s} seconds.")
        self.headers = {"Retry-After": str(wait_s)}


def not_found() -> Refusal:
    return Refusal(404, detail="Not found.")


def require(body: Json, *names: str) -> None:
    if missing := {name: ["This field is required."] for name in names if not body.get(name)}:
        raise Refusal(400, "", **missing)


def route(method: str, path: str) -> Callable[[H], H]:
    """Register `handler(world, request, *parts)`; each `*` is a part. Earlier routes win."""

    def register(handler: H) -> H:
        full = path if path.startswith("/") else f"/api/{path}"
        ROUTES.append((method, re.compile(re.escape(full).replace(r"\*", "([^/]+)")), handler))
        return handler

    return register


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def seconds_of(text: Any, field_name: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (TypeError, ValueError):
        raise Refusal(400, "", **{field_name: ["Datetime has wrong format."]}) from None


def _as_is(row: Any) -> Any:
    return row


def numbered_page(request: Request, rows: Sequence[Any], view: Handler = _as_is) -> Json:
    size = min(int(request.query.get("page_size") or 15), 100)
    page, last = int(request.query.get("page") or 1), max(-(-len(rows) // size), 1)
    if not 1 <= page <= last:
        raise Refusal(404, detail="Invalid page.")
    return {
        "count": len(rows),
        "current": page,
        "next": page + 1 if page < last else None,
        "previous": page - 1 or None,
        "last": last,
        "results": [view(row) for row in rows[(page - 1) * size : page * size]],
    }


def cursor_page(request: Request, rows: Sequence[Json], usual: int = 15, most: int = 100) -> Json:
    size = min(int(request.query.get("page_size") or usual), most)
    cursor = re.fullmatch(r"at-(\d+)", request.query.get("cursor") or "at-0")
    if not cursor:
        raise Refusal(400, "api_invalid_cursor")
    start = int(cursor[1])
    return {
        "count": len(rows),
        "next": f"at-{start + size}" if start + size < len(rows) else None,
        "previous": None,
        "results": rows[start : start + size],
    }


def filtered(request: Request, rows: Sequence[Json], *ignored: str) -> list[Json]:
    """As in Alpacon, a filter that is empty or unknown is ignored, and `id` is not a filter."""

    def holds(value: Any, wanted: str) -> bool:
        if isinstance(value, list):
            return any(holds(item, part) for item in value for part in wanted.split(","))
        return str(value.get("id") if isinstance(value, dict) else value).lower() == wanted.lower()

    found = list(rows)
    for name, wanted in request.query.items():
        if not wanted or name in ("id", *ignored):
            continue
        if name == "search":
            found = [
                row
                for row in found
                if any(wanted.lower() in v.lower() for k, v in row.items() if _is_text(k, v))
            ]
        elif any(name in row for row in rows):
            found = [row for row in found if holds(row.get(name), wanted)]
    return found


def _is_text(name: str, value: Any) -> bool:
    return isinstance(value, str) and name in ("name", "username", "groupname", "description")
