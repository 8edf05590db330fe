"""Everyday jobs at a round trip of 80 ms: time lost, round trips and requests, beside the floor.

Time lost is a call's time less the time that the host works, and round trips are that over 80 ms,
so they include the gateway's own work. A floor is the longest chain of requests that must each wait
for the one before. A cold connection adds a handshake to it.
"""

import asyncio
import contextlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.drivers import Driver, Json, local_variables, pinned, stdio, timed
from benchmarks.parts import Setup, table
from benchmarks.slow_link import HANDSHAKE_TRIPS, far_simulator
from simulator.policy import never
from simulator.server import Simulator
from tests.support import DB, WEB

ROUND_TRIP_MS, PAUSE_S = 80, 60
MOST_LOST_MS, MOST_REQUESTS, MOST_FLEET_REQUESTS = 240, 5, 200
FLEET, CONF, LOG = "execute_command_multi_server", "/etc/app/app.conf", "/var/log/app.log"


@dataclass(frozen=True)
class Job:
    label: str
    tool: str
    arguments: Callable[[int], Json]
    """By the number of the attempt, so that no write repeats another."""
    floor: int
    work_ms: float = 0
    output_in: str = "both"


def _always(**arguments: object) -> Callable[[int], Json]:
    return lambda attempt: arguments


def _command(**where: str) -> Callable[[int], Json]:
    return lambda attempt: where | {"command": f"sleep 0.3; echo {attempt}"}


def _new_file(attempt: int) -> Json:
    return {"server_id": WEB, "path": f"/srv/new-{attempt}", "content": "text\n"}


def _edit(attempt: int) -> Json:
    change = {"old": f"workers = {4 + attempt}", "new": f"workers = {5 + attempt}"}
    return {"hosts": "cache-01", "path": CONF} | change


JOBS = (
    Job("Find a server", "list_servers", _always(name="db-02"), 1),
    Job("Read a server", "get_server", _always(server_id=DB), 1),
    # Traffic is asked for by an interface's id, which takes a request to learn.
    Job("Triage a host", "triage_server", _always(server_id=DB), 2),
    Job("The health of 60 hosts", "fleet_health", _always(), 1),
    # Submit, then read the record. A name takes a look-up first.
    Job("A command, by id", "execute_command", _command(server_id=WEB), 2, 300),
    Job("A command, by name", "execute_command", _command(host="web-02"), 3, 300),
    Job("Output only in chunks", "execute_command", _command(server_id=DB), 2, 300, "chunks"),
    Job("A command on 12 hosts", FLEET, _command(hosts="api-*"), 3, 300),
    # Ask for it, then fetch it from storage.
    Job("Read a file", "read_remote_file", _always(server_id=WEB, path=CONF), 2),
    # Ask, store, trigger, and read the status.
    Job("Create a file", "write_remote_file", _new_file, 4),
    # Look the host up, read the file, and run the command that swaps it.
    Job("Edit a file", "edit_remote_file", _edit, 5),
    Job("Search 12 logs", "search_remote_files", _always(hosts="db-*", path=LOG, grep="ERROR"), 3),
    Job("List 12 folders", "list_remote_files", _always(hosts="db-*", path="/var/log"), 3),
    Job("Compare 12 files", "compare_remote_file", _always(hosts="db-*", path=CONF), 3),
    Job("A package on 12 hosts", "fleet_inventory", _always(hosts="db-*", package="openssl"), 2),
    Job("A host's timeline", "timeline", _always(host="db-01", since="24h"), 2),
    Job("Access to a host", "access_report", _always(host="db-01"), 2),
)


async def cost(sim: Simulator, driver: Driver, tool: str, arguments: Json) -> tuple[float, int]:
    """Milliseconds and requests. Those that follow the answer count too."""
    before = len(sim.requests)
    answer, ms = await timed(driver.call(tool, **arguments))
    assert answer.json["status"] == "success", f"{tool}: {answer.text[:500]}"
    await asyncio.sleep(0.3)
    return ms, len(sim.requests) - before


