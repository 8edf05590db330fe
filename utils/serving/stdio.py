"""The stdio transport: bounded lines in, nothing but the protocol out, and a clean end."""

import asyncio
import contextlib
import io
import json
import os
import re
import signal
import sys
from typing import IO, Any

from fastmcp import FastMCP

from utils.client.replies import has_too_many_values
from utils.handler.runtime import Runtime
from utils.serving.trace import Trace

MAX_LINE_BYTES = 32 * 2**20
GRACE_S = 3  # clients kill a server soon after they signal it
_ID = rb'"id"\s*:\s*(\d{1,18}|"[\w.:-]{1,64}")'
_ID_AT_START = re.compile(rb'\s*\{(?:\s*"\w+"\s*:\s*"[^"]*"\s*,)*\s*' + _ID)
_ID_AT_END = re.compile(_ID + rb'(?:\s*,\s*"\w+"\s*:\s*"[^"]*")*\s*\}\s*$')


class _Outbound(io.BufferedIOBase):
    def __init__(self, pipe: IO[bytes], trace: Trace | None) -> None:
        self._pipe, self._trace = pipe, trace

    def writable(self) -> bool:
        return True

    def write(self, line: Any) -> int:
        if self._trace:
            self._trace.record("out", bytes(line))
        with contextlib.suppress(BrokenPipeError):  # the client is gone, and stdin will say so
            self._pipe.write(line)
            self._pipe.flush()
        return len(line)


class _Inbound(io.BufferedIOBase):
    def __init__(self, pipe: IO[bytes], replies: _Outbound, trace: Trace | None) -> None:
        self._pipe, self._replies, self._trace = pipe, replies, trace

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        """One whole line, however few bytes were asked for: its reader takes any amount."""
        while True:
            line = self._pipe.readline(MAX_LINE_BYTES)
            if len(line) < MAX_LINE_BYTES and not has_too_many_values(line):
                if self._trace:
                    self._trace.record("in", line)
                return line
            self._refuse(line)

    def _refuse(self, start: bytes) -> None:
        end = start[-200:]
        while not end.endswith(b"\n") and (more := self._pipe.readline(2**20)):
            end = (end + more)[-200:]
        found = _ID_AT_START.match(start[:200]) or _ID_AT_END.search(end)
        error = {"code": -32600, "message": "The message is over 32 MiB or 1,000,000 values."}
        reply = {"jsonrpc": "2.0", "id": json.loads(found[1]) if found else None, "error": error}
        self._replies.write(json.dumps(reply).encode() + b"\n")


async def serve_stdio(server: FastMCP, runtime: Runtime, trace: Trace | None) -> None:
    outbound = _Outbound(os.fdopen(os.dup(1), "wb"), trace)
    os.dup2(2, 1)  # a stray print must not corrupt the protocol
    inbound = _Inbound(os.fdopen(os.dup(0), "rb", buffering=2**16), outbound, trace)
    sys.stdin, sys.stdout = (io.TextIOWrapper(end) for end in (inbound, outbound))  # type: ignore[type-var]

    signalled = asyncio.Event()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(signalled.set))

    async def leave_on_signal() -> None:
        await signalled.wait()
        await runtime.drain(GRACE_S)
        os._exit(0)  # nothing else can end the thread that is blocked on stdin

    watcher = asyncio.create_task(leave_on_signal())
    try:
        await server.run_stdio_async(show_banner=False)
    finally:
        watcher.cancel()
