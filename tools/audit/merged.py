"""Every log in one order of time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Unpack

from tools.alpacon.entries import clipped, command_entry, shown_time
from tools.alpacon.history import (
    ACTIVITY,
    COMMANDS,
    EVENTS,
    TERMINALS,
    TRANSFERS,
    WORK_SESSIONS,
    Found,
    Log,
    Period,
    Scope,
    began_at,
    person,
    read_back,
    server_names,
)
from tools.alpacon.host_names import fold
from tools.alpacon.subjects import Subjects, hosts_in
from tools.alpacon.times import note_time, stamp, zone_in_use
from utils.client.concurrency import gather_named
from utils.handler import READ, Call, Json, Result, mcp_tool_handler
from utils.shaping.fit import size_of

_MOST_ROWS = 2000
"""Of each log. Many fold into one entry, as a command that ran on a whole fleet does."""
_ROWS_OF_ONE_HOST = 200
_SAME_RUN = timedelta(minutes=2)


def _transfer(call: Call, row: Json) -> Json:
    outcome = None if row.get("success") is None else "success" if row["success"] else "failed"
    what = f"{row.get('action')} {row.get('file_name')}"
    return {"by": person(row.get("user")), "transfer": clipped(call, what), "status": outcome}


def _work_session(call: Call, row: Json) -> Json:
    return {
        "by": person(row.get("assigned_user")),
        "work_session": clipped(call, row.get("title") or row.get("description")),
        "until": shown_time(call, row.get("completed_at") or row.get("expires_at")),
        "status": row.get("status"),
        "id": row.get("id"),
    }


def _terminal(call: Call, row: Json) -> Json:
    return {
        "by": person(row.get("user")),
        "terminal": "closed" if row.get("closed_at") else "open",
        "as": row.get("username"),
        "until": shown_time(call, row.get("closed_at")),
        "id": row.get("id"),
    }


def _change(call: Call, row: Json) -> Json:
    what = f"{row.get('action')} {row.get('model')}: {row.get('description') or ''}"
    code = row.get("status_code")
    return {
        "by": row.get("username") or person(row.get("user")),
        "change": clipped(call, what.removesuffix(": ")),
        "status": f"refused ({code})" if isinstance(code, int) and code >= 400 else None,
    }


def _event(call: Call, row: Json) -> Json:
    return {"event": clipped(call, row.get("description") or row.get("record"))}


_SOURCES: dict[str, tuple[Log, Callable[[Call, Json], Json]]] = {
    "commands": (COMMANDS, command_entry),
    "transfers": (TRANSFERS, _transfer),
    "work_sessions": (WORK_SESSIONS, _work_session),
    "terminals": (TERMINALS, _terminal),
    "changes": (ACTIVITY, _change),
    "events": (EVENTS, _event),
}


@dataclass
class _Entry:
    newest: datetime
    oldest: datetime
    fields: Json
    hosts: set[str] = field(default_factory=set)
    rows: int = 1

    def shown(self, call: Call, with_hosts: bool) -> Json:
        shown: Json = {"at": None, "hosts": fold(self.hosts) if with_hosts and self.hosts else None}
        shown |= self.fields | {"at": stamp(self.oldest, zone_in_use(call))}
        if self.rows > 1:
            shown |= {"id": None, "times": self.rows}
        return {name: value for name, value in shown.items() if value is not None}


def _entries(call: Call, source: str, rows: list[Json]) -> Iterator[_Entry]:
    """What one person did to many hosts at about one time is one entry."""
    log, worded = _SOURCES[source]
    latest: dict[str, _Entry] = {}
    for row in rows:
        when, fields = began_at(row) or datetime.now(UTC), worded(call, row)
        hosts = server_names(row, log.server_field or "")
        # The whole line is compared, since two long ones can begin alike.
        likeness = repr([fields | {"at": None, "id": None}, row.get("line")])
        run = latest.get(likeness)
        if run and hosts and run.hosts.isdisjoint(hosts) and run.oldest - when <= _SAME_RUN:
            run.oldest, run.rows = min(run.oldest, when), run.rows + 1
            run.hosts.update(hosts)
        else:
            latest[likeness] = _Entry(when, when, fields, set(hosts))
            yield latest[likeness]


def _newest_that_fit(
    call: Call, entries: list[_Entry], end: datetime | None, room: int, with_hosts: bool
) -> tuple[list[Json], datetime | None]:
    """Oldest first, and the time up to which entries are left out, if any are."""
    kept: list[tuple[datetime, Json]] = []
    for entry in sorted(entries, key=lambda entry: entry.newest, reverse=True):
        if end and entry.newest < end:
            break
        fields = entry.shown(call, with_hosts)
        room -= size_of(fields) + 1
        if room < 0 and kept:
            end = entry.newest
            break
        kept.append((entry.oldest, fields))
    kept.reverse()
    return [fields for _, fields in sorted(kept, key=lambda pair: pair[0])], end


class Question(Subjects, Period, total=False):
    pass


@mcp_tool_handler(READ, mfa="command", everyday=True, fans_out=True)
async def timeline(call: Call, **question: Unpack[Question]) -> Result:
    """Who did what, oldest first: commands, transfers, work sessions, terminals, changes and agent
    events. By default the last 24 hours of the whole workspace.
    """
    scope = replace(Scope.of(question.get("user"), None, question), hosts=hosts_in(question))
    since = scope.since or (scope.until or datetime.now(UTC)) - timedelta(days=1)
    scope, since_used = replace(scope, since=since), question.get("since") or stamp(since)
    note_time(call, "since", since_used)
    most = _ROWS_OF_ONE_HOST if len(scope.hosts) == 1 else _MOST_ROWS
    outcomes = await gather_named(
        **{
            name: read_back(call, log, scope, most)
            for name, (log, _) in _SOURCES.items()
            if log.user_field or not scope.user_id
        }
    )
    found = {name: logged for name, logged in outcomes.items() if isinstance(logged, Found)}
    not_read = {name: failure["error"] for name, failure in outcomes.items() if name not in found}

    # A log that was only partly read ends the timeline there, so that no stretch has holes.
    ends = []
    for name, logged in found.items():
        if logged.stopped_at and scope.until and logged.stopped_at >= scope.until:
            not_read[name] = (
                f"The window is too far back; it was read to {stamp(logged.stopped_at)}."
            )
        elif logged.stopped_at and logged.stopped_at > since:
            ends.append(logged.stopped_at)
    end = max(ends, default=None)

    entries = [
        entry for name, logged in found.items() for entry in _entries(call, name, logged.rows)
    ]
    shown, end = _newest_that_fit(
        call, entries, end, call.budget - size_of(not_read), len(scope.hosts) != 1
    )
    can_go_on = end and since < end < (scope.until or datetime.now(UTC))
    return Result(
        {"entries": shown},
        not_read=not_read or None,
        note=end and "Older entries are left out.",
        call_again_with={"since": since_used, "until": end.isoformat()}
        if end and can_go_on
        else None,
    )
