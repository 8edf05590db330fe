"""What changed, which version, who did what and who may: each in one call."""

import time
from datetime import datetime

import pytest

from simulator.metrics import add_step
from simulator.server import Simulator
from simulator.story import CULPRIT, add_history, past_command
from simulator.web import iso
from tests.support import DB, WEB, connect
from tools.alpacon.host_names import terms_of, unfold
from utils.errors import AuthError

pytestmark = pytest.mark.anyio

HOUR_S = 3600


@pytest.fixture
def story(sim):
    add_history(sim.world)


def requests_to(sim, part):
    return [request for request in sim.requests if part in request.path]


def ignore_in_queries(monkeypatch, sim, name):
    route = sim._route

    def without_it(request):
        request.query.pop(name, None)
        return route(request)

    monkeypatch.setattr(sim, "_route", without_it)


def names_in(folded):
    return {name for term in terms_of(folded) for name in unfold(term)}


@pytest.mark.parametrize("bare_arrays", [True, False])
async def test_the_host_that_stepped_is_named_with_its_onset_and_the_command(
    sim, story, bare_arrays
):
    sim.world.variants.bare_arrays = bare_arrays
    async with connect(sim, read_only=True) as gateway:
        changes = (await gateway.data("fleet_health", since="2h"))["changes"]
        triage = await gateway.data("triage_server", host="cache-01")
    (found,) = changes["ranked"]
    assert (found["host"], found["commands_near"][0]["command"]) == ("cache-01", CULPRIT)
    cpu, disk = found["changes"]
    assert cpu.startswith("CPU stepped up") and disk.startswith("Disk I/O on sda stepped up")
    (step,) = sim.world.tables["metric steps"].values()
    assert 0 <= datetime.fromisoformat(cpu.split()[-1][:-1]).timestamp() - step["at"] <= 60
    onsets = {finding["finding"].split()[-1] for finding in triage["findings"]}
    assert len(triage["findings"]) == 2 and onsets == {cpu.split()[-1]}
    assert [row["command"] for row in triage["commands_near_steps"]] == [CULPRIT]


async def test_changes_are_ranked_and_a_daily_one_is_set_apart(sim, gateway):
    began = time.time() - HOUR_S
    for name, points in (("web-01", 25), ("db-02", 50)):
        add_step(sim.world, sim.world.named(name), began, points)
    add_step(sim.world, sim.world.named("web-02"), began, 40, daily=True)
    add_step(sim.world, sim.world.named("web-03"), began - 4 * HOUR_S, 40)
    changes = (await gateway.data("fleet_health", since="2h", metric="cpu", top=1))["changes"]
    assert (changes["ranked"][0]["host"], changes["also_changed"]) == ("db-02", "web-01")
    assert changes["same_as_yesterday"] == "web-02" and "note" not in changes
    sim.world.variants.has_hourly_metrics = False
    changes = (await gateway.data("fleet_health", since="2h", hosts="web-*"))["changes"]
    assert changes["hosts_changed"] == 2 and "daily" in changes["note"]


async def test_what_could_not_be_read_is_said(sim, story):
    async with connect(sim, sim.world.issue_token(scopes=["server:*", "metric:*"])) as gateway:
        health = await gateway.data("fleet_health", since="2h", hosts="cache-*")
        assert "403" in health["changes"]["ranked"][0]["commands_near"]["error"]
        assert "403" in health["alerts"]["error"] and health["metrics"]["servers"] == 2
    async with connect(sim) as gateway:
        sim.fail("403", path="proc/packages")
        report = (await gateway.data("fleet_inventory", package="openssl"))["package"]
        (unread,) = report["not_read"]
        assert not any(unread["hosts"] in names_in(group["hosts"]) for group in report["groups"])
        sim.fail("403", path="webftp-logs")
        assert [*(await gateway.call("timeline"))["not_read"]] == ["transfers"]
        sim.fail("403", path="sudo/policies")
        access = await gateway.call("access_report", host="web-01")
        assert [*access["not_read"]] == ["sudo_policies"] and "sudo_policies" not in access["data"]
        sim.fail("403", path="realtime/disk-usage")
        triage = await gateway.data("triage_server", server_id=WEB)
        assert "could not be read" in triage["findings"][0]["finding"]
        assert [disk["mount_point"] for disk in triage["disks"]] == ["/", "/data"]


