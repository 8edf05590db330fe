"""Alpacon's logs by person, host and time. They take no time filter, so they are walked back."""

import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

from typing_extensions import TypedDict

from tools.alpacon.hosts import Host
from tools.alpacon.times import PastTime, stamp
from utils.client.concurrency import together
from utils.client.pages import FULL_PAGE, MAX_SIFTED_PAGES, next_of, page_count, walk_cursor
from utils.errors import InvalidArgument
from utils.handler import Call, Json, Result
from utils.shaping.rows import dig, rows_of
from utils.shaping.values import parse_time

_OPEN_STATES = ("pending", "approved", "active")
_WORD = re.compile(r"[\w-]+(?:\.[\w-]+)*")


class Period(TypedDict, total=False):
    since: PastTime
    until: PastTime


def ids_in(row: Json, *fields: str) -> set[str]:
    """The ids under some fields, each of which may hold an id, a record, or a list of either."""
    values = [row.get(name) for name in fields]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return {str(dig(item, "id") or item).lower() for item in items if item}


def server_names(row: Json, field_name: str) -> list[str]:
    value = row.get(field_name) or []
    servers = value if isinstance(value, list) else [value]
    return [str(dig(server, "name") or dig(server, "id") or server) for server in servers]


def person(value: Any) -> str | None:
    if not isinstance(value, dict):
        return str(value) if value else None
    return value.get("username") or value.get("name") or value.get("email") or value.get("id")


@dataclass(frozen=True)
class Scope:
    """Whose rows are wanted, on which hosts, and when. What is not given does not narrow."""

    user_id: str | None = None
    hosts: Sequence[Host] = ()
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def of(cls, user_id: str | None, server_id: str | None, period: Period) -> Self:
        since, until = parse_time(period.get("since")), parse_time(period.get("until"))
        if since and until and since >= until:
            used = f"({period['until']}) must be later than since ({period['since']})"
            raise InvalidArgument("until", f"{used}. A day alone means its start")
        hosts = [Host(server_id.lower(), server_id)] if server_id else []
        return cls(user_id and user_id.lower(), hosts, since, until)

    @property
    def needs_a_walk(self) -> bool:
        return bool(self.user_id or self.since or self.until)

    @cached_property
    def server_ids(self) -> set[str]:
        return {host.id for host in self.hosts}

    @cached_property
    def host_words(self) -> set[str]:
        return self.server_ids | {host.name.lower() for host in self.hosts}


@dataclass(frozen=True)
class Log:
    """A list that comes newest first."""

    path: str
    user_field: str | None
    """Both the filter and the field of a row."""
    server_field: str | None = "server"
    """Without one, a row is about the hosts that its description names."""
    by_cursor: bool = False
    end_fields: Sequence[str] = ()
    """For what lasts: where its end is given. It counts in each window that it overlaps."""
    query: Json = field(default_factory=dict)

    def query_for(self, scope: Scope) -> Json:
        query = dict(self.query)
        if self.user_field and scope.user_id:
            query[self.user_field] = scope.user_id
        if self.server_field == "server" and len(scope.hosts) == 1:
            query["server"] = scope.hosts[0].id
        return query

    def end_of(self, row: Json) -> datetime | None:
        return next(filter(None, (parse_time(row.get(name)) for name in self.end_fields)), None)

    def _fits(self, row: Json, scope: Scope) -> bool:
        # Alpacon ignores a filter that it does not know, so the rows decide.
        if scope.user_id and scope.user_id not in ids_in(row, self.user_field or ""):
            return False
        if scope.hosts and self.server_field:
            if scope.server_ids.isdisjoint(ids_in(row, self.server_field)):
                return False
        elif scope.hosts:
            words = _WORD.findall(str(row.get("description")).lower())
            if scope.host_words.isdisjoint(words):
                return False
        if not (began := began_at(row)):
            return True
        ended = (self.end_of(row) or datetime.now(UTC)) if self.end_fields else began
        return (scope.since or ended) <= ended and began <= (scope.until or began)

    def sift(self, rows: list[Json], scope: Scope) -> tuple[list[Json], bool]:
        """A page's rows that fit, and whether the pages after it are all too old."""
        times = [when for row in rows if (when := began_at(row))]
        in_order = all(newer >= older for newer, older in pairwise(times))
        lasted = times and scope.since and scope.since - times[-1]
        is_past = isinstance(lasted, timedelta) and lasted > self._longest_life
        return [row for row in rows if self._fits(row, scope)], is_past and in_order

    @property
    def _longest_life(self) -> timedelta:
        return LONGEST_SESSION if self.end_fields else timedelta()


LONGEST_SESSION = timedelta(days=7)
"""How long before a window a work session or terminal that reaches into it is looked for."""

_NEWEST_FIRST = {"ordering": "-added_at"}
COMMANDS = Log("events/commands/", "requested_by", query=_NEWEST_FIRST)
TRANSFERS = Log("history/webftp-logs/", "user", by_cursor=True)
ACTIVITY = Log("audit/activity/", "user", None, by_cursor=True)
EVENTS = Log("events/events/", None, query=_NEWEST_FIRST)
TERMINALS = Log("websh/sessions/", "user", end_fields=["closed_at"])
WORK_SESSIONS = Log(
    "work-sessions/sessions/",
    "assigned_user",
    "servers",
    end_fields=["completed_at", "expires_at"],
    query=_NEWEST_FIRST,
)


