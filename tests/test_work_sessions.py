"""Work sessions, terminals and system actions report what really happened."""

import asyncio

import pytest

from tests.scenes.questions import open_terminal
from tests.support import LATER, WEB, Person, connect, writes

pytestmark = pytest.mark.anyio


@pytest.fixture
async def session(sim, gateway):
    asked = {"scopes": ["command"], "hosts": "web-01", "expires_at": LATER, "description": "Job"}
    created = await gateway.call("work_session_create", **asked)
    sim.decide_latest()
    return {"session_id": created["session_id"]}


async def ask_for_sudo(gateway, session):
    held = await gateway.call("work_session_add_sudo_policy", **session, commands=["x"], reason="x")
    assert held["status"] == "pending_approval"


@pytest.mark.parametrize("verdict", ["rejected", "expired"])
async def test_a_change_that_was_refused_before_the_wait_is_no_success(
    sim, gateway, session, verdict
):
    await ask_for_sudo(gateway, session)
    sim.decide_latest(verdict)
    error = await gateway.error("work_session_wait", **session)
    assert verdict in error["message"] and error["data"]["status"] == "active"
    await ask_for_sudo(gateway, session)
    sim.decide_latest()
    assert (await gateway.data("work_session_wait", **session))["sudo_policies"]


@pytest.mark.slow
@pytest.mark.parametrize(("verdict", "status"), [("rejected", "error"), ("approved", "success")])
async def test_without_the_approvals_list_the_session_itself_tells(
    sim, gateway, session, verdict, status
):
    await ask_for_sudo(gateway, session)
    sim.fail("403", path="approvals/approvals")
    sim.requests.clear()
    waiting = asyncio.create_task(gateway.call("work_session_wait", **session))
    while len(sim.requests) < 2:
        await asyncio.sleep(0.01)
    sim.decide_latest(verdict)
    assert (await waiting)["status"] == status


async def test_an_expiry_that_alpacon_would_ignore_is_refused(sim, gateway, session):
    sim.requests.clear()
    error = await gateway.error("work_session_update", **session, expires_at="2h", title="New")
    assert "work_session_extend" in error["next_action"] and not writes(sim)
    sim.fail("403", "GET", "work-sessions")  # as if it were approved just after the look
    error = await gateway.error("work_session_update", **session, expires_at="2h", title="New")
    assert (error["error_code"], error["data"]["title"]) == ("expiry_not_changed", "New")


@pytest.mark.parametrize("tool", ["reboot_system", "shutdown_system", "upgrade_system"])
async def test_a_system_action_is_confirmed_and_never_queued_for_an_offline_host(
    sim, gateway, tool
):
    person = Person(False)
    async with connect(sim, client=person.client) as asking:
        assert (await asking.error(tool, host="web-01"))["error_code"] == "not_confirmed"
        assert "offline" in (await asking.error(tool, host="worker-01"))["message"]
        assert "offline" in (await gateway.error(tool, host="worker-01"))["message"]
        assert not writes(sim) and len(person.questions) == 1 and '"web-01"' in person.questions[0]
        person.answer = True
        queued = await asking.call(tool, host="web-01")
    assert sim.world.commands[queued["command_id"]].record["line"] == tool


async def test_anyones_terminal_is_listed_and_closed_and_a_session_revoked(sim, gateway, session):
    theirs = open_terminal(sim.world, user={"id": "someone", "name": "Someone"})
    mine = open_terminal(sim.world)
    mine["added_at"] = "2020-01-01T00:00:00Z"
    assert (await gateway.data("list_terminals", server_id=WEB))["count"] == 2
    assert (await gateway.data("list_terminals", host="db-01"))["count"] == 0
    await gateway.error("close_terminal", terminal_id=theirs["id"])
    await gateway.data("close_terminal", terminal_id=theirs["id"], force=True)
    assert [row["id"] for row in (await gateway.data("list_terminals"))["results"]] == [mine["id"]]
    assert (await gateway.data("work_session_revoke", **session))["status"] == "revoked"