async def test_a_sweep_that_would_spend_a_service_tokens_hour_says_so_first():
    with Simulator(hosts=600) as sim:
        async with connect(sim, sim.world.issue_token("service")) as gateway:
            for tool, arguments in (
                ("fleet_health", {"since": "2h", "hosts": "web-*,db-*"}),
                ("fleet_inventory", {"package": "openssl"}),
            ):
                error = await gateway.error(tool, **arguments)
                assert error["error_code"] == "over_quota" and "hosts" in error["next_action"]
            assert {request.path for request in sim.requests} == {"/api/servers/servers/"}
            sim.world.variants.bare_arrays = False
            paged = await gateway.error("fleet_health", since="2h", hosts="web-*", metric="cpu")
            assert "600 requests" in paged["message"]
            assert await gateway.data("fleet_inventory", hosts="web-[01-10]", package="openssl")


async def test_a_sweep_stops_when_the_quota_runs_out():
    with Simulator(hosts=200) as sim:
        async with connect(sim, sim.world.issue_token(hourly_quota=30)) as gateway:
            report = (await gateway.data("fleet_inventory", package="openssl"))["package"]
    unread = [name for part in report["not_read"] for name in names_in(part["hosts"])]
    assert len(unread) + sum(group["count"] for group in report["groups"]) == 200
    assert len(sim.requests) < 100


@pytest.mark.parametrize("ordering_works", [True, False])
async def test_the_worst_of_a_large_fleet_are_right_whether_or_not_alpacon_sorts(
    monkeypatch, ordering_works
):
    with Simulator(hosts=500) as sim:
        add_step(sim.world, sim.world.named("db-77"), 0, 60)
        if not ordering_works:
            ignore_in_queries(monkeypatch, sim, "ordering")
        async with connect(sim) as gateway:
            quick = (await gateway.data("fleet_health"))["metrics"]
            assert len(sim.requests) == (8 if ordering_works else 13)
            assert quick == (await gateway.data("fleet_health", hosts="all"))["metrics"]
    assert (
        quick["cpu"]["worst"][0]["name"] == "db-77" and quick["disk-usage"]["over_threshold"] == 5
    )


async def test_hosts_are_grouped_by_version_rare_ones_first(gateway):
    report = await gateway.data("fleet_inventory", package="OpenSSL", account="postgres")
    old, usual = report["package"]["groups"]
    assert (old["version"], old["hosts"], usual["count"]) == ("3.0.2", "db-02,web-02", 10)
    assert report["account"]["groups"][0]["hosts"] == "db-[01-03]"
    near = (await gateway.data("fleet_inventory", hosts="web-01", package="ssl"))["package"]
    assert (near["groups"][0]["version"], near["similar"]) == ("not listed", ["openssl"])
    glob = (await gateway.data("fleet_inventory", hosts="web-01", package="*ssl"))["package"]
    assert glob["groups"][0]["version"] == "openssl 3.0.13"
    assert (await gateway.data("fleet_inventory"))["os"][0]["count"] == 12


async def test_a_timeline_merges_the_logs_for_a_host_or_a_person(sim, story, gateway):
    by_host = (await gateway.data("timeline", host="db-01", since="22h", until="10h"))["entries"]
    kinds = [next(k for k in ("work_session", "command", "transfer") if k in e) for e in by_host]
    assert kinds == ["work_session", "command", "transfer", "command"]
    by_user = (await gateway.data("timeline", user="user2"))["entries"]
    assert [entry | {"hosts": "db-01"} for entry in by_host] == by_user
    during = (await gateway.data("timeline", hosts="db-*", since="19.5h", until="10h"))["entries"]
    assert [entry["work_session"] for entry in during] == ["Drop an unused index"]
    (rollout,) = (await gateway.data("timeline", since="6h", until="4h"))["entries"]
    assert (rollout["hosts"], rollout["times"]) == ("web-[01-03]", 3)


