"""Bare clients for each interface, so that little of a timing is the client's own."""

import asyncio
import contextlib
import functools
import json
import os
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil

from benchmarks.compare import HELLO, Stdio, World, connect
from benchmarks.parts import Side
from benchmarks.sign_in import sign_in
from simulator.access import SESSIONS
from simulator.demo import remote_flags
from simulator.server import Simulator
from tests.remote.cluster import User
from tests.support import LATER, free_port
from tools.catalog import CATALOG

Json = dict[str, Any]
T = TypeVar("T")

WHERE = {"workspace": "demo", "region": "ap1"}
UNATTENDED = {"ALPACON_MCP_CONFIRM": "never"}
QUIET: Json = {"stderr": subprocess.DEVNULL}


@dataclass
class Answer:
    text: str
    flagged: bool

    @property
    def is_error(self) -> bool:
        """The peer reports its errors in the text alone."""
        return self.flagged or self.json.get("status") == "error"

    @property
    def json(self) -> Json:
        return json.loads(self.text)


class Driver:
    process: psutil.Process

    async def ask(self, method: str, params: Json) -> Json:
        raise NotImplementedError

    async def call(self, tool: str, /, **arguments: Any) -> Answer:
        result = await self.ask("tools/call", {"name": tool, "arguments": arguments})
        text = "".join(part["text"] for part in result["content"])
        return Answer(text, bool(result.get("isError")))

    def peak_mb(self) -> float:
        return peak_mb_of(self.process.pid)


