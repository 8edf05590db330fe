"""Where the time goes, by package: at start, in a small call, and in a large download."""

import asyncio
import contextlib
import re
import signal
import subprocess
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.compare import cpu_ms
from benchmarks.drivers import SERVED, WHERE, Driver, pinned, stdio, timed
from benchmarks.parts import Setup, Side, table
from benchmarks.sizes import file_steps, simulator
from simulator.server import Simulator
from tests.support import WEB

CALLS = 2000
PY_SPY = ("uv", "tool", "run", "-q", "py-spy")
GROUPS = {
    "the gateway": ("tools", "utils", "server", "main", "main_sse", "main_http"),
    "MCP SDK": ("mcp", "mcp_types"),
    "pydantic": ("pydantic", "pydantic_core", "pydantic_settings"),
    "HTTP client": ("httpx2", "httpcore2", "h11"),
    "HTTP server": ("uvicorn", "starlette", "sse_starlette"),
    "FastMCP": ("fastmcp",),
    "event loop": ("asyncio", "anyio", "uvloop"),
}


def shares(by_package: Counter[str]) -> str:
    grouped: Counter[str] = Counter()
    for package, weight in by_package.items():
        grouped[next((name for name, in_it in GROUPS.items() if package in in_it), "other")] += (
            weight
        )
    total = grouped.total()
    return ", ".join(
        f"{name} {n / total:.0%}" for name, n in grouped.most_common() if n > total / 50
    )


def imports(side: Side) -> tuple[float, str]:
    env = pinned({"PYTHONPROFILEIMPORTTIME": "1", "ALPACON_MCP_AP1_DEMO_TOKEN": "unused"})
    env["ALPACON_MCP_AP1_DEMO_URL"] = "http://127.0.0.1:9"
    report = subprocess.run(
        [side.program], env=env, input="", capture_output=True, text=True
    ).stderr
    spent: Counter[str] = Counter()
    for microseconds, package in re.findall(r"time:\s+(\d+) \|\s+\d+ \|\s+(\w+)", report):
        spent[package] += int(microseconds)
    return spent.total() / 1000, shares(spent)


@contextlib.asynccontextmanager
async def sampled(driver: Driver) -> AsyncIterator[Counter[str]]:
    """A sample counts for the innermost installed package on its stack."""
    record = ["record", "--format=raw", "--full-filenames", "--gil", "--rate=300", "--output=spy"]
    spy = await asyncio.create_subprocess_exec(
        *PY_SPY, *record, f"--pid={driver.process.pid}", stdout=subprocess.PIPE
    )
    assert spy.stdout
    await spy.stdout.readline()
    samples: Counter[str] = Counter()
    yield samples
    spy.send_signal(signal.SIGINT)
    await spy.communicate()
    for line in Path("spy").read_text().splitlines():
        if packages := re.findall(r"(?:site-packages/|/(?=asyncio/))(\w+)", line):
            samples[packages[-1]] += int(line.rpartition(" ")[2])


async def small_calls(driver: Driver, count: int) -> None:
    for _ in range(count):
        assert not (await driver.call("get_server", server_id=WEB, **WHERE)).flagged


async def cost_of_a_call(driver: Driver) -> list[float]:
    await small_calls(driver, 50)
    before = cpu_ms(driver.process)
    _, ms = await timed(small_calls(driver, CALLS))
    return [ms / CALLS, (cpu_ms(driver.process) - before) / CALLS]


async def main(setup: Setup) -> bool:
    gateway, peer = setup.gateway, setup.peer
    subprocess.run([*PY_SPY, "--version"], check=True, stdout=subprocess.DEVNULL)
    table(["Start", "Imports, ms", "Spent in"], [["stdio", *imports(gateway)]])

    rows = []
    for name, start in SERVED.items():
        with Simulator() as sim:
            async with start(peer, sim) as driver:
                theirs = await cost_of_a_call(driver)
            async with start(gateway, sim) as driver:
                ours = await cost_of_a_call(driver)
                async with sampled(driver) as samples:
                    await small_calls(driver, CALLS)
        rows.append([name, *(f"{ms:.2f}" for ms in ours + theirs), shares(samples)])
    table(["get_server", "ms", "CPU ms", "Peer ms", "Peer CPU ms", "Spent in"], rows)

    rows = []
    with simulator(10) as env:
        async with stdio([gateway.program], env) as driver:
            for label, tool, arguments, _ in file_steps(
                *(("1 MB", 2**20) if setup.quick else ("1 GB", 2**30))
            ):
                before = cpu_ms(driver.process)
                async with sampled(driver) as samples:
                    _, ms = await timed(driver.call(tool, **arguments))
                rows.append([label, ms, cpu_ms(driver.process) - before, shares(samples)])
    table(["Transfer", "ms", "CPU ms", "Spent in"], rows)
    return True
