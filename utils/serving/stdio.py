"""The stdio transport: bounded lines in, nothing but the protocol out, and a clean end."""

import asyncio
import contextlib
import json
import os
import re
import signal
import threading
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
from mcp import types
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
_ID_OF_ANSWER = re.compile(rb'\{"jsonrpc":"2.0","id":(-?\d+|"(?:[^"\\]|\\.)*"),"result"')
_ID_AT_END = re.compile(_ID + rb'(?:\s*,\s*"\w+"\s*:\s*"[^"]*")*\s*\}\s*$')


class Receipts:
    """Who wants to know when the answer to a request has been written."""

    def __init__(self) -> None:
        self._waiting: dict[object, Callable[[], None]] = {}

    def expect(self, request_id: object, callback: Callable[[], None]) -> None:
        self._waiting[request_id] = callback

    def written(self, line: bytes) -> None:
        answered = _ID_OF_ANSWER.match(line) if self._waiting else None
        if answered and (callback := self._waiting.pop(json.loads(answered[1]), None)):
            callback()


def _fault_in(line: bytes) -> tuple[int, str] | None:
    """The SDK would give no answer that the client can match, or would mend the text unasked."""
    if len(line) == MAX_LINE_BYTES:
        return types.INVALID_REQUEST, "The message is over the limit of 32 MiB."
    try:
        line.decode()
        parse(line)
    except TooLarge as error:
        return types.INVALID_REQUEST, error.message
    except UnicodeDecodeError as error:
        return types.PARSE_ERROR, f"The message is not UTF-8 at byte {error.start}."
    except ValueError:
        return types.PARSE_ERROR, "The message is not valid JSON."
    return None


class Output(anyio.AsyncFile[Any]):
    """stdout for the SDK, without its trips through a thread pool."""

    def __init__(self, trace: Trace | None, receipts: Receipts) -> None:
        super().__init__(os.fdopen(os.dup(1), "wb"))
        os.dup2(2, 1)  # a stray print must not corrupt the protocol
        self._trace, self._receipts = trace, receipts

    def send(self, line: bytes) -> None:
        if self._trace:
            self._trace.record("out", line)
        with contextlib.suppress(OSError):  # the client is gone, and stdin will say so
            self.wrapped.write(line)
            self.wrapped.flush()
            self._receipts.written(line)

    async def write(self, b: Any) -> int:
        self.send(b.encode())
        return len(b)

    async def flush(self) -> None:
        """Each write is flushed."""


class Input(anyio.AsyncFile[Any]):
    """stdin for the SDK, read by one thread. A line unfit to pass on is answered here."""

    def __init__(self, trace: Trace | None, output: Output) -> None:
        super().__init__(os.fdopen(os.dup(0), "rb", buffering=2**16))
        self._trace, self._output = trace, output
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            with contextlib.suppress(OSError):
                while raw := self.wrapped.readline(MAX_LINE_BYTES):
                    line = raw if len(raw) == MAX_LINE_BYTES else raw.removeprefix(BOM_UTF8)
                    if fault := _fault_in(line):
                        self._loop.call_soon_threadsafe(
                            self._output.send, self._refusal(line, *fault)
                        )
                    elif line.strip():
                        self._loop.call_soon_threadsafe(self._lines.put_nowait, line)
            self._loop.call_soon_threadsafe(self.end)

    def _refusal(self, start: bytes, code: int, reason: str) -> bytes:
        """Skips the rest of the line, and words the answer to it."""
        end = start[-200:]
        while not end.endswith(b"\n") and (more := self.wrapped.readline(2**20)):
            end = (end + more)[-200:]
        found = _ID_AT_START.match(start[:200]) or _ID_AT_END.search(end)
        error = {"code": code, "message": reason}
        reply = {"jsonrpc": "2.0", "id": json.loads(found[1]) if found else None, "error": error}
        return json.dumps(reply).encode() + b"\n"

    def end(self) -> None:
        self._lines.put_nowait(b"")

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._lines.get():
            if self._trace:
                self._trace.record("in", line)
            yield line.decode()


async def serve_stdio(
    server: Server[None], runtime: Runtime, trace: Trace | None, receipts: Receipts
) -> None:
    output = Output(trace, receipts)
    lines, signalled, loop = Input(trace, output), asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(signalled.set))

    async def leave_on_signal() -> None:
        await signalled.wait()
        await runtime.drain(GRACE_S)
        lines.end()

    watcher = asyncio.create_task(leave_on_signal())
    async with stdio_server(lines, output) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
    watcher.cancel()
