import re
from collections import Counter

import pytest

from simulator.server import Simulator
from tests.support import API, WEB, connect

pytestmark = pytest.mark.anyio

RUN = "execute_command_multi_server"


@pytest.fixture(params=[5, 1000])
def fleet(request):
    with Simulator(hosts=request.param) as simulator:
        yield simulator


def online(sim):
    return [key for key, host in sim.world.hosts.items() if host.trouble != "offline"]


def members(group, server_ids):
    if "hosts" in group:
        return {host["server_id"] for host in group["hosts"]}
    spans = ([int(end) for end in span.split("-")] for span in group["indexes"].split(","))
    return {server_ids[at] for span in spans for at in range(span[0], span[-1] + 1)}


async def test_hosts_are_grouped_by_outcome_with_failures_first(fleet):
    ids = list(fleet.world.hosts)
    async with connect(fleet) as gateway:
        result = await gateway.call(RUN, server_ids=ids, command="systemctl is-active nginx")
        fine = await gateway.call(RUN, server_ids=online(fleet), command="echo ok")
    failed, unreachable, succeeded = result["data"]["groups"]
    assert result["status"] == "failed" and (failed["exit_code"], failed["output"]) == (
        3,
        "failed\n",
    )
    for group, trouble in ((failed, "memory"), (unreachable, "offline")):
        assert members(group, ids) == {i for i in ids if fleet.world.hosts[i].trouble == trouble}
    assert len(members(succeeded, ids)) == result["successful_count"]
    assert fine["status"] == "success" and set(Counter(fleet.world.runs).values()) == {1}


@pytest.mark.parametrize("gives_ids", [True, False])
async def test_outputs_that_all_differ_fit_and_are_each_read_once(fleet, gives_ids):
    ids, seen = list(fleet.world.hosts), []  # the offline ones leave no command to collect
    names = {key: fleet.world.hosts[key].record["name"] for key in online(fleet)}
    async with connect(fleet) as gateway:
        result = await gateway.call(RUN, server_ids=ids, command="hostname")
        # Alpacon need not have received the commands in the order of server_ids.
        middle = [command.record for command in fleet.world.commands.values()][50:-50]
        for record, added in zip(middle, [r["added_at"] for r in reversed(middle)], strict=True):
            record["added_at"] = added
        while True:
            assert "truncated" not in result
            seen += [g["output"].strip() for g in result["data"]["groups"] if "output" in g]
            if "groups_left_out" not in result["data"]:
                break
            successes = result["data"]["hosts_by_status"][-1]
            assert successes["status"] == "success"
            if gives_ids:
                assert members(successes, ids) >= {key for key in names if names[key] not in seen}
            more = {"skip": int(re.search(r"skip=(\d+)", result["next_action"])[1])}
            more |= {"run_id": result["run_id"], "server_ids": ids if gives_ids else None}
            result = await gateway.call("collect_fleet_run", **more, max_chars=90_000)
    assert sorted(seen) == sorted(names.values())


async def test_a_wait_that_ends_early_is_collected_without_submitting(fleet):
    ids = online(fleet)
    size = len(ids) // 2
    async with connect(fleet) as gateway:
        await gateway.run("sleep 600", timeout=0)  # not part of the run
        early = await gateway.call(
            RUN, server_ids=ids, command="sleep 600", batch_size=size, timeout=1
        )
        running, waiting = early["data"]["groups"]
        assert (early["status"], waiting["status"]) == ("running", "not_started")
        assert members(running, ids) == set(ids[:size]) and members(waiting, ids) == set(ids[size:])

        for command in fleet.world.commands.values():
            command.run.seconds = 0
        collected = await gateway.call("collect_fleet_run", run_id=early["run_id"])
        placed = await gateway.call("collect_fleet_run", run_id=early["run_id"], server_ids=ids)
    assert (collected["status"], collected["successful_count"]) == ("success", size)
    assert placed["data"]["counts"] == {"not_started": len(ids) - size, "success": size}
    assert placed["status"] != "success" and len(fleet.world.runs) == size + 1


