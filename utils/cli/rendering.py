"""Tables and records for a person. Values are printed as text: no markup, escapes or raw JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from utils.shaping.values import Json
from utils.shaping.visible import visible

_PIPE_WIDTH = 100_000  # a pipe has no width, and a wrapped line cannot be searched
_GAP = 3
_NARROWEST_WRAPPED = 16


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = _PIPE_WIDTH
    return made


def words(value: Any) -> str:
    """Any JSON value on one line, unless a text in it has several."""
    if isinstance(value, dict):
        if "name" in value and value.keys() <= {"id", "name", "is_connected"}:  # a reference
            return words(value["name"])
        return ", ".join(f"{words(key)}: {words(item)}" for key, item in flattened(value))
    if isinstance(value, list):
        items = [words(item) for item in value]
        return ("; " if any(", " in item for item in items) else ", ").join(items)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else visible(str(value))


def flattened(data: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def is_table(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


def print_rows(rows: Sequence[Json]) -> None:
    """A table, or one record after another where the terminal is too narrow for it."""
    screen = console()
    if not rows:
        console(stderr=True).print("(none)")
        return
    names = dict.fromkeys(key for row in rows for key in row)
    columns = {words(name): [words(row.get(name)).rstrip() for row in rows] for name in names}
    widths = {name: _least_width(name, cells) for name, cells in columns.items()}
    if sum(widths.values()) + _GAP * (len(widths) - 1) > screen.width:
        for row in rows:
            print_record(row)
            screen.print()
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, cells in columns.items():
        fits = max(map(cell_len, cells)) <= widths[name]
        table.add_column(Text(name), overflow="fold", no_wrap=fits)
    for line in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, line))
    _print_unpadded(screen, table)


def _least_width(name: str, cells: Sequence[str]) -> int:
    """Prose may wrap, but no id, name or time is broken."""
    longest_word = max(cell_len(word) for cell in (name, *cells) for word in ("", *cell.split()))
    return max(longest_word, min(max(map(cell_len, cells)), _NARROWEST_WRAPPED))


def _print_unpadded(screen: Console, table: Table) -> None:
    with screen.capture() as captured:
        screen.print(table)
    screen.file.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    screen.file.flush()


def print_record(data: Json) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    tables = {key: value for key, value in flattened(data) if value and is_table(value)}
    for key, value in flattened(data):
        if key not in tables:
            grid.add_row(Text(words(key)), Text(words(value)))
    if grid.row_count:
        _print_unpadded(console(), grid)
    for key, rows in tables.items():
        console().print(f"\n{words(key)}", style="bold")
        print_rows(rows)
