"""Five jobs of an operator, each done in the fewest calls that a side's tools allow."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.drivers import WHERE, Driver, Json, local_variables, stdio, timed
from benchmarks.parts import Side, table
from simulator.seed import stable_id
from simulator.server import Simulator
from tests.support import DB

HOSTS, LATENCY_S, LEAST_SAVING = 500, 0.02, 5
CHECK = "sleep 0.3; systemctl is-active nginx"


class Transcript:
    """What a model would have read."""

    def __init__(self, driver: Driver, fleet: list[str]) -> None:
        self.driver, self.fleet, self.texts = driver, fleet, []

    async def call(self, tool: str, **arguments: Any) -> Json:
        answer = await self.driver.call(tool, **arguments, **WHERE)
        self.texts.append(answer.text)
        return answer.json


async def find(t: Transcript, peer: bool) -> str:
    if not peer:
        await t.call("list_servers", name="api-50")
    for page in range(1, 6) if peer else ():
        if "api-50" in str(await t.call("list_servers", page=page, page_size=100)):
            break
    return stable_id("api-50")


async def triage(t: Transcript, peer: bool) -> str:
    parts = ("get_server", "get_cpu_usage", "get_memory_usage", "get_disk_usage", "list_alerts")
    tools = (*parts, "list_events") if peer else ("triage_server",)
    await asyncio.gather(*(t.call(tool, server_id=DB) for tool in tools))
    if peer:
        await t.call("get_network_interfaces", server_id=DB)
        await t.call("get_network_traffic", server_id=DB, interface=stable_id("eth0.db-01"))
    return "97.0"


async def health(t: Transcript, peer: bool) -> str:
    if peer:
        orders = ("-cpu", "-memory", "-disk_usage", "-disk_io", "-net")
        await asyncio.gather(
            t.call("list_latest_metrics", is_connected=False),
            t.call("list_alerts"),
            *(t.call("list_latest_metrics", ordering=order, page_size=5) for order in orders),
        )
    else:
        await t.call("fleet_health")
    return "worker-81"


async def fleet_run(t: Transcript, peer: bool) -> str:
    if peer:  # its own fleet tool gives no outcomes
        await asyncio.gather(
            *(t.call("execute_command", server_id=s, command=CHECK) for s in t.fleet)
        )
    else:
        await t.call("execute_command_multi_server", server_ids=t.fleet, command=CHECK)
    return "failed"


async def read_log(t: Transcript, peer: bool) -> str:
    if peer:  # the simulated shell has no grep, so it is granted what grep would print
        await t.call("execute_command", server_id=DB, command="sleep 0.02; cat /tmp/matches")
    else:
        await t.call("read_remote_file", server_id=DB, path="/var/log/app.log", grep="ERROR")
    return "No space left"


JOBS: dict[str, Callable[[Transcript, bool], Awaitable[str]]] = {
    "Find one server in 500": find,
    "Triage one host": triage,
    "Check the whole fleet's health": health,
    "Run a check on 50 hosts": fleet_run,
    "Find the errors in a log": read_log,
}


async def main(gateway: Side, peer: Side) -> bool:
    rows: dict[str, list[Any]] = {job: [] for job in JOBS}
    for side in (gateway, peer):
        with Simulator(hosts=HOSTS) as sim:
            sim.latency_s = LATENCY_S
            line = b"1701:app[812]: ERROR write failed: No space left on device\n"
            sim.world.host(DB).files["/tmp/matches"] = line * 3
            async with stdio([side.program], local_variables(sim)) as driver:
                await driver.call("get_server", server_id=DB, **WHERE)
                for name, job in JOBS.items():
                    transcript = Transcript(driver, list(sim.world.hosts)[:50])
                    proof, ms = await timed(job(transcript, side is peer))
                    read = "".join(transcript.texts)
                    assert proof in read, f"{side.name} did not do the job: {name}"
                    rows[name] += [len(transcript.texts), len(read), ms]
    total = [sum(column) for column in zip(*rows.values(), strict=True)]
    header = ["Job", "Calls", "Characters", "ms", "Peer calls", "Peer characters", "Peer ms"]
    table(header, [[name, *row] for name, row in (rows | {"All five": total}).items()])
    print(f"The gateway sends {total[4] / total[1]:.1f} times fewer characters.\n")
    return bool(total[4] >= LEAST_SAVING * total[1])
