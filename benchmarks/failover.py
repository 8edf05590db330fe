"""Two replicas on PostgreSQL behind nginx, through other users' worst minutes and a kill."""

import contextlib
import itertools
import json
import multiprocessing
import secrets
import socket
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx2

from benchmarks import bystander
from benchmarks.drivers import listening, peak_mb_of, pinned
from benchmarks.parts import Setup
from simulator.server import Simulator
from simulator.tenant import CLIENT_ID, NAMESPACE, REGION, WORKSPACE
from tests.postgres import Postgres
from tests.remote.cluster import User
from tests.remote.nginx import nginx
from tests.support import WEB, eventually, free_port, is_listening

WORKERS, LARGE_READS, ON_SILENT, CALLS_ON_SILENT = 4, 12, 9, 32
LOG, LOG_MIB, POD_MIB = "/var/log/large.log", 60, 2048
Step = Callable[[], str]


@dataclass
class Worker:
    """An ordinary user, who refreshes, reads and runs commands."""

    user: User
    command: dict[str, str]
    confirmed: list[str] = field(default_factory=list)
    run_ids: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._steps = itertools.cycle((self.refresh, self.read, self.write))

    def step(self) -> str:
        time.sleep(0.3)
        return next(self._steps)()

    def refresh(self) -> str:
        return {200: "refreshed", 400: "signed out", 503: "told to refresh later"}.get(
            self.user.refresh().status_code, "failed"
        )

    def read(self) -> str:
        return "read" if self.user.call("list_servers", workspace=WORKSPACE)["data"] else "failed"

    def write(self) -> str:
        line = f"sleep 0.2; echo {secrets.token_hex(6)}"
        arguments = self.command | {"server_ids": [WEB], "command": line}
        result = self.user.call("execute_command_multi_server", **arguments)
        self.run_ids.add(result["run_id"])
        if result["status"] != "success":
            return "failed"
        self.confirmed.append(line)
        return "ran"

    def runs_seen_of(self, others: list["Worker"]) -> int:
        listed = json.dumps(self.user.call("list_fleet_runs", workspace=WORKSPACE))
        theirs = [run_id for other in others if other is not self for run_id in other.run_ids]
        collect = partial(self.user.call, "collect_fleet_run", workspace=WORKSPACE)
        collected = sum(collect(run_id=run_id)["status"] != "error" for run_id in theirs[::10])
        return collected + sum(run_id in listed for run_id in theirs)


@contextlib.contextmanager
def repeating(steps: list[Step]) -> Iterator[Counter[str]]:
    """Repeats each step in a thread of its own. The tally of outcomes is whole after the block."""
    stop, tally = threading.Event(), Counter[str]()

    def repeat(step: Step) -> list[str]:
        outcomes = []
        while not stop.is_set():
            try:
                outcomes.append(step())
            except (httpx2.HTTPError, KeyError):
                outcomes.append("failed")
        return outcomes

    with ThreadPoolExecutor(len(steps)) as pool:
        running = pool.map(repeat, steps)
        try:
            yield tally
        finally:
            stop.set()
        tally.update(itertools.chain.from_iterable(running))


def outcome_of(user: User, tool: str, **arguments: object) -> str:
    result = user.call(tool, **arguments)
    return f"{tool}: {result.get('error_code', result['status'])}"


def plant_log(sim: Simulator) -> None:
    line = b"2026-01-01T00:00:00Z worker[%07d]: handled a request in good time, as expected\n"
    with Path("large.log").open("wb") as log:
        log.writelines(line % number for number in range(LOG_MIB * 2**20 // len(line % 0)))
    sim.world.host(WEB).files[LOG] = Path("large.log").absolute()


def p99(times: list[float]) -> float:
    return statistics.quantiles(times, n=100, method="inclusive")[-1]


def start_cluster(setup: Setup, sim: Simulator, stack: contextlib.ExitStack) -> tuple[str, list]:
    front, calm, *ports = (free_port() for _ in range(4))
    base, tenant = f"http://127.0.0.1:{front}", sim.world.tenant
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=2048))
    spawn = multiprocessing.get_context("spawn")
    workspace = spawn.Process(target=bystander.serve_workspace, args=[calm])
    workspace.start()
    stack.callback(workspace.kill)
    tenant.callbacks.add(f"{base}/oauth/callback")
    tenant.token_life_s = 900
    env = pinned(sim.variables()) | {
        "AUTH0_DOMAIN": sim.url,
        "AUTH0_CLIENT_ID": CLIENT_ID,
        "AUTH0_CLIENT_SECRET": tenant.client_secret,
        "ALPACON_MCP_GRANT_SECRET": secrets.token_hex(32),
        "ALPACON_MCP_RESOURCE_URL": base,
        "ALPACON_MCP_JOURNAL": stack.enter_context(Postgres()).url,
        "ALPACON_MCP_AP1_CALM_URL": f"http://127.0.0.1:{calm}",
        "ALPACON_MCP_AP1_SILENT_URL": f"http://127.0.0.1:{silent.getsockname()[1]}",
    }
    program = f"{setup.gateway.program}-http"
    replicas = [stack.enter_context(listening(program, env, port)) for port in ports]
    stack.enter_context(nginx(front, ports))
    eventually(lambda: all(map(is_listening, (calm, *ports))))
    return base, replicas


