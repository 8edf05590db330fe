"""Metrics across the workspace."""

from collections import Counter
from collections.abc import Awaitable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Unpack

from annotated_types import Ge, Le

from tools.alpacon.history import ids_in, server_names
from tools.alpacon.host_names import fold
from tools.alpacon.hosts import Host, folded, listed_hosts
from tools.alpacon.params import Hosts
from tools.alpacon.readings import KEPT_HOURS, SHORTENED
from tools.alpacon.server_filters import ServerFilters, filtered_servers
from tools.alpacon.times import PastTime
from tools.metrics.movements import METRICS
from tools.metrics.triage import ALERT_FIELDS, brief, severity_rank
from tools.metrics.what_changed import refuse_if_costly, what_changed
from tools.metrics.worst import CELLS, LATEST, reading, worst_of, worst_of_all
from utils.client.concurrency import gather_named
from utils.client.pages import FULL_PAGE, all_rows
from utils.errors import InvalidArgument
from utils.handler import READ, Api, Call, Json, mcp_tool_handler
from utils.shaping.rows import dig, rows_of
from utils.shaping.values import parse_time

TOP_SERIES = {"cpu": "cpu", "memory": "memory", "disk_io": "disk-io", "traffic": "traffic"}

Ordering = Literal[
    "name", "starred", "sampled_at", "cpu", "memory", "disk_usage", "disk-usage", "disk_io",
    "disk-io", "net", "-name", "-starred", "-sampled_at", "-cpu", "-memory", "-disk_usage",
    "-disk-usage", "-disk_io", "-disk-io", "-net",
]  # fmt: skip


@mcp_tool_handler(READ, uri="metrics/{region}/{workspace}/top")
async def get_top_servers(
    api: Api,
    metric_types: Annotated[str, "Comma list of cpu, memory, disk_io, traffic; default all"] = "",
) -> object:
    """The five busiest servers of the last 24 hours, by metric."""
    wanted = [name for name in "".join(metric_types.split()).split(",") if name] or [*TOP_SERIES]
    if not set(wanted) <= TOP_SERIES.keys():
        raise InvalidArgument("metric_types", f"must be a comma list of {', '.join(TOP_SERIES)}")
    paths = {name: f"metrics/realtime/{TOP_SERIES[name]}/top/" for name in wanted}
    tops = await gather_named(**{name: api.get(path) for name, path in paths.items()})
    return tops if len(tops) > 1 else tops[wanted[0]]


@mcp_tool_handler(
    READ,
    rows="id name is_connected now sampled_at",
    uri=[
        "metrics/{region}/{workspace}/latest",
        "metrics/{region}/{workspace}/latest/stale?state=stale",
    ],
)
async def list_latest_metrics(
    api: Api,
    state: Literal["stale", "no_data"] | None = None,
    ordering: Ordering | None = None,
    **filters: Unpack[ServerFilters],
) -> object:
    """The newest CPU, memory, disk and network reading of each server. Sort with, say, -cpu."""
    reply = await filtered_servers(api, LATEST, filters, state=state, ordering=ordering)
    for row in rows_of(reply):
        row["now"] = {cell: reading(row.get(cell)) for cell in CELLS}
        row["sampled_at"] = dig(row, "cpu", "sampled_at")
    return reply


async def _offline(api: Api, hosts: list[Host] | None) -> Json:
    down = [
        host for host in hosts or await listed_hosts(api, is_connected=False) if host.is_offline
    ]
    return {"count": len(down), "hosts": folded(down) or None}


async def _open_alerts(call: Call, hosts: list[Host] | None, most: int) -> Json:
    only = hosts[0].id if hosts and len(hosts) == 1 else None
    rows = await all_rows(call.api, "alerts/", server=only, page_size=FULL_PAGE)
    if hosts:
        chosen = {host.id for host in hosts}
        rows = [row for row in rows if not chosen.isdisjoint(ids_in(row, "server"))]
    rows.sort(key=lambda row: severity_rank(row.get("severity")))
    return {
        "open": len(rows),
        "by_severity": Counter(str(row.get("severity")) for row in rows),
        "worst": [
            brief(row, ALERT_FIELDS, call) | {"host": fold(server_names(row, "server")) or None}
            for row in rows[:most]
        ],
    }


@mcp_tool_handler(READ, everyday=True, fans_out=True)
async def fleet_health(
    call: Call,
    hosts: Hosts | None = None,
    since: PastTime | None = None,
    metric: Annotated[Literal["cpu", "memory", "disk_io"], "Compare only this"] | None = None,
    top: Annotated[int, Ge(1), Le(20), "Hosts to show per list"] = 5,
) -> Json:
    """The fleet at a glance: offline hosts, the worst per metric, open alerts. With since, also
    what changed: hosts that left their own earlier level, when, and the commands run near then.
    """
    api, reads = call.api, dict[str, Awaitable[Json]]()
    if began := parse_time(since):
        if began > datetime.now(UTC):
            raise InvalidArgument("since", f"({since}) is in the future")
        if datetime.now(UTC) - began > timedelta(hours=KEPT_HOURS - 1):
            call.notes["note"] = f"{SHORTENED} Its first hour stands for the earlier level."
        metrics = [METRICS[metric]] if metric else [*METRICS.values()]
        compared = hosts or await listed_hosts(api)
        await refuse_if_costly(call, compared, metrics, began)
        reads["changes"] = what_changed(call, compared, metrics, began, top)
    elif metric:
        raise InvalidArgument("metric", "needs since")
    return await gather_named(
        **reads,
        offline=_offline(api, hosts),
        metrics=worst_of(api, hosts, top) if hosts else worst_of_all(api, top),
        alerts=_open_alerts(call, hosts, top),
    )
