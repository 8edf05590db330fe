"""Fleet features on 10 and on 5,000 hosts, through each interface, with their memory."""

import contextlib
from collections.abc import Callable
from typing import Any

from benchmarks import drivers
from benchmarks.drivers import Driver, Json, timed
from benchmarks.parts import Setup, Side, table
from simulator.policy import never
from simulator.server import Simulator

CONF, ONLINE = "/etc/app/app.conf", "all,&is:online"
ON_HOSTS = {"hosts": ONLINE}

FEATURES: dict[str, tuple[str, Json]] = {
    "Select hosts": ("list_servers", {"hosts": "tag:role:db,&is:online,!db-01"}),
    "Run a command": ("execute_command_multi_server", ON_HOSTS | {"command": "hostname; df"}),
    "Report on that run": ("collect_fleet_run", {}),
    "Edit a file": ("edit_remote_file", ON_HOSTS | {"path": CONF, "old": "debug", "new": "info"}),
    "Undo that edit": ("undo_remote_edit", {}),
    "Search logs": (
        "search_remote_files",
        ON_HOSTS | {"path": "/var/log/app.log", "grep": "ERROR"},
    ),
    "List files": ("list_remote_files", ON_HOSTS | {"path": "/etc/app"}),
    "Compare a file": ("compare_remote_file", ON_HOSTS | {"path": CONF}),
    "Fleet health": ("fleet_health", {}),
    "What changed": ("fleet_health", {"since": "2h"}),
    "Package versions": ("fleet_inventory", ON_HOSTS | {"package": "openssl"}),
    "Timeline": ("timeline", {"host": "db-01", "since": "24h"}),
    "Access report": ("access_report", {"host": "db-01"}),
}
ON_THE_LAST_RUN = ("collect_fleet_run", "undo_remote_edit")


async def measure(
    start: Callable[[Side, Simulator], Any], side: Side, hosts: int
) -> list[list[Any]]:
    rows, run_id = [], None
    with Simulator(hosts) as sim:
        sim.world.policy.holds = never
        driver: Driver
        async with start(side, sim) as driver:
            for tool, arguments in FEATURES.values():
                if tool in ON_THE_LAST_RUN:
                    arguments = arguments | {"run_id": run_id}
                if drivers.takes(tool, "timeout"):
                    arguments = arguments | {"timeout": 600}
                answer, ms = await timed(driver.call(tool, **arguments))
                status, run_id = answer.json["status"], answer.json.get("run_id")
                if status != "success":
                    print(f"{tool} on {hosts} hosts gave: {answer.text[:500]}\n")
                rows.append([ms if status == "success" else status, len(answer.text)])
                rows[-1].append(driver.peak_mb())
    return rows


async def main(setup: Setup) -> bool:
    interfaces = drivers.SERVED | {
        "remote HTTP": drivers.remote_with_work_session,
        "shell": lambda side, sim: contextlib.nullcontext(drivers.FromShell(side, sim)),
    }
    sizes, passed = (10, 100 if setup.quick else 5000), True
    columns = [name for n in sizes for name in (f"{n:,} hosts: ms", "Characters", "Peak MB")]
    for name in filter(setup.wants, interfaces):
        small, large = [await measure(interfaces[name], setup.gateway, hosts) for hosts in sizes]
        passed &= all(isinstance(row[0], float) for row in small + large)
        rows = [[label, *a, *b] for label, a, b in zip(FEATURES, small, large, strict=True)]
        table([f"Through {name}", *columns], rows)
    return passed