def sign_in(sim: Simulator, base: str, workspace: str = WORKSPACE) -> User:
    tenant = sim.world.tenant
    tenant.user = f"auth0|{secrets.token_hex(4)}"
    tenant.claim_overrides = {
        f"{NAMESPACE}workspaces": [{"schema_name": workspace, "region": REGION}]
    }
    time.sleep(0.4)  # under nginx's rate limit
    user = User(base).sign_in()
    user.http.timeout, tenant.claim_overrides = httpx2.Timeout(90), {}
    return user


def work_session(user: User, sim: Simulator) -> dict[str, str]:
    return {"work_session_id": user.command(sim)["work_session_id"]}


async def main(setup: Setup) -> bool:
    phase_s, outage_s = (5, 10) if setup.quick else (20, 60)
    with Simulator() as sim, contextlib.ExitStack() as stack:
        plant_log(sim)
        base, replicas = start_cluster(setup, sim, stack)
        users = [sign_in(sim, base) for _ in range(WORKERS)]
        workers = [Worker(user, work_session(user, sim)) for user in users]
        flooder, watched = sign_in(sim, base), sign_in(sim, base, "calm")
        stuck = [sign_in(sim, base, "silent") for _ in range(ON_SILENT)]
        large = {"server_id": WEB, "path": LOG, "grep": "0000007"} | work_session(flooder, sim)
        flooder.headers["X-MCP-Read-Only"] = "true"  # so the gateway searches, not the host
        spawn = multiprocessing.get_context("spawn")
        process = stack.enter_context(ProcessPoolExecutor(1, spawn))
        phases: dict[str, tuple[list[float], Counter[str]]] = {}

        def watch(name: str, seconds: float, *load: Step) -> None:
            with repeating([*(worker.step for worker in workers), *load]) as tally:
                times = process.submit(bystander.read_for, seconds, base, watched.tokens).result()
            phases[name] = times, tally

        watch("warm-up", 2)
        watch("quiet", phase_s)
        on_silent = [partial(outcome_of, user, "list_servers") for user in stuck]
        watch(f"{ON_SILENT} users on a silent workspace", phase_s, *on_silent * CALLS_ON_SILENT)

        sim.fail("503", path="^/(oauth/token|.well-known/)", times=10**9)
        threading.Timer(outage_s, sim.faults.planned.clear).start()
        flood = [partial(outcome_of, flooder, "read_remote_file", **large)] * LARGE_READS
        watch(f"{LARGE_READS} reads of {LOG_MIB} MiB, Auth0 down", outage_s, *flood)
        peak = max(peak_mb_of(replica.pid) for replica in replicas)

        with repeating([worker.step for worker in workers]) as at_the_kill:
            time.sleep(2)
            replicas[0].kill()
        watch("one replica killed", phase_s)
        signed_out = sum(not user.refresh().is_success for user in (*users, flooder))
        seen = sum(worker.runs_seen_of(workers) for worker in workers)
        runs = Counter(line for _, line in sim.world.runs)

    del phases["warm-up"]
    quiet = p99(phases["quiet"][0])
    print("| Phase | Another user's p99, ms | Against quiet | Everyone else |\n|---|---|---|---|")
    for name, (times, tally) in phases.items():
        others = ", ".join(f"{count} {outcome}" for outcome, count in sorted(tally.items()))
        print(f"| {name} | {p99(times):.0f} | {p99(times) / quiet:.1f} | {others} |")
    twice = sum(count > 1 for count in runs.values())
    lost = sum(line not in runs for worker in workers for line in worker.confirmed)
    print(f"\nA replica's peak memory was {peak:.0f} MiB; the shipped pod has {POD_MIB}.")
    print(f"{at_the_kill['failed']} requests were in flight at the kill, and failed.")
    print(f"{signed_out} users were signed out, and {seen} runs were seen by another user.")
    print(f"{len(runs)} commands ran; {twice} ran twice; {lost} were confirmed but never ran.\n")
    tallies = [tally for _, tally in phases.values()]
    return (
        all(p99(times) <= 2 * quiet for times, _ in phases.values())
        and all(tally["ran"] and not tally["failed"] + tally["signed out"] for tally in tallies)
        and any(tally["read_remote_file: success"] for tally in tallies)
        and peak < POD_MIB
        and not (signed_out or seen or twice or lost)
    )
