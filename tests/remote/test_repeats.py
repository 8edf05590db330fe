"""A repeated command, on two replicas that share PostgreSQL."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.remote.cluster import Cluster, User
from tests.support import eventually
from utils.remote import relay
from utils.serving.http import RECEIPT, bounded

pytestmark = pytest.mark.slow
RUN = "execute_command"
NEW_ERA = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@pytest.fixture
def cluster(sim, postgres_url):
    with Cluster(sim, journal=postgres_url) as running:
        yield running


def finish_commands(sim):
    for command in sim.world.commands.values():
        command.run.seconds = 0


def settle(cluster):
    def is_idle(runtime):
        return not runtime.calls and not runtime.journal._unawaited

    eventually(lambda: all(is_idle(replica.runtime) for replica in cluster.replicas))


def send_and_hang_up(sim, request):
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection(("127.0.0.1", request.url.port)) as connection:
        connection.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n".encode() + request.content)
        eventually(lambda: sim.world.runs)


@pytest.mark.parametrize("client", ["no session", "session", "progress", "new era"])
@pytest.mark.parametrize("same_replica", [False, True])
def test_a_command_whose_stream_broke_is_joined_once(
    sim, cluster, postgres_url, user, client, same_replica
):
    command = user.sign_in().command(sim, "sleep 600; echo once") | {"timeout": 300}
    if client == "session":
        user.initialize()
    params, headers = {"name": RUN, "arguments": command}, {}
    if client == "progress":
        params["_meta"] = {"progressToken": "p"}
    if client == "new era":
        params["_meta"] = NEW_ERA
        headers = {
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": "tools/call",
            "Mcp-Name": RUN,
        }
    message = {"id": 1, "method": "tools/call", "params": params}
    send_and_hang_up(sim, user.request(message, headers=headers))
    settle(cluster)  # the call ends although its command has not
    finish_commands(sim)
    if same_replica:
        user.http.get("/health")

    again = user.call(RUN, **command)
    assert again["joined"] and again["data"]["result"] == "once\n" and len(sim.world.runs) == 1
    with psycopg.connect(postgres_url, autocommit=True) as journal:  # the record follows the answer
        eventually(
            lambda: journal.execute("SELECT 1 FROM runs WHERE delivery = 'final'").fetchone()
        )
    assert "joined" not in user.call(RUN, **command | {"timeout": 0}) and len(sim.world.runs) == 2


@pytest.mark.anyio
async def test_an_answer_for_a_client_that_has_just_left_gets_no_receipt():
    receipts = []

    async def app(scope, receive, send):
        scope[RECEIPT].expect(lambda: receipts.append("delivered"))
        await send({"type": "http.response.body", "body": b": ping", "more_body": True})
        assert not receipts
        await send({"type": "http.response.body", "body": b'{"result":{}}'})

    async def receive():
        return {"type": arriving.pop(0)} if arriving else await asyncio.Future()

    async def send(message):
        if b"result" in message.get("body", b""):  # the close shows a turn later, as in uvicorn
            asyncio.get_running_loop().call_soon(arriving.append, "http.disconnect")

    arriving = ["http.request"]
    await bounded(app, 100)({"type": "http"}, receive, send)
    assert not receipts


@pytest.mark.anyio
async def test_a_call_that_ends_after_its_response_gets_no_receipt():
    receipts = []

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})  # as for a request that was given up
        scope[RECEIPT].expect(lambda: receipts.append("delivered"))

    async def receive():
        return {"type": "http.request"}

    async def send(message):
        pass

    await bounded(app, 100)({"type": "http"}, receive, send)
    assert not receipts


def test_an_answer_to_a_cancelled_call_does_not_count_as_delivered(sim, cluster, user, monkeypatch):
    monkeypatch.setattr(relay, "QUICK_S", 600)  # the call ends before its replica looks
    command = user.sign_in().command(sim, "sleep 600")
    user.initialize()
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(user.call, RUN, **command)
        eventually(lambda: sim.world.runs)
        user.send(method="notifications/cancelled", params={"requestId": 1})
        finish_commands(sim)
        assert calling.result()["status"] == "success"
    settle(cluster)
    assert user.call(RUN, **command, timeout=0)["joined"] and len(sim.world.runs) == 1


def test_another_user_neither_joins_nor_sees_a_run(sim, cluster, user):
    command = user.sign_in().command(sim, "sleep 600") | {"wait": False}
    command["server_ids"] = [command.pop("server_id")]
    run_id = user.call("execute_command_multi_server", **command)["run_id"]
    sim.world.tenant.user = "auth0|other"
    other = User(cluster.url).sign_in()
    assert run_id in json.dumps(user.call("list_fleet_runs"))
    assert run_id not in json.dumps(other.call("list_fleet_runs"))
    assert other.call("collect_fleet_run", run_id=run_id)["status"] == "error"
    assert other.call("execute_command_multi_server", **command)["run_id"] != run_id
