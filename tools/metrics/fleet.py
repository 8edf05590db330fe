"""Metrics across the workspace."""

from collections import Counter
from typing import Annotated, Literal, Unpack

from annotated_types import Ge, Le

from tools.alpacon.params import ServerFilters
from tools.alpacon.series import readable
from tools.metrics.triage import ALERT_FIELDS, THRESHOLDS, brief, severity_of, severity_rank
from utils.client.concurrency import gather_named
from utils.client.pages import FULL_PAGE, all_rows
from utils.errors import InvalidArgument
from utils.handler import READ, Api, Call, Json, mcp_tool_handler
from utils.shaping.rows import dig, pick, rows_of
from utils.shaping.values import number

TOP_SERIES = {"cpu": "cpu", "memory": "memory", "disk_io": "disk-io", "traffic": "traffic"}
CELLS = {"cpu": "cpu", "memory": "memory", "disk-usage": "disk", "disk-io": "io", "net": "net"}
_NAMED_OFFLINE = 50

Ordering = Literal[
    "name", "starred", "sampled_at", "cpu", "memory", "disk_usage", "disk-usage", "disk_io",
    "disk-io", "net", "-name", "-starred", "-sampled_at", "-cpu", "-memory", "-disk_usage",
    "-disk-usage", "-disk_io", "-disk-io", "-net",
]  # fmt: skip


def _reading(cell: object) -> str | None:
    unit = "B/s" if dig(cell, "unit") == "bytes_per_sec" else "%"
    return readable(dig(cell, "value"), unit)


@mcp_tool_handler(READ, uri="metrics/{region}/{workspace}/top", keywords="busiest highest ranking")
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
    keywords="current all servers compare stale",
)
async def list_latest_metrics(
    api: Api,
    state: Literal["stale", "no_data"] | None = None,
    ordering: Ordering | None = None,
    **filters: Unpack[ServerFilters],
) -> object:
    """The newest CPU, memory, disk and network reading of each server. Sort with, say, -cpu."""
    reply = await api.get("metrics/latest/", state=state, ordering=ordering, **filters)
    for row in rows_of(reply):
        row["now"] = {cell: _reading(row.get(cell)) for cell in CELLS}
        row["sampled_at"] = dig(row, "cpu", "sampled_at")
    return reply


@mcp_tool_handler(
    READ, everyday=True, keywords="overview status everything offline down worst problems morning"
)
async def fleet_health(
    call: Call, top: Annotated[int, Ge(1), Le(20), "Hosts to show per metric"] = 5
) -> Json:
    """The whole workspace at a glance: offline hosts, the worst hosts per metric, open alerts."""
    api = call.api

    async def offline() -> Json:
        rows = await all_rows(api, "servers/servers/", is_connected=False, page_size=FULL_PAGE)
        down = [pick(row, ("id", "name")) for row in rows if row.get("is_connected") is False]
        more = "list_servers(is_connected=false) has them all." * (len(down) > _NAMED_OFFLINE)
        return {"count": len(down), "hosts": down[:_NAMED_OFFLINE], "more": more or None}

    async def metrics() -> Json:
        rows = await all_rows(api, "metrics/latest/", page_size=FULL_PAGE)
        online = [row for row in rows if row.get("is_connected") is not False]
        silent = sum(number(dig(row, "cpu", "value")) is None for row in online)
        worst = {cell: _worst(online, cell, top) for cell in CELLS}
        return {"servers": len(rows), "online_without_data": silent or None, **worst}

    async def alerts() -> Json:
        rows = await all_rows(api, "alerts/", page_size=FULL_PAGE)
        rows.sort(key=lambda row: severity_rank(row.get("severity")))
        fields = (*ALERT_FIELDS, "server.id", "server.name")
        return {
            "open": len(rows),
            "by_severity": Counter(str(row.get("severity")) for row in rows),
            "worst": [brief(row, fields, call) for row in rows[: 2 * top]],
        }

    return await gather_named(offline=offline(), metrics=metrics(), alerts=alerts())


def _worst(rows: list[Json], cell: str, top: int) -> Json:
    values = [(v, row) for row in rows if (v := number(dig(row, cell, "value"))) is not None]
    values.sort(key=lambda pair: -pair[0])
    judged = CELLS[cell] in THRESHOLDS
    return {
        "over_threshold": sum(bool(severity_of(CELLS[cell], v)) for v, _ in values)
        if judged
        else None,
        "worst": [
            pick(row, ("id", "name")) | {"value": _reading(row[cell])} for _, row in values[:top]
        ],
    }
