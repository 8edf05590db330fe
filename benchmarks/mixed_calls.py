"""Reads, writes and transfers through one gateway under faults, each checked against the truth."""

import asyncio
import json
import random
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from starlette.requests import Request as RawRequest
from starlette.responses import Response

from benchmarks.drivers import Json, OverStdio, local_variables, stdio
from simulator.server import Simulator
from simulator.shell import read_file
from simulator.web import Request
from tests.support import API, DB, WEB

FAULT_RATE, CANCEL_RATE, AT_ONCE, HANG_S = 0.08, 0.05, 16, 60
MOST_GROWTH_MB, MOST_FILES = 10, 160
ENV_SECRET = "an-env-value-that-is-secret"
CHANGE_NOTHING = ("/api/webftp/downloads/", "/api/events/sessions/", "/api/events/subscriptions/")
URL_SECRETS = ("Signature=", "/ws/event/")
UNDER_FAULTS = {"ALPACON_MCP_REQUEST_TIMEOUT": "0.5", "ALPACON_MCP_LOG_LEVEL": "debug"}

Plan = tuple[str, Json, Callable[[Json], bool]]  # tool, arguments, what a success must mean


class Ledger(Simulator):
    """Counts each distinct write that takes effect."""

    def __init__(self) -> None:
        super().__init__()
        self.applied: Counter[str] = Counter()

    async def _answer(self, raw: RawRequest, request: Request) -> Response:
        response = await super()._answer(raw, request)
        writes = request.method != "GET" or request.path.endswith("/upload/")
        if writes and not request.path.startswith(CHANGE_NOTHING):
            self.applied[f"{request.method} {request.path} {json.dumps(request.body)}"] += 1
        return response


def plans(sim: Ledger, tag: str) -> list[Callable[[], Plan]]:
    world, host, line = sim.world, {"server_id": WEB}, f"echo {tag}"
    notes = world.tables["servers/notes"]

    def ran_on(*names: str) -> bool:
        return all((name, line) in world.runs for name in names)

    def on_note(tool: str, arguments: Json, holds: Callable[[Json | None], bool]) -> Plan:
        note_id = world.add("servers/notes", content="old")["id"]
        return tool, arguments | {"note_id": note_id}, lambda _: holds(notes.get(note_id))

    return [
        lambda: (
            "execute_command",
            host | {"command": line, "env": {"KEY": ENV_SECRET}},
            lambda data: ran_on("web-01") and data["result"] == f"{tag}\n",
        ),
        lambda: (
            "execute_command_multi_server",
            {"server_ids": [WEB, DB, API], "command": line},
            lambda _: ran_on("web-01", "db-01", "api-01"),
        ),
        lambda: (
            "create_server_note",
            host | {"content": tag},
            lambda d: notes[d["id"]]["content"] == tag,
        ),
        lambda: on_note("update_server_note", {"content": tag}, lambda note: tag in str(note)),
        lambda: on_note("delete_server_note", {}, lambda note: note is None),
        lambda: (
            "write_remote_file",
            host | {"path": f"/srv/{tag}", "content": tag},
            lambda _: read_file(world.host(WEB), f"/srv/{tag}") == tag.encode(),
        ),
        lambda: (
            "webftp_download_file",
            {
                "server_id": API,
                "remote_file_path": "/etc/os-release",
                "local_file_path": f"got/{tag}",
            },
            lambda _: Path("got", tag).exists(),
        ),
        lambda: ("get_server", {"server_id": DB}, lambda data: data["name"] == "db-01"),
        lambda: ("list_webhooks", {"fields": ["all"]}, lambda data: data["count"] == 3),
        lambda: ("list_commands", {"fields": ["all"], "limit": 3}, lambda data: "results" in data),
        lambda: ("get_cpu_usage", host, lambda data: data["statistics"]["samples"] > 700),
    ]


async def play(sim: Ledger, driver: OverStdio, seed: int, number: int) -> tuple[str, str]:
    """One call's outcome, and its text."""
    dice = random.Random(f"{seed}/{number}")
    tool, arguments, holds = dice.choice(plans(sim, f"tag-{number}-"))()
    request, answer = driver.start("tools/call", {"name": tool, "arguments": arguments})
    if dice.random() < CANCEL_RATE:
        await asyncio.sleep(dice.random() / 20)
        driver.rpc.send(method="notifications/cancelled", params={"requestId": request})
        return "cancelled", ""
    try:
        result = (await asyncio.wait_for(answer, HANG_S))["result"]["structuredContent"]
    except TimeoutError:
        return "HANG", ""
    outcome = result.get("error_code") or result["status"]
    if outcome == "success" and not holds(result.get("data")):
        outcome = "FALSE SUCCESS"
    said_not_sent = outcome in ("unreachable", "http_429") and "command_id" not in result
    if (
        tool == "execute_command"
        and said_not_sent
        and ("web-01", arguments["command"]) in sim.world.runs
    ):
        outcome = "FALSE FAILURE"
    return outcome.upper() if outcome == "internal_error" else outcome, json.dumps(result)


async def mixed_calls(
    command: Sequence[str], calls: int, seed: int
) -> tuple[dict[str, Any], list[str]]:
    """The run's figures, and what went wrong."""
    outcomes: Counter[str] = Counter()
    with Ledger() as sim, Path("faults.log").open("w+") as log:
        sim.faults.rate, sim.faults.dice = FAULT_RATE, random.Random(seed)
        env = local_variables(sim) | UNDER_FAULTS
        secrets = [env["ALPACON_MCP_AP1_DEMO_TOKEN"], ENV_SECRET, "simulated-secret", *URL_SECRETS]
        async with stdio(command, env, stderr=log) as driver:

            async def phase(numbers: range) -> tuple[float, int]:
                queue = iter(numbers)

                async def worker() -> None:
                    for number in queue:
                        outcome, text = await play(sim, driver, seed, number)
                        outcomes["LEAK" if any(s in text for s in secrets) else outcome] += 1

                await asyncio.gather(*(worker() for _ in range(AT_ONCE)))
                await asyncio.sleep(1)
                return driver.process.memory_info().rss / 2**20, driver.process.num_fds()

            warm, end = await phase(range(calls // 4)), await phase(range(calls // 4, calls))
        logged = Path("faults.log").read_text()
        whole = read_file(sim.world.host(API), "/etc/os-release")

    checks = {
        "a write was applied twice": max(sim.applied.values()) > 1,
        "a secret or an error is in the log": any(text in logged for text in (*secrets, "ERROR")),
        "a download is damaged": any(
            path.read_bytes() != whole for path in Path().glob("got/tag-*")
        ),
        "a fragment was left": any(Path().rglob("*.part")),
        "memory grew": end[0] - warm[0] > MOST_GROWTH_MB,
        "connections piled up": end[1] > MOST_FILES,
    }
    problems = [*filter(str.isupper, outcomes), *(text for text, found in checks.items() if found)]
    figures = {
        "calls": calls,
        "faults": sim.faults.injected,
        "writes applied": len(sim.applied),
        "outcomes": dict(outcomes.most_common()),
        "MB after a quarter and at the end": [round(warm[0], 1), round(end[0], 1)],
        "open files then": [warm[1], end[1]],
    }
    return figures, problems
