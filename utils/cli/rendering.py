"""Results for a person at a terminal. Values are printed as text, never as markup."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from utils.shaping.fit import dumps
from utils.shaping.values import Json

_LONG_TEXTS = ("result", "content", "diff", "summary")
COLOURS = {"success": "green", "failed": "red", "error": "red"}


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 400  # a pipe has no width, and a wrapped id cannot be copied
    return made


def _cell(value: Any) -> str:
    if isinstance(value, dict) and len(value) == 1:
        return _cell(*value.values())
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ", ".join(map(_cell, value))
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def print_rows(rows: Sequence[Json]) -> None:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in columns:
        is_id = name == "id" or name.endswith("_id")
        table.add_column(Text(name), overflow="fold", no_wrap=is_id or name == "name")
    for row in rows:
        table.add_row(*(Text(_cell(row.get(name))) for name in columns))
    console().print(table if rows else "(none)")


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def _flattened(data: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def print_result(envelope: Json) -> None:
    """Data goes to stdout; what is said about it, to stderr."""
    data, about = envelope.get("data"), {k: v for k, v in envelope.items() if k != "data"}
    if isinstance(data, dict) and any(isinstance(data.get(key), str) for key in _LONG_TEXTS):
        for key in _LONG_TEXTS:
            print(data.get(key, ""), end="", flush=True)
        about |= {key: value for key, value in data.items() if key not in (*_LONG_TEXTS, "status")}
    elif isinstance(data, dict) and _is_table(data.get("results")):
        print_rows(data["results"])
        about["count"] = data.get("count")
    elif _is_table(data):
        print_rows(data or [])
    elif isinstance(data, dict):
        _print_record(data)
    elif data is not None:
        console().print(_cell(data))
    status = about.pop("status")
    remarks = console(stderr=True)
    remarks.print(status, style=COLOURS.get(status, "yellow"))
    for key, value in _flattened(about):
        remarks.print(f"  {key}: {_cell(value)}", style="dim", soft_wrap=True)


def _print_record(data: Json) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    tables = {key: value for key, value in _flattened(data) if value and _is_table(value)}
    for key, value in _flattened(data):
        if key not in tables:
            grid.add_row(Text(key), Text(_cell(value)))
    if grid.row_count:
        console().print(grid)
    for key, rows in tables.items():
        console().print(f"\n{key}", style="bold")
        print_rows(rows)
