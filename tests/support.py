"""An MCP client to a gateway that points at the simulator, and small helpers around it."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from mcp import Client, types

from server import local_server, local_session
from simulator.seed import stable_id
from utils.config.settings import Settings
from utils.serving.sdk_server import sdk_server

ROOT = Path(__file__).parent.parent
WEB, DB, API, OFFLINE = (stable_id(f"{role}-01") for role in ("web", "db", "api", "worker"))
PUSH_PATHS = ("/api/events/sessions/", "/api/events/subscriptions/")
SUBMIT = ("POST", "/api/events/commands/")
LATER = "2099-01-01T00:00:00Z"


def envelope_of(result, limit=24_000):
    """The result's JSON, after checking what holds for every result."""
    text = result.content[0].text
    envelope = json.loads(text)
    assert envelope == result.structured_content
    assert len(text) <= limit
    assert result.is_error == (envelope["status"] in ("error", "failed"))
    assert envelope.get("error_code") != "internal_error"
    return envelope


@dataclass
class Gateway:
    client: Client
    token: str = ""

    async def call(self, tool, /, progress=None, **arguments):
        result = await self.client.call_tool(tool, arguments, progress_callback=progress)
        return envelope_of(result, max(arguments.get("max_chars", 0), 24_000))

    async def data(self, tool, /, **arguments):
        envelope = await self.call(tool, **arguments)
        assert envelope["status"] == "success", envelope
        return envelope.get("data")

    async def error(self, tool, /, **arguments):
        envelope = await self.call(tool, **arguments)
        assert envelope["status"] == "error", envelope
        return envelope

    async def run(self, command, server_id=WEB, **arguments):
        return await self.call("execute_command", server_id=server_id, command=command, **arguments)

    async def fleet(self, hosts, command, **arguments):
        return await self.call(
            "execute_command_multi_server", hosts=hosts, command=command, **arguments
        )

    async def tool_names(self):
        return [tool.name for tool in (await self.client.list_tools()).tools]


@contextlib.asynccontextmanager
async def connect(sim, token=None, era="auto", client=None, http=None, adapter="sdk", **settings):
    if sim:
        token = token or sim.world.issue_token("login")
        settings.setdefault("variables", sim.variables(token))
    settings.setdefault("confirm", "auto" if client else "never")
    session = local_session(Settings.load(**settings), http=http)
    # FastMCP's own client would hide the protocol, so its low-level server is connected to.
    server = sdk_server(session) if adapter == "sdk" else local_server(session)._mcp_server
    async with Client(server, mode=era, **(client or {})) as connected:
        yield Gateway(connected, token)


class Person:
    """Answers elicitation, and remembers the questions."""

    def __init__(self, answer=True, action="accept"):
        self.answer, self.action, self.questions = answer, action, []
        self.client = {"elicitation_callback": self.reply}

    async def reply(self, context, params):
        self.questions.append(params.message)
        return types.ElicitResult(action=self.action, content={"confirm": self.answer})


class Progress(list):
    async def __call__(self, done, total, message):
        self.append((done, total, message))


def writes(sim):
    return [(sent.method, sent.path) for sent in requests(sim) if sent.method != "GET"]


def requests(sim):
    """All but those that keep the push channel, which go out in the background."""
    return [sent for sent in list(sim.requests) if not sent.path.startswith(PUSH_PATHS)]


def submits(sim):
    return [sent.body for sent in requests(sim) if (sent.method, sent.path) == SUBMIT]


def program(name="main", *arguments):
    return [sys.executable, str(ROOT / f"{name}.py"), *map(str, arguments)]


def environment(sim, **more):
    return os.environ | sim.variables(sim.world.issue_token("login")) | more


def cli(*arguments, env=None, stdin=""):
    command = program("main", *arguments)
    return subprocess.run(command, input=stdin, env=env, capture_output=True, text=True, timeout=60)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return outcome


async def until(condition, seconds=30):
    """`eventually`, for a test whose gateway shares its event loop."""
    async with asyncio.timeout(seconds):
        while not (outcome := condition()):
            await asyncio.sleep(0.01)
    return outcome


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(name, port, *arguments, env=None):
    """One of the HTTP programs, as a process whose log goes to server.log."""
    with Path("server.log").open("ab") as log:
        process = subprocess.Popen(program(name, "--port", port, *arguments), env=env, stderr=log)
    try:
        eventually(lambda: is_listening(port) or process.poll() is not None)
        yield process
    finally:
        process.kill()
        process.wait()
