"""The programs as processes: transports, signals, limits and traces."""

import contextlib
import json
import os
import re
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import fastmcp
import httpx2
import psutil
import pytest
from fastmcp.server.middleware import Middleware
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client

from server import local_server, local_session
from tests.remote.cluster import User
from tests.support import (
    DB,
    ROOT,
    WEB,
    Gateway,
    Person,
    cli,
    environment,
    eventually,
    free_port,
    program,
    requests,
    serving,
)
from utils.config.settings import Settings

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "raw", "version": "1"},
}
SLOW = {"server_id": WEB, "command": "sleep 600"}


class Raw:
    """A stdio client that can misbehave."""

    def __init__(self, process):
        self.process = process

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, params):
        self.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        )

    def read(self):
        return json.loads(self.process.stdout.readline())

    def call(self, tool, **arguments):
        self.send("tools/call", {"name": tool, "arguments": arguments})
        return self.read()["result"]["structuredContent"]


@contextlib.contextmanager
def raw_stdio(sim, *flags, memory_cap=None):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(program("main", *flags), env=environment(sim), **pipes) as process:
        if memory_cap:
            resource.prlimit(process.pid, resource.RLIMIT_DATA, (memory_cap, memory_cap))
        try:
            raw = Raw(process)
            raw.send("initialize", HELLO)
            assert raw.read()["result"]["serverInfo"]["name"] == "alpacon"
            yield raw
        finally:
            process.kill()


async def do_the_main_job(client):
    gateway = Gateway(client)
    (server,) = (await gateway.data("list_servers", name="db-01"))["results"]
    assert (await gateway.run("hostname", server["id"]))["data"]["result"] == "db-01\n"


async def test_the_demo_over_stdio_touches_no_credentials_and_says_what_it_is(home, era):
    (home / ".alpacon-mcp").mkdir()
    (home / ".alpacon-mcp/token.json").write_text("malformed, and never read")
    env = os.environ | {"ALPACON_MCP_AP1_DEMO_TOKEN": "real", "ALPACON_MCP_US1_PROD_TOKEN": "real"}
    command, *args = program("main", "--demo")
    async with Client(
        StdioServerParameters(command=command, args=args, env=env), mode=era
    ) as client:
        assert "demo" in client.instructions.splitlines()[0]
        await do_the_main_job(client)
    assert not [*Path().iterdir()]


async def test_sse_and_streamable_http_share_a_loopback_port(sim):
    url = f"http://127.0.0.1:{(port := free_port())}"
    with serving("main_sse", port, "--trace", "trace", env=environment(sim)) as process:
        assert {each.laddr.ip for each in psutil.Process(process.pid).net_connections()} == {
            "127.0.0.1"
        }
        for where, era in (
            (sse_client(f"{url}/sse"), "legacy"),
            (f"{url}/mcp", "legacy"),
            (f"{url}/mcp", "auto"),
        ):
            person = Person("no")
            async with Client(where, mode=era, **person.client) as client:
                await do_the_main_job(client)
                await Gateway(client).error("unregister_server", server_id=DB, auto=True)
            assert person.questions and DB in sim.world.hosts
        assert httpx2.get(f"{url}/health").json()["auth"]["authenticated"]
        for path in ("/sse", "/mcp", "/messages/"):
            assert httpx2.post(url + path, headers={"Host": "evil.example"}).status_code == 421
            assert (
                httpx2.post(url + path, headers={"Origin": "https://evil.example"}).status_code
                == 403
            )
    traced = [json.loads(line) for line in Path("trace").read_text().splitlines()]
    assert sum(t["direction"] == "out" and "db-01\\\\n" in json.dumps(t) for t in traced) == 3


def test_another_address_needs_a_bearer_secret(sim):
    command = program("main_sse", "--host", "0.0.0.0")
    done = subprocess.run(command, env=environment(sim), capture_output=True, text=True, timeout=30)
    assert done.returncode == 1 and "ALPACON_MCP_BEARER_SECRET" in done.stderr
    with serving(
        "main_sse", port := free_port(), env=environment(sim, ALPACON_MCP_BEARER_SECRET="s" * 32)
    ):
        for secret, status in (("wrong", 401), ("s" * 32, 400)):
            headers = {"Authorization": f"Bearer {secret}"}
            assert (
                httpx2.post(f"http://127.0.0.1:{port}/mcp", json={}, headers=headers).status_code
                == status
            )


