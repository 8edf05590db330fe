"""Calls under injected 429s, 5xx, resets, stalls, cut bodies and cancellations.

Mixed calls go to one gateway. Runs go to two that share a journal and are killed by turns: local
ones on SQLite, then remote replicas on PostgreSQL, which is itself restarted once.

The seed fixes the calls and the sequence of faults; which request meets which depends on timing.
"""

import asyncio
import contextlib
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.drivers import local_variables, remote_variables, signed_in, work_session
from benchmarks.interrupted_runs import Trial
from benchmarks.mixed_calls import FAULT_RATE, UNDER_FAULTS, URL_SECRETS, mixed_calls
from benchmarks.parts import Setup, table
from benchmarks.replicas import LocalReplica, RemoteReplica, Replica
from simulator.server import Simulator
from tests.postgres import Postgres
from tests.support import free_port

CALLS_PER_KILL = 200
LOG = Path("replicas.log")

Findings = tuple[dict[str, Any], list[str]]  # a run's figures, and what went wrong


async def on_sqlite(command: Sequence[str], calls: int, seed: int) -> Findings:
    async with contextlib.AsyncExitStack() as stack:
        sim, log = stack.enter_context(Simulator()), stack.enter_context(LOG.open("a"))
        env = local_variables(sim) | UNDER_FAULTS
        replicas = [LocalReplica(command, env, log) for _ in range(2)]
        await _start(replicas, stack)
        secrets = [env["ALPACON_MCP_AP1_DEMO_TOKEN"], *URL_SECRETS]
        return await _under_faults(Trial(sim, replicas, secrets), calls, seed)


async def on_postgres(command: Sequence[str], calls: int, seed: int) -> Findings:
    async with contextlib.AsyncExitStack() as stack:
        sim, log = stack.enter_context(Simulator()), stack.enter_context(LOG.open("a"))
        database, ports = stack.enter_context(Postgres()), [free_port(), free_port()]
        env = remote_variables(sim, ports[0]) | UNDER_FAULTS | {"ALPACON_MCP_JOURNAL": database.url}
        replicas = [RemoteReplica(command, env, log) for _ in ports]
        for replica, port in zip(replicas, ports, strict=True):
            replica.port, replica.public_port = port, ports[0]
        await _start(replicas, stack)
        bearer = signed_in(ports[0])
        for replica in replicas:
            replica.bearer = bearer
        trial = Trial(sim, replicas, [bearer, *URL_SECRETS], work_session(sim))
        return await _under_faults(trial, calls, seed, halfway=database.restart)


async def _start(replicas: Sequence[Replica], stack: contextlib.AsyncExitStack) -> None:
    for replica in replicas:
        stack.push_async_callback(replica.kill)
    await asyncio.gather(*(replica.start() for replica in replicas))


async def _under_faults(
    trial: Trial, calls: int, seed: int, halfway: Callable[[], None] | None = None
) -> Findings:
    faults = trial.sim.faults
    faults.rate, faults.dice = FAULT_RATE, random.Random(seed)
    await trial.run(calls, seed, max(calls // CALLS_PER_KILL, 2), halfway)
    logged = LOG.read_text()
    if any(secret in logged for secret in trial.secrets):
        trial.problems.append("a secret is in the log")
    if "Traceback" in logged:
        trial.problems.append(f"the log has a {logged[logged.index('Traceback') :][:3000]}")
    LOG.unlink()
    figures = {
        "calls": trial.calls,
        "faults": faults.injected,
        "runs on hosts": len(trial.sim.world.runs),
    }
    return figures | dict(sorted(trial.tally.items())), trial.problems


async def main(setup: Setup) -> bool:
    local, remote = [setup.gateway.program], [f"{setup.gateway.program}-http"]
    scenarios = {
        "Mixed calls": (mixed_calls, local, 2000),
        "Runs on SQLite": (on_sqlite, local, 4000),
        "Runs on PostgreSQL": (on_postgres, remote, 4000),
    }
    is_clean = True
    for name in filter(setup.wants, scenarios):
        play, command, calls = scenarios[name]
        figures, problems = await play(command, 400 if setup.quick else calls, seed=1)
        table([name, "Count"], [*figures.items(), ("problems", len(problems))])
        for problem in problems[:10]:
            print(f"{problem}\n")
        is_clean &= not problems
    return is_clean
