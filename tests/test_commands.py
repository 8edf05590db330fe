import asyncio
import itertools
import logging

import httpx2
import pytest
from mcp import types

from tests.support import LATER, OFFLINE, WEB, Progress, connect, requests, submits, until, writes
from utils.handler.waiting import poll_delay

pytestmark = pytest.mark.anyio

RISKY = "systemctl restart nginx && echo restarted"


async def test_find_a_server_and_run_a_command(sim, era):
    async with connect(sim, era=era) as gateway:
        (found,) = (await gateway.data("list_servers", name="DB-01"))["results"]
        progress = Progress()
        result = await gateway.run("sleep 0.4; hostname", found["id"], progress=progress)
    assert (result["status"], result["data"]["result"]) == ("success", "db-01\n")
    steps = [done for done, _, _ in progress]
    assert steps and steps == sorted(set(steps))


@pytest.mark.parametrize(
    ("line", "server", "status", "code"),
    [
        ("echo no; exit 3", WEB, "failed", "nonzero_exit"),
        ("sudo whoami", WEB, "failed", "sudo_no_worksession_policy"),
        ("rm -rf /", WEB, "error", "command_denied"),
        ("PGPASSWORD=x psql", WEB, "error", "command_inline_credential"),
    ],
)
async def test_each_outcome_is_distinct_and_has_a_next_step(gateway, line, server, status, code):
    result = await gateway.run(line, server)
    assert (result["status"], result["error_code"]) == (status, code)
    assert result.get("next_action") or result["sudo_hint"]


async def test_a_submit_that_is_answered_with_an_object_is_followed_too(sim, gateway):
    sim.world.variants.submit_returns_array = False
    assert (await gateway.run("hostname"))["data"]["result"] == "web-01\n"


async def test_a_sudo_denial_is_shown_even_when_the_line_exits_0(gateway):
    result = await gateway.run("sudo whoami; echo carried on")
    assert result["status"] == "success" and "SUDO_NO_WORKSESSION_POLICY" in result["sudo_hint"]


async def test_a_name_is_refused_before_any_request(sim, gateway):
    assert "`host`" in (await gateway.run("uptime", "web-01"))["message"]
    assert not sim.requests


async def test_purpose_then_approval_then_one_run(sim, gateway):
    asked = await gateway.run(RISKY)
    assert asked["status"] == "purpose_required" and 0 < asked["deadline_seconds"] <= 60
    command = {"command_id": asked["command_id"]}
    held = await gateway.call("state_command_purpose", **command, purpose="It hangs")
    assert held["status"] == "pending_approval" and not sim.world.runs
    assert (await gateway.call("get_command", **command, timeout=0))["status"] == "pending_approval"

    waiting = asyncio.create_task(gateway.data("get_command", **command))
    async with httpx2.AsyncClient(base_url=sim.url) as browser:  # as a person would
        row = (await browser.get("/console/rows")).json()[-1]
        await browser.post(f"/console/{row['id']}/approved")
    assert (await waiting)["result"] == "restarted\n"
    assert len(sim.world.runs) == 1


async def test_a_rejection_is_final(sim, gateway):
    held = await gateway.run(RISKY, purpose="Because")
    sim.decide_latest("rejected")
    result = await gateway.error("get_command", command_id=held["command_id"])
    assert result["error_code"] == "command_rejected" and not sim.world.runs


@pytest.mark.slow
async def test_a_slow_command_gives_its_output_so_far_and_resumes(sim, gateway):
    running = await gateway.run("seq 1000; sleep 3", timeout=1)
    assert running["status"] == "running" and running["data"]["result"].startswith("1\n2\n")
    done = await gateway.data("get_command", command_id=running["command_id"])
    assert done["result"].endswith("1000\n") and len(sim.world.runs) == 1


async def test_a_far_off_schedule_is_not_waited_for(sim, gateway):
    assert (await gateway.run("uptime", scheduled_at=LATER))["data"]["status"] == "scheduled"
    assert len(requests(sim)) == 2


@pytest.mark.slow
async def test_polling_rides_out_errors_and_a_fatal_one_carries_the_id(sim, gateway):
    sim.fail("503", "GET", "commands", times=5)
    assert (await gateway.run("echo fine"))["status"] == "success"
    sim.fail("401", "GET", "commands")
    error = await gateway.run("echo fine")
    assert error["command_id"] in sim.world.commands and "never submit" in error["resume"]


