"""Runs on many hosts: what is sent, what is reported, and how they go on."""

import asyncio
import re
from collections import Counter

import pytest

from simulator.server import Simulator
from tests.support import API, DB, WEB, Person, connect, requests, submits, until
from tools.alpacon.host_names import terms_of, unfold

pytestmark = pytest.mark.anyio

RUN, CONTINUE, COLLECT = "execute_command_multi_server", "continue_fleet_run", "collect_fleet_run"
ONLINE = "all,&is:online"
IS_ACTIVE = "systemctl is-active nginx"  # it fails on api-01, and every hundredth host after it


@pytest.fixture(params=[12, pytest.param(1000, marks=pytest.mark.slow)])
def fleet(request):
    with Simulator(hosts=request.param) as simulator:
        yield simulator


@pytest.fixture
def hundred():
    with Simulator(hosts=100) as simulator:
        yield simulator


def names_in(selector):
    return {name for term in terms_of(selector) for name in unfold(term)}


def hosts_with(result, status):
    groups = (group for group in result["data"]["groups"] if group["status"] == status)
    return {name for group in groups for name in names_in(group["hosts"])}


def troubled(sim, trouble):
    return {host.name for host in sim.world.hosts.values() if host.trouble == trouble}


def ran(sim):
    """How often each host ran anything."""
    return Counter(name for name, _ in sim.world.runs)


def finish_all(sim):
    for command in list(sim.world.commands.values()):
        command.run.seconds = 0


async def test_hosts_are_named_by_outcome_and_offline_ones_are_sent_nothing(fleet):
    async with connect(fleet) as gateway:
        result = await gateway.fleet("all", IS_ACTIVE)
        one = await gateway.call(COLLECT, run_id=result["run_id"], hosts="web-01")
        by_id = await gateway.call(RUN, server_ids=list(fleet.world.hosts), command="true")
        fine = await gateway.fleet(ONLINE, "hostname")
    failed, offline, _ = result["data"]["groups"]
    assert (result["status"], failed["exit_code"], failed["output"]) == ("failed", 3, "failed\n")
    assert names_in(failed["hosts"]) == troubled(fleet, "memory")
    assert names_in(offline["hosts"]) == hosts_with(by_id, "offline") == troubled(fleet, "offline")
    assert len(hosts_with(result, "success")) == result["successful_count"]
    assert by_id["status"] == "failed"
    assert (one["status"], one["data"]["counts"]) == ("failed", {"success": 1})
    assert fine["status"] == "success" and len(fine["data"]["groups"]) == 1
    assert set(ran(fleet).values()) == {3} and len(submits(fleet)) == len(fleet.world.runs)


async def test_outputs_that_all_differ_are_lines_and_paging_misses_none(fleet):
    for host in fleet.world.hosts.values():
        host.files["/srv/n"] = f"version {host.index} of the package with a long name\n".encode()
    seen = []
    async with connect(fleet) as gateway:
        result = await gateway.fleet(ONLINE, "cat /srv/n")
        while True:
            assert "truncated" not in result
            seen += "".join(group["lines"] for group in result["data"]["groups"]).splitlines()
            if "groups_left_out" not in result["data"]:
                break
            assert len(names_in(result["data"]["hosts_by_status"]["success"])) == len(ran(fleet))
            skip = int(re.search(r"skip=(\d+)", result["next_action"])[1])
            result = await gateway.call(COLLECT, run_id=result["run_id"], skip=skip)
    hosts = (host for host in fleet.world.hosts.values() if host.is_connected)
    expected = [f"{host.name}: {host.files['/srv/n'].decode().strip()}" for host in hosts]
    assert sorted(seen) == sorted(expected)


async def test_an_unfinished_run_is_never_success_and_only_continuing_starts_more(sim, gateway):
    early = await gateway.fleet("web-*,db-*", "sleep 600", batch_size=3, timeout=0)
    run = {"run_id": early["run_id"]}
    assert early["data"]["counts"] == {"running": 3, "not_started": 3}
    finish_all(sim)
    collected = await gateway.call(COLLECT, **run)
    assert (collected["status"], collected["total_servers"]) == ("running", 6)
    assert hosts_with(collected, "not_started") == {"web-01", "web-02", "web-03"}
    assert len(sim.world.runs) == 3
    async with connect(sim) as other_process:  # with a new token, too
        (listed,) = await other_process.data("list_fleet_runs")
        assert (listed["run_id"], listed["job"]) == (early["run_id"], "sleep 600")
        going_on = asyncio.create_task(other_process.call(CONTINUE, **run))
        await until(lambda: len(sim.world.runs) == 6)
        finish_all(sim)
        assert (await going_on)["status"] == "success"
    assert set(ran(sim).values()) == {1}


async def test_two_processes_that_continue_one_run_start_each_host_once(hundred):
    async with connect(hundred) as one, connect(hundred) as two:
        early = await one.fleet(ONLINE, "echo x", check="true", batch_size=20, timeout=0)
        both = [gateway.call(CONTINUE, run_id=early["run_id"]) for gateway in (one, two)]
        assert [result["status"] for result in await asyncio.gather(*both)] == ["success"] * 2
    assert len(hundred.world.runs) == 2 * 99 and set(Counter(hundred.world.runs).values()) == {1}


