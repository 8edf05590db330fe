"""Install the gateway and the peer side by side, and run the benchmarks. Exits 1 on a shortfall."""

import asyncio
import contextlib
import importlib
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.drivers import Side
from tests.support import ROOT

PEER = "alpacon-mcp==1.20.0"
WITH_PEER = ("compare", "jobs", "every_tool", "scale", "profiles")
PARTS = (*WITH_PEER, "faults", "failover", "conformance")


def install(folder: Path, python: str, *requirement: str | Path) -> Path:
    subprocess.run(["uv", "venv", "-q", "--python", python, folder], check=True)
    into = ["--compile-bytecode", "--python", folder]
    subprocess.run(["uv", "pip", "install", "-q", *into, *requirement], check=True)
    return folder / "bin"


def compare(gateway: Side, peer: Side) -> bool:
    command = [sys.executable, "-m", "benchmarks.compare", "--rounds", "15"]
    for side in (gateway, peer):
        command += [f"--{side.name}", side.program, f"--{side.name}-http", f"{side.program}-http"]
    return subprocess.run(command, cwd=ROOT).returncode == 0


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--python", default="3.12", help="The interpreter for both. The peer needs 3.12.")
def main(parts: tuple[str, ...], python: str) -> None:
    parts, short = parts or PARTS, []
    with tempfile.TemporaryDirectory() as scratch:
        ours = ["--reinstall-package", "alpacon-gateway", "-c", ROOT / "constraints.txt", ROOT]
        gateway = Side(
            "gateway", f"{install(Path(scratch, 'gateway'), python, *ours)}/alpacon-gateway"
        )
        peer = Side("peer", f"{scratch}/peer/bin/alpacon-mcp")
        if set(parts) & set(WITH_PEER):
            install(Path(scratch, "peer"), python, PEER)
        for part in parts:
            print(f"## {part}\n", flush=True)
            Path(scratch, part, "home").mkdir(parents=True)
            with contextlib.chdir(Path(scratch, part)):
                if part == "compare":
                    passed = compare(gateway, peer)
                else:
                    passed = asyncio.run(
                        importlib.import_module(f"benchmarks.{part}").main(gateway, peer)
                    )
            short += [part] * (not passed)
    sys.exit(f"Fell short: {', '.join(short)}" if short else 0)


main()
