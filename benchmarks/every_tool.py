"""Every tool against the simulator, through each interface, beside the peer where it has one."""

import contextlib
import json
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import drivers
from benchmarks.drivers import WHERE, Driver, Json, timed
from benchmarks.parts import Setup, Side, table
from simulator.seed import populate
from simulator.server import Simulator
from tests.scenes import arguments_for, set_the_stage
from tests.support import ROOT, Gateway
from tools.catalog import CATALOG
from utils.handler.declaration import ToolSpec

ROUNDS = 7
PEERS_TOOLS = {
    t["name"] for t in json.loads((ROOT / "tests/contract/tools.json").read_text())["tools"]
}

Figures = dict[str, float]  # milliseconds, by tool


class Stagehand(Gateway):
    """Makes what a tool needs, through a gateway that is running."""

    def __init__(self, driver: Driver, sim: Simulator) -> None:
        self._driver, self._sim = driver, sim

    async def call(self, tool: str, /, **arguments: Any) -> Json:
        if drivers.takes(tool, "work_session_id"):
            arguments["work_session_id"] = drivers.work_session(self._sim)
        return (await self._driver.call(tool, **arguments)).json


async def fresh_arguments(sim: Simulator, stage: Gateway, spec: ToolSpec) -> dict[str, Any]:
    world = sim.world
    for store in (world.tables, world.hosts, world.commands):
        store.clear()
    signed_in = world.me
    populate(world, hosts=15, rows=15)
    signed_in.update(world.me)  # the tokens that were issued now belong to the new user
    world.me = signed_in
    Path("saved").unlink(missing_ok=True)
    arguments = arguments_for(sim, spec, await set_the_stage(sim, stage, spec.name))
    if "work_session_id" in spec.parameters:
        arguments["work_session_id"] = drivers.work_session(sim)
    if "local_file_path" in arguments:  # the peer takes absolute paths only
        arguments["local_file_path"] = str(Path(arguments["local_file_path"]).absolute())
    if "local_file_paths" in arguments:
        arguments["local_file_paths"] = [str(Path("local.txt").absolute())]
    return arguments | (WHERE if "workspace" in spec.parameters else {})


async def measure(
    players: dict[Side, tuple[Simulator, Driver, Driver]], spec: ToolSpec, rounds: int
) -> dict[Side, float]:
    """The sides take turns, since a machine's speed drifts. One that errs is left out."""
    samples: dict[Side, list[float]] = {side: [] for side in players}
    for _ in range(rounds):
        for side in list(samples):
            sim, stage, driver = players[side]
            # A run belongs to the user who began it.
            stagehand = Stagehand(driver if "run_id" in spec.parameters else stage, sim)
            arguments = await fresh_arguments(sim, stagehand, spec)
            answer, ms = await timed(driver.call(spec.name, **arguments))
            samples[side].append(ms)
            if answer.is_error:
                if side.name == "gateway":
                    print(f"{spec.name} failed: {answer.text[:300]}\n")
                del samples[side]
    return {side: statistics.median(times) for side, times in samples.items()}


async def measure_all(
    start: Callable[[Side, Simulator], Any], sides: list[Side], specs: list[ToolSpec], rounds: int
) -> dict[Side, Figures]:
    """The first side is the gateway, which alone has every tool."""
    results: dict[Side, Figures] = {side: {} for side in sides}
    async with contextlib.AsyncExitStack() as stack:
        players = {}
        for side in sides:
            sim = stack.enter_context(Simulator())
            sim.world.variants.transfer_s = 0  # the peer does not wait for a host
            driver = await stack.enter_async_context(start(side, sim))
            stage = await stack.enter_async_context(drivers.SERVED["stdio"](sides[0], sim))
            players[side] = sim, stage, driver
        for spec in specs:
            having = players if spec.name in PEERS_TOOLS else {sides[0]: players[sides[0]]}
            for side, ms in (await measure(having, spec, rounds)).items():
                results[side][spec.name] = ms
    return results


async def main(setup: Setup) -> bool:
    gateway, peer = setup.gateway, setup.peer
    interfaces = drivers.SERVED | {
        "shell": lambda side, sim: contextlib.nullcontext(drivers.FromShell(side, sim))
    }
    rows, slower, complete = [], [], True
    for name in filter(setup.wants, interfaces):
        specs = [*CATALOG.everything(remote=name == "remote HTTP").reachable.values()]
        sides, rounds = ([gateway], 1) if name == "shell" else ([gateway, peer], ROUNDS)
        results = await measure_all(interfaces[name], sides, specs, 1 if setup.quick else rounds)
        ours, theirs = results[gateway], results.get(peer, {})
        complete &= len(ours) == len(specs)
        ratios = {tool: theirs[tool] / ours[tool] for tool in theirs if tool in ours}
        medians = [statistics.median(f.values()) if f else None for f in (ours, theirs, ratios)]
        behind = [[name, tool, ours[tool], theirs[tool]] for tool in ratios if ratios[tool] < 1]
        rows.append([name, len(ours), len(ratios), *medians, len(behind)])
        slower += behind
    times = ["Gateway ms", "Peer ms"]
    table(["Interface", "Tools", "Compared", *times, "Median ratio", "Slower than the peer"], rows)
    table(["Interface", "Slower than the peer", *times], slower)
    return complete
