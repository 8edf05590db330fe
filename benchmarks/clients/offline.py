"""One client's run, from inside its network namespace. Prints a row of the table, as JSON."""

import fcntl
import json
import os
import re
import socket
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.clients.models import Model, Step
from benchmarks.clients.recipes import RECIPES, Launch, opencode_as_printed
from simulator.server import Simulator
from tests.support import OFFLINE

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
COMMAND: Step = ("execute_command", {"host": "db-01", "command": "uname"})
FLEET_RUN: Step = ("execute_command_multi_server", {"hosts": "web-*", "command": "uptime"})
REMOVAL: Step = ("unregister_server", {"server_id": OFFLINE})
READ: Step = ("list_servers", {"name": "db-01"})


def bring_loopback_up() -> None:
    if any(interface.isup for interface in psutil.net_if_stats().values()):
        sys.exit("This runs only in a new network namespace: use `python -m benchmarks clients`.")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def printed_entry(program: str, client: str, sim: Simulator) -> str:
    where = ["--region", "ap1", "--workspace", "demo", "--url", sim.url]
    command = [program, "setup", "--client", client, *where, "--token-stdin"]
    printed = subprocess.check_output(command, input=sim.world.issue_token(), text=True)
    return printed.split("\n\n", 2)[2]


def play(model: Model, prepare: Callable[[str, str], Launch], entry: str) -> list[str]:
    """What the model was told for each step: nothing, for one that was never reached."""
    command, variables = prepare(entry, model.url)
    pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    done = subprocess.run(command, env=os.environ | variables, timeout=150, **pipes)
    if done.returncode:
        print(f"{command[0]} exited with {done.returncode}: {done.stderr[-2000:]}", file=sys.stderr)
    return model.results + [""] * (len(model.script) - len(model.results))


def verdict(holds: object, result: str, word: str = "passes") -> str:
    return word if holds else f"FAIL: {result[:300] or 'never reached'}"


def main(client: str, program: str) -> None:
    bring_loopback_up()
    os.environ["HOME"] = str(Path("home").absolute())
    Path.home().mkdir()
    recipe = RECIPES[client]
    with Simulator() as sim:
        entry, runs = printed_entry(program, client, sim), sim.world.runs
        model = recipe.model([COMMAND, FLEET_RUN, REMOVAL])
        command, fleet, removal = play(model, recipe.prepare, entry)
        ran_once = runs.count(("db-01", "uname")) == 1
        web = sorted(host for host, line in runs if line == "uptime")
        ran_on_each = web == ["web-01", "web-02", "web-03"]
        code = "".join(re.findall(r"confirmation_(?:cancelled|declined|unavailable)", removal)[:1])
        row = {
            "Characters in the first request": model.first_request_chars,
            "Command": verdict(ran_once and "Linux 6.8.0" in command, command),
            "Fleet run": verdict(ran_on_each and "up 41 days" in fleet, fleet),
            "Unattended removal": verdict(code and OFFLINE in sim.world.hosts, removal, code),
            "The entry's own permissions": None,
        }
        if client == "opencode":
            runs.clear()
            model = recipe.model([READ, COMMAND])
            read, _ = play(model, opencode_as_printed, entry)
            holds = "db-01" in read and model.turns > 1 and not runs
            row["The entry's own permissions"] = verdict(holds, read, "reads pass; writes do not")
    print(json.dumps(row))


if __name__ == "__main__":
    main(*sys.argv[1:])
