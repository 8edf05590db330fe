"""The simulator's push channel, and what it lets a token do."""

import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support import DB, WEB
from tests.test_simulator import Alpacon


@pytest.fixture
def api(sim):
    with Alpacon(sim) as client:
        yield client


@pytest.fixture
def session(api):
    return api.post("events/sessions/", json={}).json()


@pytest.fixture
def socket(api, session):
    with connect(session["websocket_url"], proxy=None) as opened:
        assert subscribe(api, session, "command_fin", WEB).status_code == 201
        yield opened


def subscribe(api, session, event_type, target):
    body = {"channel": session["channel_id"], "event_type": event_type, "target_id": target}
    return api.post("events/subscriptions/", json=body)


def payload(socket):
    return json.loads(socket.recv(30))["payload"]


def test_a_channel_carries_what_was_subscribed_to_and_replays_nothing(sim, api, session, socket):
    api.run("true", server=DB)
    subscribe(api, session, "command_fin", DB)
    sim.world.policy.holds = lambda command: True
    held = api.submit("echo hello")
    subscribe(api, session, "command_output", held)
    sim.decide_latest()
    assert payload(socket) == {"command_id": held, "seq": 0, "content": "hello\n"}
    assert payload(socket) == {"id": held}


def test_a_url_works_once_and_a_session_serves_one_credential(sim, api, session):
    assert subscribe(api, session, "command_fin", WEB).status_code == 400
    with connect(session["websocket_url"], proxy=None) as socket:
        with Alpacon(sim) as other:
            assert subscribe(other, session, "command_fin", WEB).status_code == 404
        with pytest.raises(InvalidStatus):
            connect(session["websocket_url"], proxy=None)
        assert api.delete(f"events/sessions/{session['id']}/").status_code == 204
        with pytest.raises(ConnectionClosed):
            socket.recv(30)


def test_a_fin_can_come_twice_and_before_the_record_ends(sim, api, socket):
    sim.world.variants.push_copies, sim.world.variants.record_lag_s = 2, 600
    command = api.submit("true")
    assert payload(socket) == payload(socket) == {"id": command}
    assert api.record(command)["status"] == "running"


@pytest.mark.parametrize(
    ("variant", "value", "outcome"),
    [
        ("push_copies", 0, TimeoutError),
        ("push_delay_s", 600, TimeoutError),
        ("push_breaks", True, ConnectionClosed),
    ],
)
def test_a_channel_can_be_silent_late_or_broken(sim, api, socket, variant, value, outcome):
    setattr(sim.world.variants, variant, value)
    api.run("true")
    with pytest.raises(outcome):
        socket.recv(30 if outcome is ConnectionClosed else 0.1)


def test_a_channel_can_be_refused(sim, api):
    sim.world.variants.push_refused_with = 404
    assert api.post("events/sessions/", json={}).status_code == 404


def test_a_service_token_is_throttled_for_the_rest_of_its_hour(sim):
    with Alpacon(sim, sim.world.issue_token("service", hourly_quota=2)) as api:
        replies = [api.send_command("true") for _ in range(3)]
    assert [reply.status_code for reply in replies] == [201, 201, 429]
    assert 3500 < int(replies[2].headers["Retry-After"]) <= 3600 and len(sim.world.runs) == 2


def test_a_token_is_held_to_its_scopes_and_acls(sim):
    limits = {"commands": ["echo *"], "servers": ["web-*"], "paths": ["/var/log/*"]}
    token = sim.world.issue_token("service", scopes=["command:*", "webftp:*"], **limits)
    with Alpacon(sim, token) as api:
        assert api.run("echo hello")["success"] and api.download("/var/log/app.log")
        assert api.get("servers/servers/").status_code == 403
        assert api.post("events/sessions/", json={}).status_code == 403
        refused = [
            api.send_command("uptime"),
            api.send_command("echo hello", server=DB),
            api.post("webftp/downloads/", json={"server": WEB, "path": "/etc/os-release"}),
        ]
    assert {reply.json()["code"] for reply in refused} == {"api_token_acl_not_allowed"}
