"""What every part of the benchmarks is given, and how it reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Side:
    """An installed server: the gateway or the peer."""

    name: str
    program: str


@dataclass(frozen=True)
class Setup:
    gateway: Side
    peer: Side
    quick: bool = False
    """Small inputs and few rounds: it shows that a part works, and gives no figure to quote."""
    node_packages: Path | None = None
    only: str = ""

    def wants(self, name: str) -> bool:
        return self.only.lower() in name.lower()


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Markdown, ready for the docs."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.{0 if value >= 100 else 1}f}"
        return f"{value:,}" if isinstance(value, int) else "-" if value is None else str(value)

    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
    print()