async def everyday_jobs(setup: Setup) -> bool:
    jobs = [job for job in JOBS if setup.wants(job.label)]
    figures: dict[Job, list[tuple[float, int]]] = {job: [] for job in jobs}
    drivers, idle_since = {}, {}
    async with far_simulator(ROUND_TRIP_MS / 1000, 60) as sim, contextlib.AsyncExitStack() as stack:
        sim.world.variants.transfer_s, sim.world.policy.holds = 0, never

        async def attempt(job: Job) -> None:
            sim.world.variants.output_in = job.output_in
            ms, requests = await cost(sim, drivers[job], job.tool, job.arguments(len(figures[job])))
            figures[job].append((ms - job.work_ms, requests))
            idle_since[job] = time.monotonic()

        for job in jobs:  # each has a gateway of its own, so that each meets a cold one
            started = stdio([setup.gateway.program], local_variables(sim))
            drivers[job] = await stack.enter_async_context(started)
            await drivers[job].ask("tools/list", {})  # as a client does before its first call
        await asyncio.sleep(1)  # no model is quicker
        for job in jobs:
            await attempt(job)
            await attempt(job)
        for job in jobs:
            await asyncio.sleep(0 if setup.quick else idle_since[job] + PAUSE_S - time.monotonic())
            await attempt(job)

    rows, passed = [], True
    for job, (cold, warm, paused) in figures.items():
        rows.append([job.label, job.floor])
        for (lost_ms, requests), handshake in ((warm, 0), (cold, HANDSHAKE_TRIPS), (paused, 0)):
            trips = lost_ms / ROUND_TRIP_MS
            is_near = round(trips) <= job.floor + handshake + 1
            rows[-1] += [lost_ms, f"{trips:.1f}{'' if is_near else ' (over)'}", requests]
            passed &= is_near
    states = ("Warm", f"Cold (floor + {HANDSHAKE_TRIPS})", "After a minute")
    columns = [name for state in states for name in (f"{state}: ms lost", "Trips", "Requests")]
    table(["Job", "Floor, in round trips", *columns], rows)
    return passed


async def commands_by_length(setup: Setup, has_push: bool) -> list[float]:
    """The mean and the most time lost, and the mean of requests."""
    lost, requests = [], []
    async with far_simulator(ROUND_TRIP_MS / 1000, 12) as sim:
        sim.world.variants.push_refused_with = None if has_push else 403
        async with stdio([setup.gateway.program], local_variables(sim)) as driver:
            await cost(sim, driver, "execute_command", {"server_id": WEB, "command": "sleep 1"})
            for seconds in (0.3, 1.1) if setup.quick else (0.3, 1.1, 2.3, 4.7, 9.4):
                arguments = {"server_id": WEB, "command": f"sleep {seconds}; echo done"}
                ms, count = await cost(sim, driver, "execute_command", arguments)
                lost.append(ms - seconds * 1000)
                requests.append(float(count))
    return [statistics.mean(lost), max(lost), statistics.mean(requests)]


async def service_token_run(setup: Setup) -> tuple[float, int]:
    async with far_simulator(ROUND_TRIP_MS / 1000, 125) as sim:
        sim.world.variants.push_refused_with = 403
        online = [host.name for host in sim.world.hosts.values() if host.is_connected]
        env = pinned(sim.variables(sim.world.issue_token("service")))
        async with stdio([setup.gateway.program], env) as driver:
            arguments = {"hosts": ",".join(online[:100]), "command": "sleep 20; echo done"}
            ms, requests = await cost(sim, driver, FLEET, arguments)
    return ms - 20_000, requests


async def main(setup: Setup) -> bool:
    are_near_floors = await everyday_jobs(setup)
    pushed, polled, (fleet_ms, fleet_requests) = await asyncio.gather(
        commands_by_length(setup, has_push=True),
        commands_by_length(setup, has_push=False),
        service_token_run(setup),
    )
    goal = f"{MOST_LOST_MS} ms, {MOST_REQUESTS} requests"
    fleet = "20 s on 100 hosts, with a service token and no push"
    rows = [
        ["0.3 to 9.4 s on one host", *pushed, "160 ms, 2 requests", goal],
        ["The same, with no push channel", *polled, "160 ms, 2 requests", None],
        [fleet, fleet_ms, None, fleet_requests, "103 requests", f"{MOST_FLEET_REQUESTS} requests"],
    ]
    table(["Command", "Mean ms lost", "Most ms lost", "Requests", "Floor", "Target"], rows)
    is_quick = pushed[1] <= MOST_LOST_MS and pushed[2] <= MOST_REQUESTS
    return are_near_floors and is_quick and fleet_requests <= MOST_FLEET_REQUESTS
