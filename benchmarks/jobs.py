"""An operator's jobs, each done in the fewest calls that a side's tools allow.

The fleet has 500 hosts. Those that a job runs commands on have a real shell, so this needs Linux.
The peer is favoured: it is given every id that it needs, and asks for results only once they are
all there, while the gateway is given names.
"""

import asyncio
import gzip
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.drivers import WHERE, Driver, Json, local_variables, stdio, timed
from benchmarks.parts import Setup, Side, table
from simulator.seed import stable_id
from simulator.server import Simulator
from simulator.story import CULPRIT, add_history
from simulator.web import iso
from tests.real_hosts import RealHost, real_hosts
from tests.support import DB

HOSTS, LATENCY_S, LEAST_SAVING = 500, 0.02, 5
CONF, LOG = "/srv/app.conf", "/srv/log/app.log"
SETTINGS = "".join(f"setting_{n} = value\n" for n in range(2000))
WEB_NAMES, WEB_HOSTS = [f"web-{n:02}" for n in range(1, 41)], "web-[01-40]"
WEB_IDS = [stable_id(name) for name in WEB_NAMES]


class Transcript:
    """What a model would have written and read."""

    def __init__(self, driver: Driver, sim: Simulator, web: list[RealHost], is_peer: bool) -> None:
        self.driver, self.world, self.web, self.is_peer = driver, sim.world, web, is_peer
        self.written, self.read = list[str](), list[str]()

    async def call(self, tool: str, **arguments: Any) -> Json:
        if self.is_peer:  # the gateway finds the only workspace by itself
            arguments |= WHERE
        self.written.append(tool + json.dumps(arguments, separators=(",", ":")))
        answer = await self.driver.call(tool, **arguments)
        self.read.append(answer.text)
        return answer.json

    async def run_on_web(self, command: str) -> None:
        """The peer's fleet tool gives no outcomes, but its list of commands does."""
        await self.call("execute_command_multi_server", server_ids=WEB_IDS, command=command)
        sent = list(self.world.commands.values())[-len(WEB_IDS) :]
        while not all(command.has_ended(time.time()) for command in sent):
            await asyncio.sleep(0.01)
        await self.call("list_commands", limit=len(WEB_IDS))

    def shows(self, *texts: str) -> bool:
        return all(text in "".join(self.read) for text in texts)


async def find(t: Transcript) -> bool:
    if not t.is_peer:
        await t.call("list_servers", name="api-50")
    for page in range(1, 6) if t.is_peer else ():
        if "api-50" in str(await t.call("list_servers", page=page, page_size=100)):
            break
    return t.shows(stable_id("api-50"))


async def triage(t: Transcript) -> bool:
    if t.is_peer:
        usage = ("get_cpu_usage", "get_memory_usage", "get_disk_usage")
        tools = ("get_server", *usage, "list_alerts", "list_events", "get_network_interfaces")
        await asyncio.gather(*(t.call(tool, server_id=DB) for tool in tools))
        await t.call("get_network_traffic", server_id=DB, interface=stable_id("eth0.db-01"))
    else:
        await t.call("triage_server", host="db-01")
    return t.shows("97.0")


async def health(t: Transcript) -> bool:
    if t.is_peer:
        orders = ("-cpu", "-memory", "-disk_usage", "-disk_io", "-net")
        await asyncio.gather(
            t.call("list_latest_metrics", is_connected=False),
            t.call("list_alerts"),
            *(t.call("list_latest_metrics", ordering=order, page_size=5) for order in orders),
        )
    else:
        await t.call("fleet_health")
    return t.shows("worker-", "db-01")


async def odd_host(t: Transcript) -> bool:
    command = "cat state 2>/dev/null || echo active"
    if t.is_peer:
        await t.run_on_web(command)
    else:
        await t.call("execute_command_multi_server", hosts=WEB_HOSTS, command=command)
    return t.shows("degraded", "web-07")


async def edit(t: Transcript) -> bool:
    old, new, validate = "setting_1500 = value", "setting_1500 = other", "test ! -e broken"
    if t.is_peer:
        change = f"grep -q '{old}' {CONF} && sed -i.old 's/{old}/{new}/' {CONF}"
        await t.run_on_web(f"{change} && {{ {validate} || {{ mv {CONF}.old {CONF}; false; }}; }}")
    else:
        change = {"old": old, "new": new, "validate": validate}
        await t.call("edit_remote_file", hosts=WEB_HOSTS, path=CONF, **change)
    return [web.host.name for web in t.web if new.encode() not in web.get(CONF)] == ["web-25"]


async def search(t: Transcript) -> bool:
    if t.is_peer:
        await t.run_on_web(f"zgrep r-9f3 {LOG}* || true")
    else:
        await t.call("search_remote_files", hosts=WEB_HOSTS, path=f"{LOG}*", grep="r-9f3")
    return t.shows("timed out", "web-18")