async def test_a_change_is_about_the_host_that_it_names(sim, gateway):
    for name in ("db-01", "db-011"):
        sim.world.add("audit/activity", action="update", description=f"Renamed {name}.")
    entries = (await gateway.data("timeline", host="db-01"))["entries"]
    assert [entry["change"][-6:] for entry in entries if "change" in entry] == ["db-01."]


@pytest.fixture
def long_past(sim):
    """A command and a transfer on db-01 every hour for 3,000 hours, by two people in turn."""
    world, now = sim.world, time.time()
    people = [{"id": user["id"], "name": user["username"]} for user in world.rows("iam/users")[:2]]
    world.tables["history/webftp-logs"].clear()
    for hour in range(3000, 0, -1):
        by, ago_s = people[hour % 2], (hour - 0.5) * HOUR_S
        past_command(world, world.host(DB), f"job {hour}", by, ago_s)
        moved = {"file_name": f"file {hour}", "action": "upload", "added_at": iso(now - ago_s)}
        world.add("history/webftp-logs", server=world.host(DB).ref, user=by, **moved)


async def test_a_log_is_walked_only_as_far_as_the_window_needs(sim, long_past, gateway):
    moved = await gateway.call("list_webftp_logs", since="150h", until="146h")
    assert [row["file_name"] for row in moved["data"]["results"]] == [
        f"file {n}" for n in range(147, 151)
    ]
    assert (
        moved["pagination"]["complete"] and moved["data"]["count"] == 4 and len(sim.requests) == 2
    )
    entries = (await gateway.data("timeline", since="2502h", until="2499h"))["entries"]
    assert [e["command"] for e in entries if "command" in e] == ["job 2502", "job 2501", "job 2500"]
    assert len(requests_to(sim, "events/commands")) <= 12  # of 26 pages


@pytest.mark.slow
async def test_following_a_cut_timeline_loses_no_entry(long_past, gateway):
    seen, arguments = set(), {"host": "db-01", "since": "450h", "max_chars": 20_000}
    while True:
        result = await gateway.call("timeline", **arguments)
        assert "truncated" not in result
        seen |= {
            entry.get("command") or entry.get("transfer") for entry in result["data"]["entries"]
        }
        if "call_again_with" not in result:
            break
        arguments |= result["call_again_with"]
    assert seen - {None} == {
        f"{what} {n}" for what in ("job", "upload file") for n in range(1, 451)
    }


async def test_a_window_beyond_the_walk_is_not_called_empty(monkeypatch, long_past, gateway):
    monkeypatch.setattr("tools.alpacon.history.MAX_SIFTED_PAGES", 3)
    result = await gateway.call("timeline", since="2502h", until="2499h")
    assert "too far back" in result["not_read"]["transfers"]


async def test_work_sessions_are_listed_by_person_and_overlap(story, gateway):
    async def titles(**filters):
        return [
            row["title"] for row in (await gateway.data("work_session_list", **filters))["results"]
        ]

    assert await titles(user="user2", since="20h") == ["Drop an unused index"]
    assert await titles(since="18h") == await titles(until="22h") == await titles(user="me") == []


async def test_access_is_joined_for_a_person_and_for_a_host(sim, story, gateway):
    asked = {"scopes": ["sudo"], "hosts": "db-01", "expires_at": "1h", "description": "Mine"}
    await gateway.call("work_session_create", **asked)
    leaver = await gateway.call("access_report", user="user1")
    (group,), (terminal,) = leaver["data"]["groups"], leaver["data"]["terminals"]
    assert (group["hosts"], terminal["hosts"]) == ("web-[01-03]", "cache-01")
    assert leaver["data"]["sudo_policies"] == leaver["data"]["work_sessions"] == []
    assert "tokens" in leaver["not_read"] and "tokens" not in leaver["data"]
    await gateway.data("remove_iam_member", membership_id=group["membership_id"])
    web = await gateway.data("access_report", host="web-01")
    assert sorted(web["groups"][0]["members"]) == ["user2", "user3"]
    assert web["administrators"]["superuser"] == ["operator"] and len(web["sudo_policies"]) == 3
    assert web["tokens"][0]["command_acls"] == ["uptime"] and not web["work_sessions"]
    mine = await gateway.data("access_report", user="me", host="db-01")
    assert [session["for"] for session in mine["work_sessions"]] == ["Mine"]
    assert mine["tokens"] == mine["sudo_policies"] == []
    assert len((await gateway.data("access_report", user="me"))["tokens"]) == 3


