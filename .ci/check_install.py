"""Run with an installed copy's Python: it must give its demo and serve a client, on its own."""

import asyncio
import os
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from mcp import Client, StdioServerParameters

PROGRAM = str(Path(sys.executable).with_name("alpacon-gateway"))


async def serve_a_client(folder, env):
    server = StdioServerParameters(command=PROGRAM, args=["--demo"], cwd=folder, env=env)
    async with Client(server) as client:
        ran = await client.call_tool(
            "execute_command", {"host": "web-01", "command": "echo installed"}
        )
        assert ran.structured_content["data"]["result"] == "installed\n"
        chart = await client.read_resource("ui://alpacon/chart.html")
        assert "<script>" in chart.contents[0].text


with tempfile.TemporaryDirectory() as empty:
    env = {"PATH": os.environ["PATH"], "HOME": empty, "HTTPS_PROXY": "http://127.0.0.1:9"}
    tour = subprocess.check_output([PROGRAM, "demo"], cwd=empty, env=env, encoding="utf-8")
    assert "triage_server" in tour
    for suffix in ("", "-sse", "-http"):
        subprocess.check_output([PROGRAM + suffix, "--version"], cwd=empty, env=env)
    asyncio.run(serve_a_client(empty, env))
    assert not any(Path(empty).iterdir()), "it wrote to the working or home folder"
assert files("utils.remote").joinpath("page.html").is_file()
print(f"The installed copy works on Python {sys.version.split()[0]}.")