@pytest.mark.slow
async def test_cancelling_stops_the_polling(sim, era):
    async with connect(sim, era=era) as gateway:
        call = asyncio.create_task(gateway.run("sleep 30"))
        while len(requests(sim)) < 3:
            await asyncio.sleep(0.01)
        call.cancel()
        await asyncio.sleep(0.5)
        settled = len(requests(sim))
        await asyncio.sleep(0.5)
        assert len(requests(sim)) == settled


@pytest.mark.parametrize("output_in", ["result", "chunks", "both"])
@pytest.mark.slow
async def test_five_megabytes_give_head_and_tail(sim, gateway, output_in):
    sim.world.variants.output_in = output_in
    result = await gateway.run("seq 750000")
    shown = result["data"]["result"]
    assert shown.startswith("1\n2\n") and shown.endswith("\n750000\n") and "cut by gateway" in shown
    assert len(requests(sim)) < 9  # the middle was not fetched
    if output_in != "chunks":
        row = (await gateway.data("list_commands"))["results"][0]
        assert len(row["result"]) < 600 and row["result"].endswith("750000\n")


@pytest.mark.slow
async def test_long_output_can_be_searched_and_paged_without_loss(gateway):
    command = {"command_id": (await gateway.run("seq 300000"))["command_id"]}
    found = await gateway.data("get_command", **command, grep="^150000$", context=1)
    assert found["result"] == "149999-149999\n150000:150000\n150001-150001\n"
    ranged = await gateway.data("get_command", **command, start_line=200000, max_lines=2)
    assert ranged["result"] == "200000\n200001\n"
    text, offset = "", 0
    while offset is not None:
        page = await gateway.data("get_command", **command, offset=offset, max_chars=900_000)
        text, offset = text + page["result"], page.get("next_offset")
    assert text == "".join(f"{n}\n" for n in range(1, 300001))


async def test_chunks_that_arrive_after_the_finish_are_not_missed(sim, gateway):
    sim.world.variants.output_in, sim.world.variants.chunk_delay_s = "chunks", 0.12
    assert (await gateway.run("echo late"))["data"]["result"] == "late\n"


async def test_escapes_and_tokens_in_output_are_removed(sim, gateway):
    hostile = f"\x1b[2J\x1b]0;title\x07red\u202e\U000e0041 {gateway.token} 한글\n"
    sim.world.host(WEB).files["/x"] = hostile.encode()
    assert (await gateway.run("cat /x"))["data"]["result"] == "red [masked by gateway] 한글\n"


async def test_no_line_or_env_value_reaches_the_log_or_a_listing(gateway, caplog):
    caplog.set_level(logging.DEBUG, "gateway")
    await gateway.run(
        "echo private-line", env={"KEY": "private-value"}, data='{"a": "private-data"}'
    )
    assert caplog.records[-1].fields["outcome"] == "success"
    assert "private" not in str([vars(record) for record in caplog.records])
    listed = str(await gateway.data("list_commands", fields=["all"]))
    assert "private-value" not in listed and "private-data" not in listed


def poll_times(start, until, frugal):
    times = itertools.accumulate(
        itertools.count(), lambda t, _: t + poll_delay(t, frugal), initial=start
    )
    return list(itertools.takewhile(lambda t: t < until, times))[1:]


def test_the_polling_schedule():
    assert max(b - a for a, b in itertools.pairwise(poll_times(0.001, 30, False))) <= 1.001
    # A 60 s command: submit, polls, last poll and chunks; then the same again, resumed.
    first, resumed = poll_times(0, 45, True), poll_times(15, 30, True)
    assert 1 + len(first) + 2 + 1 + len(resumed) + 2 <= 20


@pytest.mark.slow
async def test_a_service_token_polls_sparingly(sim):
    async with connect(sim, sim.world.issue_token("service")) as gateway:
        assert (await gateway.run("sleep 1.5; echo ok"))["status"] == "success"
    assert len(requests(sim)) <= 4