async def test_a_rollout_stops_at_max_failures_and_names_who_was_skipped(fleet):
    ids = list(fleet.world.hosts)
    async with connect(fleet) as gateway:
        result = await gateway.call(
            RUN, server_ids=ids, command="systemctl is-active nginx", batch_size=2, max_failures=2
        )
    skipped = next(group for group in result["data"]["groups"] if group["status"] == "skipped")
    assert members(skipped, ids) == set(ids[4:]) and len(fleet.world.commands) == 4


async def test_a_hold_stops_a_rollout_and_is_collected_after_approval(sim, gateway):
    held = await gateway.call(
        RUN, server_ids=[WEB, API], command="systemctl restart x", batch_size=1
    )
    assert held["status"] == "pending_approval"
    assert held["data"]["counts"] == {"pending_approval": 1, "not_started": 1}
    sim.decide_latest()
    assert (await gateway.call("collect_fleet_run", run_id=held["run_id"]))["status"] == "success"


async def test_a_server_named_twice_runs_once(sim, gateway):
    result = await gateway.call(RUN, server_ids=[WEB, WEB.upper()], command="uptime", wait=False)
    assert (result["status"], result["duplicates_ignored"], len(sim.world.runs)) == (
        "running",
        1,
        1,
    )


async def test_an_unanswered_submit_is_reported_and_not_repeated(sim, gateway):
    sim.fail("reset-applied", "POST")
    result = await gateway.call(RUN, server_ids=[WEB, API], command="uptime", parallel=False)
    assert (
        result["status"] == "error"
        and result["data"]["groups"][0]["error_code"] == "outcome_unknown"
    )
    assert len(sim.world.runs) == 2


async def test_a_refused_credential_midway_still_reports_what_ran(sim, gateway):
    sim.fail("401", "GET", "commands", times=99)
    result = await gateway.call(RUN, server_ids=[WEB, API], command="uptime")
    assert result["data"]["counts"] == {"running": 2} and result["run_id"]


async def test_triage_ranks_findings_in_under_8000_characters(fleet):
    world = fleet.world
    for _ in range(300):
        world.add("alerts", server=world.named("db-01").ref, resolved=False, title="t" * 900)
        world.add("events/events", server=world.named("db-01").ref, description="d" * 900)
    async with connect(fleet) as gateway:
        for name, first in (
            ("db-01", "Disk / is at 97.0%"),
            ("worker-01", "offline"),
            ("api-01", "Memory"),
        ):
            asked = {"server_id": world.named(name).record["id"]}
            result = await gateway.client.call_tool("triage_server", asked)
            assert (
                len(result.content[0].text) < 8000 and "truncated" not in result.structured_content
            )
            assert first in result.structured_content["data"]["findings"][0]["finding"]
        assert (await gateway.data("triage_server", server_id=WEB))[
            "findings"
        ] == "Nothing stands out."


async def test_a_failed_part_of_a_triage_is_named_and_spoils_nothing(sim, gateway):
    sim.fail("403", path="realtime/cpu")
    triage = await gateway.data("triage_server", server_id=WEB)
    assert "403" in triage["cpu"]["error"] and "cpu" in triage["findings"][0]["finding"]
    assert triage["memory"]["current"] > 0 and triage["network"]["interface"] == "eth0"
    unknown = await gateway.error("triage_server", server_id=WEB[:-4] + "0000")
    assert unknown["status_code"] == 404


async def test_fleet_health_covers_the_whole_workspace(fleet):
    troubles = Counter(host.trouble for host in fleet.world.hosts.values())
    async with connect(fleet) as gateway:
        health = await gateway.data("fleet_health")
    assert health["offline"]["count"] == troubles["offline"]
    assert health["metrics"]["servers"] == len(fleet.world.hosts)
    disks = health["metrics"]["disk-usage"]
    assert (disks["over_threshold"], disks["worst"][0]["value"]) == (troubles["disk"], "97.0%")
    assert health["alerts"]["open"] == troubles.total() - troubles[None]
    assert health["alerts"]["worst"][0]["severity"] == "critical"
