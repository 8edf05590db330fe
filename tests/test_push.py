"""The push channel: a hint that saves polls, and costs only time when it fails."""

import logging

import pytest

from tests.support import connect, requests, until
from tools.alpacon import follow

pytestmark = pytest.mark.anyio


async def warm_up(sim, gateway):
    """Until a fin has come through the channel."""
    while not any(channel.frames_sent for channel in sim.world.channels.values()):
        await gateway.run("sleep 0.1")
    await gateway.run("sleep 0.1")
    sim.requests.clear()


@pytest.mark.slow
async def test_a_pushed_end_replaces_the_polls(sim, gateway, monkeypatch):
    monkeypatch.setattr(follow, "FIRST_PUSHED_POLL_S", 600)  # only the fin can end this wait
    await warm_up(sim, gateway)
    assert (await gateway.run("sleep 0.7; echo done"))["data"]["result"] == "done\n"
    assert len(sim.requests) == 2


@pytest.mark.slow
async def test_a_hold_is_found_although_nothing_is_pushed_for_it(sim, gateway):
    await warm_up(sim, gateway)
    assert (await gateway.run("reboot", purpose="Kernel"))["status"] == "pending_approval"


@pytest.mark.parametrize(
    "variant",
    [
        {"push_copies": 0},
        {"push_copies": 2},
        {"push_delay_s": 1},
        {"push_breaks": True},
        {"record_lag_s": 0.3},
    ],
    ids=str,
)
@pytest.mark.slow
async def test_a_channel_that_turns_bad_changes_no_result(sim, gateway, variant):
    await warm_up(sim, gateway)
    vars(sim.world.variants).update(variant)
    for number in range(3):
        assert (await gateway.run(f"sleep 0.1; echo {number}"))["data"]["result"] == f"{number}\n"


@pytest.mark.parametrize("status", [403, 404])
@pytest.mark.slow
async def test_a_refused_channel_is_asked_for_once(sim, gateway, status):
    sim.world.variants.push_refused_with = status
    for _ in range(3):
        assert (await gateway.run("sleep 0.1"))["status"] == "success"
    assert len(sim.requests) - len(requests(sim)) == 1


async def test_a_command_never_waits_for_the_channel(sim, gateway):
    sim.fail("stall", "POST", "events/sessions")
    assert (await gateway.run("true", timeout=2))["status"] == "success"


async def test_each_credential_has_its_own_socket_which_is_closed_and_never_logged(sim, caplog):
    caplog.set_level(logging.DEBUG, "gateway")
    tokens = [sim.world.issue_token("login") for _ in range(2)]
    other = {"ALPACON_MCP_AP1_OTHER_URL": sim.url, "ALPACON_MCP_AP1_OTHER_TOKEN": tokens[1]}
    async with connect(sim, variables=sim.variables(tokens[0]) | other) as gateway:
        for workspace in ("demo", "other"):
            await gateway.run("true", workspace=workspace)
        channels = sim.world.channels.values()
        await until(lambda: [channel.state for channel in channels] == ["connected"] * 2)
    assert len({channel.owner for channel in channels}) == 2
    assert {channel.state for channel in channels} == {"deleted"}
    assert not any(channel.secret in caplog.text for channel in channels)


async def test_a_socket_that_others_could_read_is_not_opened(sim, gateway, monkeypatch):
    dialled = []
    monkeypatch.setattr("tools.alpacon.push.Channel._connect", lambda _, url: dialled.append(url))
    session = {"id": "s1", "channel_id": "c1", "websocket_url": "ws://push.invalid/secret/"}
    sim.fail("201", "POST", "events/sessions", body=session)
    await gateway.run("true")
    await until(lambda: any(sent.method == "DELETE" for sent in list(sim.requests)))
    assert not dialled


@pytest.mark.slow
async def test_read_only_mode_opens_no_channel(sim, gateway):
    sim.world.variants.push_refused_with = 404
    running = await gateway.run("sleep 600", timeout=0)
    sim.requests.clear()
    async with connect(sim, read_only=True) as reader:
        await reader.call("get_command", command_id=running["command_id"], timeout=1)
    assert {sent.method for sent in sim.requests} == {"GET"}