@pytest.mark.slow
async def test_a_broken_rollout_goes_on_only_if_max_failures_is_raised(sim, gateway):
    stopped = await gateway.fleet("all", "true", check=IS_ACTIVE, batch_size=2)
    run = {"run_id": stopped["run_id"]}
    broken = stopped["data"]["groups"][0]
    assert (broken["hosts"], broken["error_code"]) == ("api-01", "check_failed")
    assert stopped["data"]["counts"] == {"failed": 1, "skipped": 10, "success": 1}
    assert (await gateway.call(CONTINUE, **run))["status"] == "failed" and len(ran(sim)) == 2
    last = await gateway.call(CONTINUE, **run, max_failures=2)
    # The offline host is no failure, so it does not stop the rest.
    assert last["data"]["counts"] == {"failed": 1, "offline": 1, "success": 10}
    assert set(ran(sim).values()) == {2}
    retried = await gateway.fleet(f"run:{run['run_id']}:failed", "hostname")
    assert hosts_with(retried, "success") == {"api-01"}


async def test_the_rest_of_a_half_started_batch_waits_for_the_verdict_on_its_start(sim, gateway):
    await gateway.fleet("web-01", "true")
    sim.fail("402", "POST", "commands")
    early = await gateway.fleet("db-*", "false", batch_size=3)
    assert "402" in early["stopped_because"] and early["data"]["counts"]["skipped"] == 1
    assert (await gateway.call(CONTINUE, run_id=early["run_id"]))["data"]["counts"]["skipped"] == 1
    assert len(sim.world.runs) == 1 + 2


async def test_a_hold_stops_a_rollout_and_continuing_waits_through_it(sim, gateway):
    held = await gateway.fleet("web-01,web-02", "systemctl restart x", batch_size=1)
    assert held["status"] == "pending_approval"
    assert held["data"]["counts"] == {"pending_approval": 1, "not_started": 1}
    going_on = asyncio.create_task(gateway.call(CONTINUE, run_id=held["run_id"]))
    for count in (1, 2):
        await until(lambda count=count: len(sim.world.commands) == count)
        await until(lambda: list(sim.world.commands.values())[-1].state == "awaiting_approval")
        await asyncio.sleep(0.05)
        sim.decide_latest()
    assert (await going_on)["status"] == "success"


async def test_a_host_that_goes_offline_between_calls_is_sent_nothing(sim, gateway):
    early = await gateway.fleet("web-01,web-02", "sleep 600", batch_size=1, timeout=0)
    finish_all(sim)
    sim.world.named("web-02").record["is_connected"] = False
    last = await gateway.call(CONTINUE, run_id=early["run_id"])
    assert hosts_with(last, "offline") == {"web-02"} and len(submits(sim)) == 1


@pytest.mark.slow
async def test_a_pause_between_batches_holds_across_calls(sim, gateway):
    early = await gateway.fleet("web-*", "true", batch_size=1, pause_s=600, timeout=1)
    later = await gateway.call(CONTINUE, run_id=early["run_id"], timeout=0)
    assert later["data"]["counts"] == {"not_started": 2, "success": 1}


async def test_a_cancelled_run_sends_nothing_more(sim, gateway):
    early = await gateway.fleet("web-*", "sleep 600", check="true", batch_size=1, timeout=0)
    await gateway.data("cancel_fleet_run", run_id=early["run_id"])
    finish_all(sim)
    last = await gateway.call(CONTINUE, run_id=early["run_id"])
    assert (last["status"], last["data"]["counts"]) == ("failed", {"cancelled": 3})
    assert "`check` has not been sent" in str(last) and len(submits(sim)) == 1


async def test_cancelling_stops_a_call_that_is_still_at_work(sim, gateway):
    rolling = asyncio.create_task(gateway.fleet("web-*", "sleep 600", batch_size=1))
    await until(lambda: sim.world.runs)
    (listed,) = await gateway.data("list_fleet_runs")
    await gateway.data("cancel_fleet_run", run_id=listed["run_id"])
    finish_all(sim)
    assert (await rolling)["data"]["counts"] == {"cancelled": 2, "success": 1}


@pytest.mark.slow
async def test_nothing_starts_once_the_call_is_cancelled(sim, gateway):
    rolling = asyncio.create_task(gateway.fleet("web-*", "sleep 600", batch_size=1))
    await until(lambda: sim.world.runs)
    rolling.cancel()
    await asyncio.sleep(0.2)
    finish_all(sim)
    await asyncio.sleep(0.5)
    assert len(sim.world.runs) == 1


