"""Remote mode as operators and Python programs run it."""

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from simulator.auth0 import CLIENT_ID
from tests.remote.cluster import Cluster, User
from tests.support import ROOT, eventually, free_port, is_listening, serving
from utils.remote import loads

pytestmark = pytest.mark.slow


def remote_environment(sim, port, **more):
    base = f"http://127.0.0.1:{port}"
    sim.world.tenant.callbacks.add(f"{base}/oauth/callback")
    settings = {
        "ALPACON_MCP_AUTH_ENABLED": "true",
        "ALPACON_MCP_HOST": "127.0.0.1",
        "ALPACON_MCP_RESOURCE_URL": base,
        "AUTH0_DOMAIN": sim.url,
        "AUTH0_CLIENT_ID": CLIENT_ID,
        "AUTH0_CLIENT_SECRET": sim.world.tenant.client_secret,
    }
    return os.environ | sim.variables() | settings | more


@pytest.mark.parametrize(
    "serve",
    [
        "mcp.run('http', host='127.0.0.1', port=PORT, show_banner=False)",
        "import uvicorn; uvicorn.run(mcp.http_app(stateless_http=True), port=PORT)",
    ],
    ids=["run", "http_app"],
)
def test_a_command_runs_through_the_imported_server(sim, serve):
    port = free_port()
    program = [sys.executable, "-c", f"from server import mcp; PORT = {port}; {serve}"]
    with contextlib.ExitStack() as stack:
        env = remote_environment(sim, port, PYTHONPATH=str(ROOT))
        process = stack.enter_context(subprocess.Popen(program, env=env))
        stack.callback(process.kill)
        eventually(lambda: is_listening(port) or process.poll() is not None, 60)
        user = User(f"http://127.0.0.1:{port}")
        assert user.post("list_servers").status_code == 401
        user.sign_in().initialize()
        user.send(method="notifications/initialized")
        ran = user.call("execute_command", **user.command(sim, "echo hello"))
        assert ran["data"]["result"] == "hello\n"
        assert user.rpc("ping", headers={"Origin": "https://evil.example"}).status_code == 403


def test_metrics_have_a_port_of_their_own(sim):
    port, metrics_port = free_port(), free_port()
    settings = {"ALPACON_MCP_METRICS_PORT": str(metrics_port), "ALPACON_MCP_LOG_LEVEL": "warning"}
    with serving("main_http", port, env=remote_environment(sim, port, **settings)):
        user = User(f"http://127.0.0.1:{port}").sign_in()
        eventually(lambda: user.http.get("/ready").is_success)
        user.call("list_servers")
        user.call("list_servers", page="first")
        assert user.http.get("/metrics").status_code == 404
        text = httpx2.get(f"http://127.0.0.1:{metrics_port}/metrics").text
    found = {
        (
            sample.name.removeprefix("alpacon_gateway_"),
            *sorted(sample.labels.values()),
        ): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert found["calls_total", "list_servers", "success"] == 1
    assert found["call_errors_total", "validation"] == 1
    assert found["call_seconds_count", "list_servers"] == 2
    assert found["oauth_requests_total", "ok", "token"] == 1
    assert found["journal_transactions_total",] > found["journal_failures_total",] == 0
    assert found["upstream_requests_total", "2xx"] >= 3
    assert sim.world.tenant.user not in text
    assert "list_servers" not in Path("server.log").read_text()  # the level still holds


def test_a_replica_is_alive_but_not_ready_until_it_has_reached_the_journal(sim):
    with Cluster(sim, journal="postgresql://127.0.0.1:9/none") as cluster:
        assert httpx2.get(f"{cluster.url}/health").is_success
        ready = httpx2.get(f"{cluster.url}/ready")
        assert (ready.status_code, ready.json()["status"]) == (503, "starting")


def test_one_users_large_bodies_leave_room_for_anothers(sim, monkeypatch):
    monkeypatch.setattr(loads, "USER_BODY_BYTES", 150_000)
    with Cluster(sim) as cluster, ThreadPoolExecutor() as pool:
        greedy = User(cluster.url).sign_in()
        sim.world.tenant.user = "auth0|other"
        other, command = User(cluster.url).sign_in(), greedy.command(sim)

        def large(user, tool, **arguments):
            params = {"name": tool, "arguments": arguments, "_meta": {"pad": "x" * 100_000}}
            return user.rpc("tools/call", params)

        for count, line in enumerate(("sleep 601", "sleep 602"), 1):
            pool.submit(large, greedy, "execute_command", **command | {"command": line})
            eventually(lambda count=count: len(sim.world.runs) == count)
        try:
            assert large(greedy, "list_servers").status_code == 429
            assert (
                large(other, "list_servers").is_success and greedy.post("list_servers").is_success
            )
        finally:
            for running in sim.world.commands.values():
                running.run.seconds = 0
