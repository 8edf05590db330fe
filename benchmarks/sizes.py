"""Small and large inputs, beside the peer: fleets, output, files and users."""

import contextlib
import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.compare import World, measure_remote
from benchmarks.drivers import WHERE, pinned, stdio, timed
from benchmarks.parts import Setup, Side, table
from simulator.seed import ROLES, TROUBLE, stable_id
from tests.support import ROOT, WEB

Step = tuple[str, str, dict[str, Any], bool]  # label, tool, arguments, whether the peer has it


@contextlib.contextmanager
def simulator(hosts: int) -> Iterator[dict[str, str]]:
    """In a process of its own, so that it does not share a core with the client."""
    command = [sys.executable, "-m", "simulator", "--hosts", str(hosts)]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout
        yield pinned(json.loads(child.stdout.readline()))


def fleet_steps(hosts: int) -> list[Step]:
    online = (n for n in range(hosts) if TROUBLE.get(n % 100) != "offline")
    ids = [stable_id(f"{ROLES[n % len(ROLES)]}-{n // len(ROLES) + 1:02}") for n in online]
    run, many = {"server_ids": ids, "command": "uptime"}, "execute_command_multi_server"
    return [
        (f"{hosts:,} hosts: find one", "list_servers", {"name": "db-02"}, False),
        (f"{hosts:,} hosts: health", "fleet_health", {}, False),
        (f"{hosts:,} hosts: submit", many, run | {"wait": False, "command": "whoami"}, True),
        (f"{hosts:,} hosts: run and wait", many, run, False),
    ]


def output_steps(label: str, size: int) -> list[Step]:
    run = {"server_id": WEB, "command": f"sleep 0.1; yes 'a line of output' | head -c {size}"}
    return [
        (f"{label} of output: run", "execute_command", run, True),
        (f"{label} of output: grep", "get_command", {"grep": "absent"}, False),
    ]


def file_steps(label: str, size: int) -> list[Step]:
    with Path("up.bin").open("wb") as file:
        file.writelines(os.urandom(min(size, 2**20)) for _ in range(max(size >> 20, 1)))
    place = {"server_id": WEB, "remote_file_path": "/srv/file.bin"}
    up, down = ({"local_file_path": str(Path(f"{n}.bin").absolute())} for n in ("up", "down"))
    return [
        (f"{label} file: upload", "webftp_upload_file", place | up, True),
        (f"{label} file: download", "webftp_download_file", place | down, True),
    ]


async def play(side: Side, hosts: int, steps: list[Step], is_peer: bool) -> list[list[Any]]:
    rows: list[list[Any]] = []
    with simulator(hosts) as env:
        async with stdio([side.program], env) as driver:
            await driver.call("get_server", server_id=WEB, **WHERE)
            idle, last = driver.peak_mb(), {}
            for label, tool, arguments, peer_has_it in steps:
                if is_peer and not peer_has_it:
                    rows.append([None] * 3)
                    continue
                if tool == "get_command":
                    arguments = arguments | {"command_id": last["command_id"]}
                answer, ms = await timed(driver.call(tool, **arguments, **WHERE))
                assert is_peer or not answer.is_error, f"{label}: {answer.text[:300]}"
                last = answer.json
                figures = [ms, len(answer.text), driver.peak_mb() - idle]
                rows.append(["failed", None, None] if answer.is_error else figures)
    Path("down.bin").unlink(missing_ok=True)
    return rows


async def main(setup: Setup) -> bool:
    gateway, peer = setup.gateway, setup.peer
    rows, sizes = [], 1 if setup.quick else 2

    async def compare(steps: list[Step], hosts: int = 10) -> None:
        ours, theirs = [await play(side, hosts, steps, side is peer) for side in (gateway, peer)]
        rows.extend([step[0], *a, *b] for step, a, b in zip(steps, ours, theirs, strict=True))

    for hosts in (10, 5000)[:sizes]:
        await compare(fleet_steps(hosts), hosts)
    for label, size in (("1 KB", 1000), ("50 MB", 50_000_000))[:sizes]:
        await compare(output_steps(label, size))
    for label, size in (("1 KB", 1000), ("1 GB", 2**30))[:sizes]:
        await compare(file_steps(label, size))
    Path("up.bin").unlink()
    columns = ["ms", "Characters", "MB added"]
    table(["Work", *columns, *(f"Peer {column}" for column in columns)], rows)

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    world, rows = World(Path.cwd()), []
    for users in (64, 640)[:sizes]:
        rows.append([users])
        for side in (gateway, peer):
            try:
                figures = await measure_remote(world, [f"{side.program}-http"], users)
                rows[-1] += [figures["remote_call_cpu_ms"], figures["remote_call_p99_ms"]]
            except (TimeoutError, SystemExit, EOFError, OSError):
                assert side is peer
                rows[-1] += ["failed", None]
    world.process.kill()
    table(["Remote users", "CPU ms a call", "p99 ms", "Peer CPU ms", "Peer p99 ms"], rows)
    return True