async def compare(t: Transcript) -> bool:
    if t.is_peer:  # a diff takes both files
        await t.run_on_web(f"sha256sum {CONF}")
        for name in ("web-01", "web-13"):
            await t.call("execute_command", server_id=stable_id(name), command=f"cat {CONF}")
    else:
        await t.call("compare_remote_file", hosts=WEB_HOSTS, path=CONF)
    return t.shows("setting_700 = drifted", "web-13")


async def what_changed(t: Transcript) -> bool:
    if t.is_peer:
        caches, since = [stable_id(f"cache-{n:02}") for n in range(1, 41)], iso(time.time() - 7200)
        tools = ("get_cpu_usage", "get_disk_io")
        await asyncio.gather(
            *(t.call(tool, server_id=host, start_date=since) for host in caches for tool in tools)
        )
        await t.call("list_commands", server_id=caches[0])
    else:
        await t.call("fleet_health", hosts="cache-[01-40]", since="2h")
    return t.shows("cache-01", CULPRIT)


async def versions(t: Transcript) -> bool:
    if t.is_peer:
        await asyncio.gather(
            *(t.call("list_system_packages", server_id=s, package_name="openssl") for s in WEB_IDS)
        )
    else:
        await t.call("fleet_inventory", hosts=WEB_HOSTS, package="openssl")
    return t.shows("3.0.2", "3.0.13")


async def who_did_what(t: Transcript) -> bool:
    if t.is_peer:
        await asyncio.gather(
            *(t.call(f"list_{log}", server_id=DB) for log in ("commands", "webftp_logs", "events")),
            t.call("work_session_list"),
            t.call("list_activity_logs"),
        )
    else:
        await t.call("timeline", host="db-01", since="24h")
    return t.shows("DROP INDEX", "orders.sql")


async def who_may(t: Transcript) -> bool:
    if t.is_peer:
        lists = ("iam_groups", "iam_memberships", "sudo_policies", "server_acls", "command_acls")
        await asyncio.gather(
            *(t.call(f"list_{name}") for name in (*lists, "file_acls")),
            t.call("get_server", server_id=WEB_IDS[0]),
            t.call("work_session_list", status="active"),
        )
    else:
        await t.call("access_report", host="web-01")
    return t.shows("systemctl status *", "token-1", "user1")


JOBS: dict[str, Callable[[Transcript], Awaitable[bool]]] = {
    "Find one server in 500": find,
    "Triage one host": triage,
    "Check the whole fleet's health": health,
    "Find the odd host in 40": odd_host,
    "Compare a 2,000-line file on 40 hosts": compare,
    "Change one setting in it, validate, and roll back where that fails": edit,
    "Find a request in the logs of 40 hosts": search,
    "Find which of 40 hosts slowed down, and why": what_changed,
    "Find an old openssl on 40 hosts": versions,
    "See who did what on a host": who_did_what,
    "See who can reach a host": who_may,
}


def stock(web: list[RealHost]) -> None:
    for host in web:
        host.put(CONF, SETTINGS)
        host.put(LOG, "request r-1 served\n" * 5000)
    web[6].put("/srv/state", "degraded\n")
    web[12].put(CONF, SETTINGS.replace("setting_700 = value", "setting_700 = drifted"))
    web[17].put(f"{LOG}.1.gz", gzip.compress(b"request r-9f3 timed out\n"))
    web[24].put("/srv/broken", "")


async def play(side: Side, is_peer: bool, names: list[str]) -> list[list[Any]]:
    rows = []
    with Simulator(hosts=HOSTS) as sim, real_hosts(sim) as real_host:
        sim.latency_s, web = LATENCY_S, [real_host(name) for name in WEB_NAMES]
        add_history(sim.world)
        stock(web)
        async with stdio([side.program], local_variables(sim)) as driver:
            await driver.call("get_server", server_id=DB, **WHERE)
            for name in names:
                told = Transcript(driver, sim, web, is_peer)
                is_done, ms = await timed(JOBS[name](told))
                assert is_done, f"The {side.name} did not do the job: {name}. {told.read[-1][:900]}"
                characters = [sum(map(len, texts)) for texts in (told.written, told.read)]
                rows.append([len(told.read), *characters, ms])
    return rows


async def main(setup: Setup) -> bool:
    names = list(filter(setup.wants, JOBS))
    ours, theirs = await play(setup.gateway, False, names), await play(setup.peer, True, names)
    rows = [a + b for a, b in zip(ours, theirs, strict=True)]
    total = [sum(column) for column in zip(*rows, strict=True)]
    columns = [
        "Calls",
        "Written",
        "Read",
        "ms",
        "Peer calls",
        "Peer written",
        "Peer read",
        "Peer ms",
    ]
    labelled = zip([*names, "All"], [*rows, total], strict=True)
    table(["Job", *columns], [[name, *row] for name, row in labelled])
    saving = (total[5] + total[6]) / (total[1] + total[2])
    print(f"With the gateway, a model writes and reads {saving:.1f} times fewer characters.\n")
    return bool(saving >= LEAST_SAVING)