def peak_mb_of(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def pinned(variables: dict[str, str]) -> dict[str, str]:
    """An environment in which nothing but loopback can be reached."""
    dead_end = {"HTTPS_PROXY": "http://127.0.0.1:9", "NO_PROXY": "127.0.0.1,localhost"}
    return {"PATH": os.environ["PATH"], "HOME": str(Path.cwd() / "home")} | dead_end | variables


def local_variables(sim: Simulator) -> dict[str, str]:
    return pinned(sim.variables(sim.world.issue_token("login")) | UNATTENDED)


def remote_variables(sim: Simulator, port: int) -> dict[str, str]:
    """For the gateway's replicas behind one port, with the simulator as their Auth0."""
    flags = remote_flags(sim, f"http://127.0.0.1:{port}")
    sim.world.tenant.token_life_s = 3600
    named = ("auth0_domain", "auth0_client_id", "auth0_client_secret")
    return pinned(sim.variables() | UNATTENDED | {name.upper(): flags[name] for name in named}) | {
        "ALPACON_ACCOUNT_URL": flags["account_url"],
        "ALPACON_MCP_GRANT_SECRET": flags["grant_secret"],
        "ALPACON_MCP_RESOURCE_URL": flags["resource_url"],
    }


def signed_in(port: int) -> str:
    return str(User(f"http://127.0.0.1:{port}").sign_in().tokens["access_token"])


def work_session(sim: Simulator) -> str:
    """An active one for the whole fleet, which a remote user needs."""
    servers = [host.ref for host in sim.world.hosts.values()]
    terms = {"scopes": ["command", "webftp"], "sudo_policies": [], "expires_at": LATER}
    about = {"description": "A benchmark", "status": "active", "assigned_user": sim.world.me}
    return str(sim.world.add(SESSIONS, servers=servers, **terms, **about)["id"])


@functools.cache
def takes(tool: str, parameter: str) -> bool:
    return parameter in CATALOG.everything(remote=True).reachable[tool].parameters


def last_message(reply: bytes) -> Json:
    """Of a reply over HTTP, which is JSON or a stream of events."""
    return json.loads(reply if reply.startswith(b"{") else reply.rpartition(b"\ndata: ")[2])


async def timed(work: Awaitable[T]) -> tuple[T, float]:
    began = time.perf_counter()
    return await work, (time.perf_counter() - began) * 1000


class OverStdio(Driver):
    def __init__(self, child: asyncio.subprocess.Process) -> None:
        self.rpc, self.process = Stdio(child), psutil.Process(child.pid)

    def start(self, method: str, params: Json) -> tuple[int, "asyncio.Future[Json]"]:
        number = len(self.rpc.waiting)
        self.rpc.waiting[number] = asyncio.get_running_loop().create_future()
        self.rpc.send(id=number, method=method, params=params)
        return number, self.rpc.waiting[number]

    async def ask(self, method: str, params: Json) -> Json:
        reply = await asyncio.wait_for(self.start(method, params)[1], 900)
        assert "result" in reply, reply
        return reply["result"]


@contextlib.asynccontextmanager
async def stdio(
    command: Sequence[str], env: dict[str, str], **options: Any
) -> AsyncIterator[OverStdio]:
    pipes: Json = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | QUIET | options
    child = await asyncio.create_subprocess_exec(*command, env=env, limit=2**30, **pipes)
    try:
        driver = OverStdio(child)
        await driver.ask("initialize", HELLO)
        driver.rpc.send(method="notifications/initialized")
        yield driver
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
        await child.wait()


@contextlib.contextmanager
def listening(program: str | Sequence[str], env: dict[str, str], port: int, **options: Any) -> Any:
    address = {"ALPACON_MCP_HOST": "127.0.0.1", "ALPACON_MCP_PORT": str(port)}
    process = psutil.Popen(program, env=env | address, stdout=subprocess.DEVNULL, **QUIET | options)
    try:
        yield process
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()


class OverSse(Driver):
    async def open(self, port: int) -> None:
        self.posts = await connect(port, "")
        self.events, self._stream = await asyncio.open_connection("127.0.0.1", port, limit=2**30)
        self._stream.write(b"GET /sse HTTP/1.0\r\nHost: 127.0.0.1:%d\r\n\r\n" % port)
        self.path = await self._event()
        await self.ask("initialize", HELLO)
        await self._post({"method": "notifications/initialized"})

    async def _event(self) -> bytes:
        await self.events.readuntil(b"\ndata: ")
        return (await self.events.readline()).strip()

    async def _post(self, message: Json) -> None:
        body = json.dumps({"jsonrpc": "2.0"} | message).encode()
        self.posts.writer.write(
            b"POST %s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nContent-Type: application/json\r\n"
            b"Content-Length: %d\r\n\r\n%s" % (self.path, self.posts.port, len(body), body)
        )
        await self.posts.reader.readuntil(b"\r\n\r\nAccepted")

    async def ask(self, method: str, params: Json) -> Json:
        await self._post({"id": 1, "method": method, "params": params})
        return json.loads(await self._event())["result"]


@contextlib.asynccontextmanager
async def sse(side: Side, sim: Simulator) -> AsyncIterator[Driver]:
    driver, port = OverSse(), free_port()
    with listening(f"{side.program}-sse", local_variables(sim), port) as driver.process:
        await driver.open(port)
        yield driver


class OverHttp(Driver):
    async def open(self, port: int, bearer: str) -> None:
        self.connection = await connect(port, bearer)

    async def ask(self, method: str, params: Json) -> Json:
        return last_message(await self.connection.post(method, params))["result"]


@contextlib.asynccontextmanager
async def remote(side: Side, sim: Simulator) -> AsyncIterator[Driver]:
    """The peer needs its keys over TLS, so sign-in goes through compare.py's stand-in."""
    world, driver, port = World(Path.cwd()), OverHttp(), free_port()
    tenant = sim.world.tenant
    tenant.key, tenant.key_id, tenant.issuer, tenant.token_life_s = (
        world.key,
        "k",
        world.issuer,
        3600,
    )
    tenant.claim_overrides = {"azp": "client", "scope": "openid profile email offline_access"}
    env = pinned(sim.variables() | UNATTENDED) | {
        "SSL_CERT_FILE": world.env["SSL_CERT_FILE"],
        "AUTH0_DOMAIN": world.issuer.removeprefix("https://"),
        "AUTH0_CLIENT_ID": "client",
        "AUTH0_CLIENT_SECRET": "s" * 64,
        "ALPACON_MCP_RESOURCE_URL": f"https://127.0.0.1:{port}",
    }
    with listening(f"{side.program}-http", env, port) as driver.process:
        (await connect(port, "")).writer.close()
        await driver.open(port, sign_in(port, world.issuer, tenant.issue_jwt()))
        yield driver
    world.process.kill()


class InWorkSession(OverHttp):
    session_id: str

    async def call(self, tool: str, /, **arguments: Any) -> Answer:
        if takes(tool, "work_session_id"):
            arguments["work_session_id"] = self.session_id
        return await super().call(tool, **arguments)


@contextlib.asynccontextmanager
async def remote_with_work_session(side: Side, sim: Simulator) -> AsyncIterator[Driver]:
    driver, port = InWorkSession(), free_port()
    driver.session_id = work_session(sim)
    with listening(f"{side.program}-http", remote_variables(sim, port), port) as driver.process:
        (await connect(port, "")).writer.close()
        await driver.open(port, signed_in(port))
        yield driver


SERVED: dict[str, Callable[[Side, Simulator], Any]] = {
    "stdio": lambda side, sim: stdio([side.program], local_variables(sim)),
    "SSE": sse,
    "remote HTTP": remote,
}


class FromShell(Driver):
    """`alpacon-gateway call`: a new process each time."""

    def __init__(self, side: Side, sim: Simulator) -> None:
        self._program, self._env = side.program, local_variables(sim)

    async def call(self, tool: str, /, **arguments: Any) -> Answer:
        pairs = [f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in arguments.items()]
        command = [self._program, "call", tool, *pairs, "--json", "--yes"]
        child = await asyncio.create_subprocess_exec(
            *command, env=self._env, stdout=subprocess.PIPE
        )
        ended = asyncio.ensure_future(child.communicate())
        while not ended.done():
            with contextlib.suppress(OSError, IndexError):  # it has just exited
                self._peak_mb = peak_mb_of(child.pid)
            await asyncio.wait([ended], timeout=0.02)
        return Answer(ended.result()[0].decode(), child.returncode in (1, 2, 3))

    def peak_mb(self) -> float:
        """Of the last call."""
        return self._peak_mb
