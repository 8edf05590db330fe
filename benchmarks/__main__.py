"""Run benchmarks, each of which prints a Markdown table. Exits 1 on a shortfall.

The gateway and the peer are installed side by side, unless their programs are given.
"""

import asyncio
import contextlib
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.parts import Setup, Side
from tests.support import ROOT

PEER = "alpacon-mcp==1.20.0"
WITH_PEER = ("compare", "jobs", "every_tool", "sizes", "profiles")
PARTS = (*WITH_PEER, "scale", "network", "faults", "failover", "conformance", "clients")
PROGRAM = click.Path(exists=True, dir_okay=False, path_type=Path)


def install(folder: Path, python: str, *requirement: str | Path) -> Path:
    subprocess.run(["uv", "venv", "-q", "--python", python, folder], check=True)
    into = ["--compile-bytecode", "--python", folder]
    subprocess.run(["uv", "pip", "install", "-q", *into, *requirement], check=True)
    return folder / "bin"


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--python", default="3.12", help="The interpreter for both. The peer needs 3.12.")
@click.option("--gateway", type=PROGRAM, help="An alpacon-gateway, with its two servers beside it.")
@click.option("--peer", type=PROGRAM, help="An alpacon-mcp, likewise.")
@click.option("--node-packages", type=Path, help="A folder in which to keep what npm installs.")
@click.option(
    "--only", default="", help="One interface, journal, job or client of a part, by name."
)
@click.option("--quick", is_flag=True, help="Small inputs, to see that a part works.")
def main(
    parts: tuple[str, ...],
    python: str,
    gateway: Path | None,
    peer: Path | None,
    node_packages: Path | None,
    only: str,
    quick: bool,
) -> None:
    parts, fell_short = parts or PARTS, []
    with tempfile.TemporaryDirectory() as scratch:
        if not gateway:
            ours = ["--reinstall-package", "alpacon-gateway", "-c", ROOT / "constraints.txt"]
            programs = install(Path(scratch, "gateway"), python, *ours, f"{ROOT}[postgres]")
            gateway = programs / "alpacon-gateway"
        if not peer and set(parts) & set(WITH_PEER):
            peer = install(Path(scratch, "peer"), python, PEER) / "alpacon-mcp"
        setup = Setup(
            Side("gateway", str(gateway.absolute())),
            Side("peer", str(peer.absolute()) if peer else ""),
            quick,
            node_packages.absolute() if node_packages else None,
            only,
        )
        for part in parts:
            print(f"## {part}\n", flush=True)
            Path(scratch, part, "home").mkdir(parents=True)
            with contextlib.chdir(Path(scratch, part)):
                if not asyncio.run(importlib.import_module(f"benchmarks.{part}").main(setup)):
                    fell_short.append(part)
    sys.exit(f"Fell short: {', '.join(fell_short)}" if fell_short else 0)


main()