async def test_fastmcp_serves_the_same_surface(sim, gateway, era):
    settings = Settings(variables=sim.variables(gateway.token))
    async with fastmcp.Client(local_server(local_session(settings)), mode=era) as client:
        assert await client.list_tools() == (await gateway.client.list_tools()).tools
        templates = (await gateway.client.list_resource_templates()).resource_templates
        assert [t.uri_template for t in await client.list_resource_templates()] == [
            t.uri_template for t in templates
        ]
        assert len(await client.list_resources()) == 2 and len(await client.list_prompts()) == 4
        assert "web-01" in (await client.read_resource(f"alpacon://servers/ap1/demo/{WEB}"))[0].text
        assert (await client.read_resource("ui://alpacon/chart.html"))[0].mime_type.endswith(
            "mcp-app"
        )
        assert (
            "fleet_health"
            in (await client.get_prompt("incident_response")).messages[0].content.text
        )
        prompt = types.PromptReference(name="incident_response")
        assert (await client.complete(prompt, {"name": "server_id", "value": "db-01"})).values == [
            DB
        ]


def test_importing_the_server_needs_no_credentials_and_gates_toolsets():
    code = (
        "import asyncio, sys; from server import mcp; tools = asyncio.run(mcp.list_tools());"
        "print(mcp.name, *(m in sys.modules for m in ('tools.servers', 'tools.iam', 'simulator')))"
    )
    env = os.environ | {"PYTHONPATH": str(ROOT), "ALPACON_MCP_TOOLSETS": "servers"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.stdout == "alpacon True False False\n"


def test_unknown_names_exit_2_and_absent_toolsets_are_logged(sim):
    for flags in (("--toolsets", "server"), ("--exclude-tools", "execute_comand")):
        assert cli(*flags, env=environment(sim)).returncode == 2
    done = cli("--toolsets", "servers", env=environment(sim))
    assert done.returncode == 0 and re.search("off, and their resources.*alerts", done.stderr)


def test_closing_stdin_mid_call_is_a_clean_exit(sim):
    with raw_stdio(sim) as raw:
        raw.send("tools/call", {"name": "execute_command", "arguments": SLOW})
        eventually(lambda: any(sent.method == "GET" for sent in requests(sim)))
        raw.process.stdin.close()
        assert raw.process.wait(20) == 0
        log = raw.process.stderr.read().decode()
    assert "Traceback" not in log and next(iter(sim.world.commands)) in log


def test_sigterm_answers_with_an_id_to_resume_then_exits_cleanly(sim):
    with raw_stdio(sim) as raw:
        raw.send("tools/call", {"name": "execute_command", "arguments": SLOW})
        eventually(lambda: sim.world.runs)
        raw.process.send_signal(signal.SIGTERM)
        assert raw.read()["result"]["structuredContent"]["command_id"] in sim.world.commands
        assert raw.process.wait(20) == 0


async def test_sigterm_drains_sse(sim):
    with serving("main_sse", port := free_port(), env=environment(sim)) as process:
        async with Client(sse_client(f"http://127.0.0.1:{port}/sse"), mode="legacy") as client:
            await client.list_tools()
            threading.Thread(
                target=lambda: eventually(lambda: sim.world.runs) and process.terminate()
            ).start()
            assert (await Gateway(client).call("execute_command", **SLOW))["status"] == "running"
            assert process.wait(20) == 0


def test_the_remote_demo_signs_in_exports_spans_and_drains():
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            spans.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    collector = HTTPServer(("127.0.0.1", 0), Collector)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    env = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
    env["AUTH0_DOMAIN"] = "127.0.0.1:9"  # the demo must not use it
    with (
        serving("main_http", port := free_port(), "--demo", env=env) as process,
        ThreadPoolExecutor() as pool,
    ):
        user = User(f"http://127.0.0.1:{port}").sign_in()
        asked = {
            "scopes": ["command"],
            "servers": [WEB],
            "expires_at": "2099-01-01",
            "description": "private",
        }
        session = user.call("work_session_create", **asked)["session_id"]
        waits = [
            pool.submit(user.call, "work_session_wait", progress=p, session_id=session)
            for p in (False, True)
        ]
        with pytest.raises(TimeoutError):
            waits[0].result(1.5)
        process.terminate()
        assert [wait.result()["status"] for wait in waits] == ["pending_approval"] * 2
        assert process.wait(20) == 0
    collector.shutdown()
    assert all(
        json.loads(line)["level"] != "ERROR" for line in Path("server.log").read_text().splitlines()
    )
    assert b"tools/call work_session_create" in b"".join(spans) and b"private" not in b"".join(
        spans
    )


def test_oversized_and_deep_input_is_refused_under_a_memory_cap(sim):
    def request(value):
        return (
            b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"x","arguments":{"a":%s}}}'
            % value
        )

    with raw_stdio(sim, memory_cap=600 * 2**20) as raw:
        for value in (
            b'"%s"' % (b"a" * 700 * 2**20),
            b"[%s0]" % (b"{}," * 9_000_000),
            b"[" * 50_000 + b"]" * 50_000,
        ):
            raw.write(request(value))
            assert (answer := raw.read())["id"] == 7 and "over the limit" in answer["error"][
                "message"
            ]
        for huge in ("a" * 70 * 2**20, [[]] * 9_000_000):
            sim.world.host(WEB).record["description"] = huge
            assert raw.call("get_server", server_id=WEB)["error_code"] == "too_large"
        assert raw.call("get_server", server_id=DB)["status"] == "success"


