"""The stdio transport: bounded lines in, nothing but the protocol out, and a clean end."""

import asyncio
import contextlib
import json
import os
import re
import signal
import threading
from collections.abc import AsyncIterator
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server

from utils.client.bounded_json import parse
from utils.errors import TooLarge
from utils.handler.runtime import Runtime
from utils.serving.trace import Trace

MAX_LINE_BYTES = 32 * 2**20
GRACE_S = 3  # clients kill a server soon after they signal it
_ID = rb'"id"\s*:\s*(\d{1,18}|"[\w.:-]{1,64}")'
_ID_AT_START = re.compile(rb'\s*\{(?:\s*"\w+"\s*:\s*"[^"]*"\s*,)*\s*' + _ID)
_ID_AT_END = re.compile(_ID + rb'(?:\s*,\s*"\w+"\s*:\s*"[^"]*")*\s*\}\s*$')


def _excess(line: bytes) -> str | None:
    """Which limit a line is over. The SDK would answer without an id, and the client would hang."""
    if len(line) == MAX_LINE_BYTES:
        return "The message is over the limit of 32 MiB."
    try:
        parse(line)
    except TooLarge as error:
        return error.message
    except ValueError:
        pass  # the SDK words a syntax error
    return None


class Pipes(anyio.AsyncFile[str]):
    """stdin and stdout for the SDK, without its three trips through a thread pool per call."""

    def __init__(self, trace: Trace | None) -> None:
        self._in = os.fdopen(os.dup(0), "rb", buffering=2**16)
        self._out = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # a stray print must not corrupt the protocol
        self._trace = trace
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            with contextlib.suppress(OSError):
                while line := self._in.readline(MAX_LINE_BYTES):
                    if excess := _excess(line):
                        self._loop.call_soon_threadsafe(self._send, self._refusal(line, excess))
                    elif line.strip():
                        self._loop.call_soon_threadsafe(self._lines.put_nowait, line)
            self._loop.call_soon_threadsafe(self.end_input)

    def _refusal(self, start: bytes, reason: str) -> bytes:
        """Skips the rest of a line that is too large, and words the answer to it."""
        end = start[-200:]
        while not end.endswith(b"\n") and (more := self._in.readline(2**20)):
            end = (end + more)[-200:]
        found = _ID_AT_START.match(start[:200]) or _ID_AT_END.search(end)
        error = {"code": -32600, "message": reason}
        reply = {"jsonrpc": "2.0", "id": json.loads(found[1]) if found else None, "error": error}
        return json.dumps(reply).encode() + b"\n"

    def _send(self, line: bytes) -> None:
        if self._trace:
            self._trace.record("out", line)
        with contextlib.suppress(OSError):  # the client is gone, and stdin will say so
            self._out.write(line)
            self._out.flush()

    def end_input(self) -> None:
        self._lines.put_nowait(b"")

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._lines.get():
            if self._trace:
                self._trace.record("in", line)
            yield line.decode("utf-8-sig", "replace")

    async def write(self, b: Any) -> int:
        self._send(b.encode())
        return len(b)

    async def flush(self) -> None:
        """Each write is flushed."""


async def serve_stdio(server: Server[None], runtime: Runtime, trace: Trace | None) -> None:
    pipes, signalled, loop = Pipes(trace), asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(signalled.set))

    async def leave_on_signal() -> None:
        await signalled.wait()
        await runtime.drain(GRACE_S)
        pipes.end_input()

    watcher = asyncio.create_task(leave_on_signal())
    async with stdio_server(pipes, pipes) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
    watcher.cancel()
