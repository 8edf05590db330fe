"""Launching the server under test, and speaking JSON-RPC to it over stdio."""

from __future__ import annotations

import contextlib
import itertools
import json
import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO

from tests.contract.outcomes import Json, brief

PROTOCOL_VERSION = "2025-11-25"
START_TIMEOUT_S = 30.0
CALL_TIMEOUT_S = 10.0


class ServerError(Exception):
    """The server under test stopped, stalled or broke the protocol."""


class Client:
    """A minimal JSON-RPC client over a child's stdio, safe to share between threads."""

    def __init__(self, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self._stdin = stdin
        self._ids = itertools.count(1)
        self._pending: dict[int, Future[Json]] = {}
        self._write_lock = threading.Lock()
        self._closed: str | None = None
        threading.Thread(target=self._read, args=(stdout,), daemon=True).start()

    def initialize(self) -> None:
        params = {
            "protocolVersion": PROTOCOL_VERSION,
            "capabilities": {},
            "clientInfo": {"name": "contract-check", "version": "1"},
        }
        response = self.request("initialize", params, START_TIMEOUT_S)
        if "result" not in response:
            raise ServerError(f"initialize was refused: {brief(response)}")
        self._send({"method": "notifications/initialized"})

    def request(self, method: str, params: Json, timeout: float = CALL_TIMEOUT_S) -> Json:
        """Return the whole JSON-RPC response, be it a result or an error."""
        request_id = next(self._ids)
        future = self._pending[request_id] = Future()
        if self._closed:
            raise ServerError(self._closed)
        self._send({"id": request_id, "method": method, "params": params})
        try:
            return future.result(timeout)
        except TimeoutError:
            self._send({"method": "notifications/cancelled", "params": {"requestId": request_id}})
            raise ServerError(f"no answer to {method} in {timeout:.0f} s") from None

    def list_all(self, method: str, field: str, key: str) -> dict[str, Json]:
        """Walk a paginated listing and index its entries by `key`."""
        entries: dict[str, Json] = {}
        params: Json = {}
        while True:
            result = self.request(method, params).get("result", {})
            entries |= {entry[key]: entry for entry in result.get(field, [])}
            if result.get("nextCursor") in (None, params.get("cursor")):
                return entries
            params = {"cursor": result["nextCursor"]}

    def _send(self, message: Json) -> None:
        line = json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n"
        try:
            with self._write_lock:
                self._stdin.write(line)
                self._stdin.flush()
        except (OSError, ValueError):
            raise ServerError("the server closed its input") from None

    def _read(self, stdout: IO[bytes]) -> None:
        reason = "the server exited"
        with contextlib.suppress(ServerError):
            for line in filter(bytes.strip, stdout):
                try:
                    self._dispatch(json.loads(line))
                except (ValueError, TypeError, AttributeError):
                    reason = f"not JSON-RPC on stdout: {line[:80]!r}"
                    break
        self._closed = reason
        while self._pending:
            self._pending.popitem()[1].set_exception(ServerError(reason))

    def _dispatch(self, message: Json) -> None:
        if "method" not in message:
            if future := self._pending.pop(message.get("id", 0), None):
                future.set_result(message)
        elif "id" in message and message["method"] == "ping":
            self._send({"id": message["id"], "result": {}})
        elif "id" in message:
            self._send({"id": message["id"], "error": {"code": -32601, "message": "unsupported"}})


@contextlib.contextmanager
def launch(command: Sequence[str], env: dict[str, str], cwd: Path, log: Path) -> Iterator[Client]:
    pipe = subprocess.PIPE
    with log.open("wb") as stderr:
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, env=env, cwd=cwd)
    assert child.stdin and child.stdout
    try:
        client = Client(child.stdin, child.stdout)
        client.initialize()
        yield client
    finally:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            child.stdin.close()
            child.wait(3)
        child.kill()
        child.wait()