@pytest.mark.slow
async def test_each_question_fits_one_result_on_a_thousand_hosts():
    with Simulator(hosts=1000) as sim:
        add_history(sim.world)
        async with connect(sim) as gateway:
            for tool, arguments, shown in (
                ("fleet_health", {"since": "1h", "metric": "cpu"}, CULPRIT),
                ("fleet_inventory", {"package": "openssl"}, "'count': 100"),
                ("timeline", {}, "web-[01-200]"),
                ("access_report", {}, "cache-[01-200]"),
            ):
                result = await gateway.call(tool, **arguments)
                assert shown in str(result) and len(str(result)) < 8000, tool


async def test_commands_are_listed_by_person_and_time_page_by_page(sim, long_past, gateway):
    asked = {"host": "db-01", "user": "user3", "since": "20h", "until": "10h", "limit": 3}
    first = await gateway.call("list_commands", **asked)
    second = await gateway.call("list_commands", **asked, **first["call_again_with"])
    rows = first["data"]["results"] + second["data"]["results"]
    assert [row["line"] for row in rows] == [f"job {n}" for n in range(12, 21, 2)]
    assert "call_again_with" not in second and len(requests_to(sim, "events/commands")) == 2


async def test_a_row_without_its_output_does_not_say_that_there_was_none(sim, story, gateway):
    sim.world.variants.rows_hold_output = False
    listed = await gateway.call("list_commands", host="cache-01")
    (row,) = listed["data"]["results"]
    assert "result" not in row and "get_command" in listed["note"] and row["username"]


async def test_a_listed_output_does_not_show_its_commands_variables(sim, gateway):
    record = past_command(sim.world, sim.world.host(DB), "printenv", sim.world.me, 60)
    record["env"] = {"PLAIN": "made-up-value"}
    sim.world.commands[record["id"]].run.output = "made-up-value\n"
    assert "made-up" not in str(await gateway.data("list_commands"))


async def test_a_filter_or_an_order_that_alpacon_lacks_changes_no_answer(
    monkeypatch, sim, long_past, gateway
):
    ignore_in_queries(monkeypatch, sim, "requested_by")
    rows = (await gateway.data("list_commands", user="user3", since="4h"))["results"]
    assert [row["line"] for row in rows] == ["job 2", "job 4"]
    log = sim.world.tables["history/webftp-logs"]
    sim.world.tables["history/webftp-logs"] = dict(reversed(log.items()))
    assert (await gateway.data("list_webftp_logs", since="4h"))["count"] == 4


async def test_a_timeline_has_no_stretch_that_one_log_does_not_cover(sim, long_past, gateway):
    sim.world.tables["history/webftp-logs"].clear()
    old = {"server": sim.world.host(DB).ref, "added_at": iso(time.time() - 400 * HOUR_S)}
    sim.world.add("history/webftp-logs", **old, file_name="early.sql")
    result = await gateway.call("timeline", host="db-01", since="500h", max_chars=500_000)
    assert "early.sql" not in str(result) and result["call_again_with"]


async def test_without_mfa_a_step_is_shown_but_no_command(monkeypatch, story, gateway):
    async def is_due(identity, target, action):
        raise AuthError("MFA is due.", status=401, code="auth_mfa_required")

    monkeypatch.setattr("utils.handler.identity.LocalIdentity.require_mfa", is_due)
    triage = await gateway.data("triage_server", host="cache-01")
    assert "stepped up" in str(triage["findings"]) and CULPRIT not in str(triage)
    assert triage["commands_near_steps"] == [{"error": "MFA is due."}]