@pytest.mark.slow
async def test_a_lost_answer_is_settled_by_history_or_stays_unknown(sim, gateway):
    sim.fail("502-applied", "POST", "commands")
    sim.fail("502", "POST", "commands")
    result = await gateway.call(RUN, server_ids=[WEB, DB, API], command="uptime", parallel=False)
    for report in (result, await gateway.call(CONTINUE, run_id=result["run_id"])):
        assert report["status"] == "error" and hosts_with(report, "unknown") == {"db-01"}
        assert hosts_with(report, "success") == {"web-01", "api-01"}
    assert len(submits(sim)) == 3


@pytest.mark.parametrize("whose", ["an earlier call's", "a colleague's"])
@pytest.mark.slow
async def test_another_command_with_the_same_line_settles_nothing(sim, gateway, whose):
    if whose == "a colleague's":
        async with connect(sim, journal="elsewhere.db") as colleague:
            await colleague.run("uptime")
        next(iter(sim.world.commands.values())).record["requested_by"] = {"id": "another"}
    else:
        await gateway.run("uptime")
    sim.fail("502", "POST", "commands")
    assert (await gateway.run("uptime"))["error_code"] == "outcome_unknown"


@pytest.mark.slow
async def test_a_run_stops_when_answers_keep_getting_lost():
    with Simulator(hosts=300) as sim:
        sim.fail("502", "POST", "commands", times=999)
        async with connect(sim) as gateway:
            result = await gateway.fleet(ONLINE, "uptime")
    assert result["run_id"] and "keep getting lost" in result["stopped_because"]
    assert result["data"]["counts"]["unknown"] == len(submits(sim)) <= 64


async def test_a_refusal_is_one_hosts_error_but_a_closed_gate_is_the_calls(sim, gateway):
    sim.world.policy.refuses = lambda command: command.host.name == "web-02"
    result = await gateway.fleet("web-*", "uptime")
    assert hosts_with(await gateway.call(CONTINUE, run_id=result["run_id"]), "error") == {"web-02"}
    assert result["status"] == "error" and len(submits(sim)) == 3
    async with connect(sim, sim.world.tenant.issue_jwt(), journal="other.db") as gated:
        assert (await gated.fleet("web-*", "uptime"))["code"] == "work_session_required"
        assert await gated.data("list_fleet_runs") == []


async def test_a_refused_credential_midway_still_reports_what_ran(sim, gateway):
    sim.fail("401", "GET", "commands", times=99)
    result = await gateway.call(RUN, server_ids=[WEB, API], command="uptime")
    assert result["data"]["counts"] == {"running": 2} and result["run_id"]


async def test_a_server_named_twice_runs_once(sim, gateway):
    result = await gateway.call(RUN, server_ids=[WEB, WEB.upper()], command="uptime", wait=False)
    assert (result["status"], result["duplicates_ignored"]) == ("running", 1)
    assert len(sim.world.runs) == 1


async def test_a_dry_run_shows_the_plan_and_asks_and_sends_nothing(sim):
    person = Person(False)
    async with connect(sim, client=person.client) as gateway:
        plan = (await gateway.fleet("all", "reboot", batch_size=5, dry_run=True))["data"]
    assert (plan["count"], plan["batches"], plan["offline"]) == (12, 3, "worker-01")
    assert not submits(sim) and not person.questions


async def test_grep_and_ok_exit_codes_shape_the_report(gateway):
    result = await gateway.fleet("api-*", f"seq 20; {IS_ACTIVE}", grep="^[a-z]", ok_exit_codes=[3])
    assert result["status"] == "success"
    assert {group["output"] for group in result["data"]["groups"]} == {"active\n", "failed\n"}


@pytest.mark.parametrize(
    ("output_in", "rows_hold_output"), [("chunks", True), ("result", False), ("both", False)]
)
async def test_output_is_found_wherever_alpacon_keeps_it(sim, gateway, output_in, rows_hold_output):
    sim.world.variants.output_in, sim.world.variants.rows_hold_output = output_in, rows_hold_output
    (group,) = (await gateway.fleet(ONLINE, "echo here"))["data"]["groups"]
    assert (group["count"], group["output"]) == (11, "here\n")


@pytest.mark.slow
async def test_a_run_with_large_outputs_can_be_collected(hundred):
    async with connect(hundred) as gateway:
        first = await gateway.fleet(ONLINE, "yes line | head -c 700000")
        again = await gateway.call(COLLECT, run_id=first["run_id"])
    assert first["status"] == again["status"] == "success" and len(again["data"]["groups"]) == 1


@pytest.mark.slow
async def test_a_service_token_follows_a_fleet_through_list_pages(hundred):
    async with connect(hundred, hundred.world.issue_token("service")) as gateway:
        assert (await gateway.fleet(ONLINE, "sleep 1; echo done"))["status"] == "success"
    assert len(hundred.requests) < 99 + 30


@pytest.mark.slow
async def test_a_run_that_cannot_fit_in_a_service_tokens_hour_says_so_first():
    with Simulator(hosts=1100) as sim:
        async with connect(sim, sim.world.issue_token("service")) as gateway:
            assert (await gateway.fleet("all", "true"))["error_code"] == "over_quota"
        assert not submits(sim) and len(requests(sim)) == 11
