"""A client of the local HTTP program hangs up in the middle of a rollout."""

import asyncio
import contextlib
import json
import time

import httpx2
import pytest
from mcp import Client

from tests.support import Gateway, environment, free_port, serving, until

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

RUN = "execute_command_multi_server"
ROLLOUT = {"hosts": "web-*", "command": "sleep 600; echo once", "batch_size": 1, "timeout": 300}
CALL = {"id": 2, "method": "tools/call", "params": {"name": RUN, "arguments": ROLLOUT}}
HELLO = {
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "raw", "version": "1"},
    },
}
READY = {"method": "notifications/initialized"}


def post(http, path, message, **headers):
    headers["Accept"] = "application/json, text/event-stream"
    return http.post(path, json={"jsonrpc": "2.0", **message}, headers=headers)


async def over_sse(http):
    async with http.stream("GET", "/sse") as stream:
        data = (line[6:] async for line in stream.aiter_lines() if line.startswith("data: "))
        path = await anext(data)
        await post(http, path, HELLO)
        assert "result" in json.loads(await anext(data))
        await post(http, path, READY)
        await post(http, path, CALL)
        await anext(data)


async def in_a_session(http):
    session = {"Mcp-Session-Id": (await post(http, "/mcp", HELLO)).headers["mcp-session-id"]}
    await post(http, "/mcp", READY, **session)
    await post(http, "/mcp", CALL, **session)


async def without_a_session(http):
    about = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": RUN}
    await post(http, "/mcp", CALL | {"params": CALL["params"] | {"_meta": about}}, **headers)


@pytest.mark.parametrize("call", [over_sse, in_a_session, without_a_session])
async def test_no_further_host_starts_and_the_repeat_joins(sim, call):
    sim.world.variants.push_refused_with = 403
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with serving("main_sse", port, env=environment(sim)):
        async with httpx2.AsyncClient(base_url=url, timeout=60) as http:
            calling = asyncio.create_task(call(http))
            await until(lambda: sim.world.runs)
            calling.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await calling
        await asyncio.sleep(0.5)
        sim.world.commands[next(reversed(sim.world.commands))].run.seconds = 0
        quiet_until = time.monotonic() + 1.5  # a call that went on would have polled by then
        await until(lambda: time.monotonic() > quiet_until or len(sim.world.runs) > 1)
        assert len(sim.world.runs) == 1

        async with Client(f"{url}/mcp") as client:
            repeat = await Gateway(client).call(RUN, **ROLLOUT | {"timeout": 1})
        assert repeat["joined"] and [name for name, _ in sim.world.runs] == ["web-01", "web-02"]