def test_300_megabytes_either_way_add_under_30(sim):
    def peak_mb():
        return (
            int(
                re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{raw.process.pid}/status").read_text())[1]
            )
            / 1024
        )

    with Path("big").open("wb") as file:
        file.truncate(300 * 2**20)
    with raw_stdio(sim) as raw:
        raw.call("get_server", server_id=WEB)
        before, place = peak_mb(), {"server_id": WEB, "remote_file_path": "/srv/big"}
        assert raw.call("webftp_upload_file", **place, local_file_path="big")["status"] == "success"
        assert (
            raw.call("webftp_download_file", **place, local_file_path="back")["status"] == "success"
        )
        assert peak_mb() - before < 30
    assert Path("back").stat().st_size == 300 * 2**20
    Path("back").unlink()


def test_a_trace_holds_both_directions_and_no_secret(sim):
    Path("trace").touch(0o644)
    with raw_stdio(sim, "--trace", "trace") as raw:
        raw.call("execute_command", server_id=WEB, command="true", env={"A": "private"})
        raw.call("create_webhook", name="h", owner=WEB, url="https://hooks.example.com/private")
        key = raw.call("create_registration_token", name="r")["data"]["key"]
    text = Path("trace").read_text()
    entries = [json.loads(line) for line in text.splitlines()]
    assert [entry["direction"] for entry in entries] == ["in", "out"] * 4 and entries[0]["time"]
    assert (
        "private" not in text and key not in text and Path("trace").stat().st_mode & 0o777 == 0o600
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{', "not valid JSON"),
        (
            b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"content":"\xe9"}}',
            "not UTF-8",
        ),
    ],
)
def test_a_message_that_cannot_be_read_is_answered_and_not_mended(sim, line, cause):
    with raw_stdio(sim) as raw:
        raw.write(line)
        answer = raw.read()
        assert (answer["id"], answer["error"]["code"]) == (7, -32700)
        assert cause in answer["error"]["message"]
        assert raw.call("get_server", server_id=DB)["status"] == "success"


def test_a_call_repeated_after_a_kill_joins_and_one_after_its_answer_is_new(sim):
    quick = {"server_id": WEB, "command": "hostname"}
    with raw_stdio(sim) as raw:
        sim.fail("stall-applied", "POST", "commands")
        raw.send("tools/call", {"name": "execute_command", "arguments": quick})
        eventually(lambda: sim.world.runs)
    with raw_stdio(sim) as raw:
        joined = raw.call("execute_command", **quick)
        assert joined["data"]["result"] == "web-01\n" and "joined" in joined
        assert len(sim.world.runs) == 1
        raw.process.stdin.close()
        raw.process.wait(20)
    with raw_stdio(sim) as raw:
        assert "joined" not in raw.call("execute_command", **quick) and len(sim.world.runs) == 2


def test_sigterm_during_a_slow_submit_still_gives_the_runs_id(sim):
    with raw_stdio(sim) as raw:
        sim.fail("stall-applied", "POST", "commands", times=9)
        fleet = {"hosts": "web-*", "command": "hostname"}
        raw.send("tools/call", {"name": "execute_command_multi_server", "arguments": fleet})
        eventually(lambda: len(sim.world.runs) == 3)
        raw.process.send_signal(signal.SIGTERM)
        stopped = raw.read()["result"]["structuredContent"]
        assert stopped["status"] == "running" and raw.process.wait(20) == 0
    with raw_stdio(sim) as raw:
        assert raw.call("continue_fleet_run", run_id=stopped["run_id"])["status"] == "success"
    assert len(sim.world.runs) == 3


def test_the_imported_server_in_demo_mode_leaves_the_real_workspace_alone(sim):
    code = (
        "import asyncio; from server import mcp;"
        "call = mcp.call_tool('execute_command', {'host': 'db-01', 'command': 'hostname'});"
        "print(asyncio.run(call).structured_content['data']['result'], end='')"
    )
    for demo, reached in (("true", 0), ("false", 1)):
        env = environment(sim, PYTHONPATH=str(ROOT), ALPACON_MCP_DEMO=demo)
        done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
        assert (done.stdout, len(sim.world.runs)) == ("db-01\n", reached), done.stderr


async def test_a_program_can_add_tools_and_middleware(sim, gateway):
    server, seen = local_server(local_session(Settings(variables=sim.variables(gateway.token)))), []

    class Watching(Middleware):
        async def on_call_tool(self, context, call_next):
            seen.append(context.message.name)
            return await call_next(context)

    @server.tool
    def own_tool() -> str:
        return "mine"

    server.add_middleware(Watching())
    async with fastmcp.Client(server) as client:
        assert {"own_tool", "whoami"} <= {tool.name for tool in await client.list_tools()}
        assert (await client.call_tool("own_tool")).data == "mine"
        await client.call_tool("whoami")
    assert seen == ["own_tool", "whoami"]
