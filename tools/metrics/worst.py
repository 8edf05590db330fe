"""The hosts with the highest readings now."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from tools.alpacon.hosts import Host, hosts_of
from tools.alpacon.readings import THRESHOLDS, severity_of
from tools.alpacon.series import readable
from utils.client.concurrency import together
from utils.client.pages import FULL_PAGE, all_rows, counted_rows, next_of
from utils.handler import Api, Json
from utils.shaping.rows import dig, rows_of
from utils.shaping.values import number

LATEST = "metrics/latest/"
CELLS = {"cpu": "cpu", "memory": "memory", "disk-usage": "disk", "disk-io": "io", "net": "net"}
_SPARE_ROWS = 7
"""Beyond those shown, for hosts that are offline or over a threshold."""


def reading(cell: object) -> str | None:
    unit = "B/s" if dig(cell, "unit") == "bytes_per_sec" else "%"
    return readable(dig(cell, "value"), unit)


def _online(rows: list[Json]) -> list[Json]:
    return [row for row in rows if row.get("is_connected") is not False]


def _values(rows: list[Json], cell: str) -> list[tuple[float, Json]]:
    return [(v, row) for row in rows if (v := number(dig(row, cell, "value"))) is not None]


def _worst(rows: list[Json], cell: str, top: int) -> Json | None:
    values = sorted(_values(_online(rows), cell), key=lambda pair: -pair[0])
    if not values:
        return None
    worst = [row for _, row in values[:top]]
    shown = [{"name": host.name, "value": reading(host.row[cell])} for host in hosts_of(worst)]
    if CELLS[cell] not in THRESHOLDS:
        return {"worst": shown}
    return {
        "over_threshold": sum(bool(severity_of(CELLS[cell], v)) for v, _ in values),
        "worst": shown,
    }


def _report(servers: int, silent: list[Json], rows: dict[str, list[Json]], top: int) -> Json:
    without_data = len(_online(silent)) - len(_values(_online(silent), "cpu"))
    worst = {cell: _worst(rows[cell], cell, top) for cell in CELLS}
    return {"servers": servers, "online_without_data": without_data or None, **worst}


def _from_all(rows: list[Json], top: int) -> Json:
    return _report(len(rows), rows, dict.fromkeys(CELLS, rows), top)


def _holds_the_worst(reply: Any, cell: str, top: int) -> bool:
    """How Alpacon sorts, missing values above all, is unconfirmed, so the page must show it."""
    values = [value for value, _ in _values(rows_of(reply), cell)]
    is_sorted = len(set(values)) > 3 and all(high >= low for high, low in pairwise(values))
    if not is_sorted or len(_values(_online(rows_of(reply)), cell)) < top:
        return False
    return CELLS[cell] not in THRESHOLDS or not severity_of(CELLS[cell], values[-1])


async def worst_of_all(api: Api, top: int) -> Json:
    """One short, sorted page for each metric. Only if those prove nothing is every row read."""
    size = top + _SPARE_ROWS
    silent, *replies = await together(
        api.get(LATEST, state="no_data", is_connected=True, page_size=size),
        *(api.get(LATEST, ordering=f"-{cell.replace('-', '_')}", page_size=size) for cell in CELLS),
    )
    pages = dict(zip(CELLS, replies, strict=True))
    if not next_of(pages["cpu"]):
        return _from_all(rows_of(pages["cpu"]), top)
    count = pages["cpu"].get("count")
    if next_of(silent) or not all(_holds_the_worst(pages[cell], cell, top) for cell in CELLS):
        return _from_all(await counted_rows(api, LATEST, count), top)
    return _report(count, rows_of(silent), {cell: rows_of(pages[cell]) for cell in CELLS}, top)


async def worst_of(api: Api, hosts: Sequence[Host], top: int) -> Json:
    chosen = {host.id for host in hosts}
    name = hosts[0].row.get("name") if len(hosts) == 1 else None
    rows = await all_rows(api, LATEST, name=name, page_size=FULL_PAGE)
    return _from_all([row for row in rows if str(row.get("id")).lower() in chosen], top)