async def test_the_work_session_gate_and_sudo_policies(sim):
    async with connect(sim, sim.world.tenant.issue_jwt()) as gateway:
        assert (await gateway.run("uptime"))["code"] == "work_session_required"
        asked = await gateway.call(
            "work_session_create",
            scopes=["command"],
            servers=[WEB],
            expires_at=LATER,
            description="Fix",
        )
        session, under = (
            {"session_id": asked["session_id"]},
            {"work_session_id": asked["session_id"]},
        )
        assert (await gateway.run("uptime", **under))["code"] == "work_session_not_active"
        waited = await gateway.call("work_session_wait", **session, timeout=0)
        assert waited["status"] == "pending_approval"
        sim.decide_latest()
        assert (await gateway.data("work_session_wait", **session))["status"] == "active"
        for pattern in ("whoami", "uptime"):
            policy = {"commands": [pattern], "reason": "Needed"}
            added = await gateway.call("work_session_add_sudo_policy", **session, **policy)
            assert added["category"] == "WORK_SESSION_MOD_PENDING"
            sim.decide_latest()
        assert (await gateway.run("sudo whoami", **under))["status"] == "success"


async def test_an_explicit_work_session_beats_the_default(sim, monkeypatch):
    monkeypatch.setenv("ALPACON_WORK_SESSION", "default")
    async with connect(sim) as gateway:
        for given in ({}, {"work_session_id": " "}, {"work_session_id": "mine"}):
            await gateway.run("uptime", **given)
    sent = [body["work_session"] for body in submits(sim)]
    assert sent == ["default", "default", "mine"]


async def test_a_script_runs_only_if_the_host_has_the_same_bytes(sim, gateway):
    script = {"server_id": WEB, "path": "/opt/a.sh"}
    missing = await gateway.error("execute_file", **script, content="echo a\n")
    assert missing["error_code"] == "file_open_failed"
    assert (await gateway.data("execute_file", **script, content="echo a\n", write_file=True))[
        "result"
    ] == "a\n"
    sim.requests.clear()
    kept = await gateway.error("execute_file", **script, content="echo b\n", write_file=True)
    assert "overwrite=true" in kept["next_action"]
    assert ("POST", "/api/events/commands/") not in writes(sim)
    assert (await gateway.data("execute_file", **script, read_from_server=True))["result"] == "a\n"


async def test_summarize_uses_the_clients_model_or_says_that_it_cannot(sim, gateway, era):
    command = {"command_id": (await gateway.run("seq 20000"))["command_id"], "summarize": True}
    plain = await gateway.data("get_command", **command)
    assert "no sampling" in plain["summary_note"] and plain["result"].endswith("20000\n")

    async def model(context, params):
        text = f"It ends with {params.messages[0].content.text.split()[-1]}."
        return types.CreateMessageResult(
            role="assistant", content=types.TextContent(text=text), model="m"
        )

    async with connect(sim, era=era, client={"sampling_callback": model}) as sampling:
        condensed = await sampling.data("get_command", **command)
    assert condensed["summary"] == "It ends with 20000." and "result" not in condensed


async def test_an_offline_host_named_is_sent_nothing_and_one_by_id_says_so(sim, gateway):
    refused = await gateway.error("execute_command", host="worker-01", command="uptime")
    assert refused["error_code"] == "offline" and not submits(sim)
    queued = await gateway.run("uptime", OFFLINE, timeout=0)
    assert queued["status"] == "running" and "any later time" in queued["message"]


async def test_a_named_account_gets_no_default_group_and_env_goes_as_text(sim, gateway):
    assert (await gateway.run("whoami", username="postgres"))["status"] == "success"
    assert (await gateway.run("true", env={"N": 8, "ON": True}))["status"] == "success"
    named, usual = submits(sim)
    assert "groupname" not in named and usual["groupname"] == "alpacon"
    assert usual["env"] == {"N": "8", "ON": "true"}


@pytest.mark.parametrize(
    "who", [{"username": "ghost"}, {"username": "root", "groupname": "alpacon"}]
)
async def test_a_command_that_never_started_is_not_said_to_have_run(sim, gateway, who):
    result = await gateway.run("uptime", **who)
    assert (result["status"], result["error_code"]) == ("error", "never_started")
    assert not sim.world.runs


async def test_a_hang_from_data_that_is_no_object_is_named(gateway):
    assert "not a JSON object" in (await gateway.run("cat", data="text", timeout=0))["message"]