def began_at(row: Json) -> datetime | None:
    return parse_time(row.get("added_at"))


@dataclass
class Found:
    rows: list[Json] = field(default_factory=list)
    stopped_at: datetime | None = None
    """Set where older rows that fit may be left."""


async def read_back(call: Call, log: Log, scope: Scope, most: int, **query: Any) -> Found:
    """The rows that fit, newest first. It stops at the page that brings them over `most`."""
    found: dict[str, Json] = {}
    pages_read, oldest = 0, datetime.now(UTC)
    query = log.query_for(scope) | query | {"page_size": FULL_PAGE}
    async for reply in _pages(call, log, scope, query):
        rows, pages_read = rows_of(reply), pages_read + 1
        fitting, is_past = log.sift(rows, scope)
        # A row added meanwhile pushes the last row of one page onto the next.
        found |= {str(row.get("id") or id(row)): row for row in fitting}
        if is_past or not rows or not next_of(reply):
            break
        oldest = began_at(rows[-1]) or oldest
        if len(found) > most or pages_read >= MAX_SIFTED_PAGES or not call.remaining_s:
            return Found(list(found.values()), oldest)
    return Found(list(found.values()))


async def _pages(call: Call, log: Log, scope: Scope, query: Json) -> AsyncIterator[Any]:
    """One after another, since pages read side by side can miss a row that moves between them."""
    reply, number = await call.api.get(log.path, **query), 1
    if scope.until and not log.by_cursor and _is_all_after(reply, scope.until):
        number, reply = await _page_holding(call, log, scope.until, reply, query)
    while True:
        yield reply
        number += 1
        onward = {"cursor": next_of(reply)} if log.by_cursor else {"page": number}
        reply = await call.api.get(log.path, **query, **onward)


def _is_all_after(reply: Any, until: datetime) -> bool:
    times = [when for row in rows_of(reply) if (when := began_at(row))]
    in_order = all(newer >= older for newer, older in pairwise(times))
    return bool(times and next_of(reply)) and in_order and times[-1] > until


async def _page_holding(
    call: Call, log: Log, until: datetime, first: Any, query: Json
) -> tuple[int, Any]:
    """The first page that is not all too new: by doubling steps, then by halving them."""
    too_new, last = 1, page_count(first)
    number, reply, step = last + 1, first, 1
    while number - too_new > 1:
        tried = min(too_new + step, last) if number > last else (too_new + number) // 2
        page = await call.api.get(log.path, **query, page=tried)
        if _is_all_after(page, until) and tried < last:
            too_new, step = tried, 2 * step
        else:
            number, reply = tried, page
    return number, reply


async def numbered_history(
    call: Call, log: Log, scope: Scope, size: int, page: int | None, **query: Any
) -> Any:
    """One page of a numbered log, as a list tool gives it."""
    size, page = min(size, FULL_PAGE), max(page or 1, 1)
    found = await read_back(call, log, scope, size * page, **query)
    has_more = len(found.rows) > size * page
    if found.stopped_at and not has_more:
        reached = stamp(found.stopped_at + timedelta(seconds=1))
        call.notes["incomplete"] = f"Read back to {reached}. Give that as until for what is older."
    return {
        "count": None if found.stopped_at else len(found.rows),
        "next": page + 1 if has_more else None,
        "results": found.rows[size * (page - 1) : size * page],
    }


async def cursor_history(call: Call, log: Log, scope: Scope, **query: Any) -> Result:
    """A cursor log as a list tool gives it."""
    query = log.query_for(scope) | query
    if not scope.needs_a_walk:
        return await walk_cursor(call.api, log.path, call.budget, **query)
    query["page_size"] = query.get("page_size") or FULL_PAGE
    return await walk_cursor(
        call.api, log.path, call.budget, lambda rows: log.sift(rows, scope), **query
    )


async def open_terminals(call: Call, scope: Scope) -> Found:
    """Alpacon's own filter may show only what the caller could join, so the last week is added."""
    now = replace(scope, since=datetime.now(UTC), until=None)
    everything = MAX_SIFTED_PAGES * FULL_PAGE
    joinable, recent = await together(
        read_back(call, TERMINALS, replace(now, since=None), everything, is_connectable=True),
        read_back(call, TERMINALS, now, everything),
    )
    rows = {row.get("id"): row for row in (*recent.rows, *joinable.rows)}.values()
    return Found([row for row in rows if not row.get("closed_at")], recent.stopped_at)


async def open_work_sessions(call: Call, scope: Scope) -> Found:
    everything = MAX_SIFTED_PAGES * FULL_PAGE
    lists: list[Found] = await together(
        *(read_back(call, WORK_SESSIONS, scope, everything, status=s) for s in _OPEN_STATES)
    )
    rows = {row.get("id"): row for found in lists for row in found.rows}.values()
    stops = [found.stopped_at for found in lists if found.stopped_at]
    return Found([r for r in rows if r.get("status") in _OPEN_STATES], max(stops, default=None))