async def test_ok_exit_codes_make_a_success_that_keeps_its_code(gateway):
    result = await gateway.run("exit 3", ok_exit_codes=[3])
    assert (result["status"], result["data"]["exit_code"]) == ("success", 3)
    assert (await gateway.call("get_command", command_id=result["command_id"]))[
        "status"
    ] == "failed"


async def test_a_sudo_approval_is_waited_for_without_running_again(sim, gateway):
    sim.world.policy.sudo_needs_approval = lambda command: True
    denied = await gateway.run("sudo whoami")
    assert "get_command waits" in denied["sudo_hint"]
    waiting = asyncio.create_task(gateway.call("get_command", command_id=denied["command_id"]))
    polled = len(requests(sim))
    await until(lambda: len(requests(sim)) > polled + 1)
    sim.decide_latest()
    assert "now granted" in (await waiting)["sudo_hint"] and len(submits(sim)) == 1


STAGES = (
    "echo one; printf 'REA'; sleep 0.2; echo DY; while [ ! -e go ]; do sleep 0.05; done; echo two"
)


@pytest.mark.parametrize("output_in", ["chunks", "both"])
async def test_until_ends_the_wait_and_a_cursor_gives_only_what_is_new(
    sim, gateway, real_host, output_in
):
    web, sim.world.variants.output_in = real_host("web-01"), output_in
    first = await gateway.run(STAGES, until="^READY$")
    assert (first["status"], first["until_matched"]) == ("running", True)
    assert first["data"]["result"] == "one\nREADY\n"
    web.put("/srv/go", "")
    command = {"command_id": first["command_id"]}
    rest = await gateway.call("get_command", **command, after=first["cursor"])
    assert (rest["status"], rest["data"]["result"]) == ("success", "two\n")
    assert (await gateway.data("get_command", **command, after=rest["cursor"]))["result"] == ""


async def test_a_secret_that_a_cursor_cuts_stays_masked(gateway, real_host):
    web = real_host("web-01")
    line = "printf 'DB_PASSWORD=hunter2hunter'; while [ ! -e go ]; do sleep 0.05; done; echo 2tail"
    first = await gateway.run(line, until="DB_PASS")
    web.put("/srv/go", "")
    rest = await gateway.data("get_command", command_id=first["command_id"], after=first["cursor"])
    assert "hunter" not in str(first) and "2tail" not in rest["result"]


async def test_env_values_stay_masked_in_a_later_read(sim, gateway, real_host):
    real_host("web-01")
    first = await gateway.run("echo $K", env={"K": "plain-looking-value"})
    later = await gateway.data("get_command", command_id=first["command_id"])
    assert first["data"]["result"] == later["result"] == "[masked by gateway]\n"


@pytest.mark.slow
async def test_a_silent_api_ends_the_call_with_a_way_on(sim):
    async with connect(sim, request_timeout=300) as gateway:
        sim.fail("stall", "GET", "servers")
        assert (await gateway.run("true", None, host="web-01", timeout=0))[
            "error_code"
        ] == "timeout"
        sim.fail("stall-applied", "POST", "commands")
        slow = await gateway.run("hostname", timeout=0)
        assert slow["status"] == "running" and slow["run_id"]
        assert (await gateway.run("hostname"))["data"]["result"] == "web-01\n"
    assert len(sim.world.runs) == 1


@pytest.mark.parametrize("first_wait", [{"until": "^x"}, {"timeout": 0}])
@pytest.mark.parametrize("output_in", ["chunks", "both"])
async def test_half_a_secret_at_the_end_of_a_full_chunk_is_held_back(
    sim, gateway, first_wait, output_in
):
    sim.world.variants.output_in = output_in
    start = "x\n" * 2035 + "see postgres://app:hunter2"
    assert len(start) == 4096
    command = {"command_id": (await gateway.run("sleep 600", timeout=0))["command_id"]}
    run = sim.world.commands[command["command_id"]].run
    run.stream(start)
    first = await gateway.call("get_command", **command, **first_wait)
    run.stream("hunter2@db/app\n")
    run.output, run.seconds = start + "hunter2@db/app\n", 0
    rest = await gateway.data("get_command", **command, after=first["cursor"])
    assert first["data"]["result"].endswith("x\nsee ")
    assert rest["result"] == "postgres://app:[masked by gateway]@db/app\n"
