"""Gateways that share a journal, and that can be killed or walked away from in mid-call."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from benchmarks.compare import Connection, connect
from benchmarks.drivers import Json, last_message, listening, stdio

HANG_S = 60


class Replica:
    def __init__(self, command: Sequence[str], env: dict[str, str], log: IO[str]) -> None:
        self.command, self.env, self.log = command, env, log
        self.is_up = False
        self._running = contextlib.AsyncExitStack()

    async def start(self) -> None:
        raise NotImplementedError

    async def kill(self) -> None:
        self.is_up = False
        await self._running.aclose()

    def _crash(self) -> RuntimeError:
        logged = Path(self.log.name).read_text()
        last_traceback = logged[max(logged.rfind("Traceback"), 0) :][:6000]
        return RuntimeError(f"A gateway ended by itself. {last_traceback}")

    async def call(self, tool: str, arguments: Json, cancel_after_s: float | None) -> Json | None:
        """None if no answer came. Raises TimeoutError on a hang.

        An answer that crosses its cancellation is still taken, since no gateway could know that the
        client had dropped it.
        """
        raise NotImplementedError


class LocalReplica(Replica):
    async def start(self) -> None:
        started = stdio(self.command, self.env, stderr=self.log)
        self._driver = await self._running.enter_async_context(started)
        self.is_up = True

    async def call(self, tool: str, arguments: Json, cancel_after_s: float | None) -> Json | None:
        driver = self._driver

        async def settled(future: asyncio.Future[Json], seconds: float) -> bool:
            either = [future, driver.rpc.reading]
            done, _ = await asyncio.wait(either, timeout=seconds, return_when="FIRST_COMPLETED")
            return bool(done)

        request, answer = driver.start("tools/call", {"name": tool, "arguments": arguments})
        if not await settled(answer, cancel_after_s or HANG_S):
            if cancel_after_s is None:
                raise TimeoutError
            driver.rpc.send(method="notifications/cancelled", params={"requestId": request})
            await settled(driver.start("ping", {})[1], HANG_S)
        if driver.rpc.reading.done() and self.is_up and driver is self._driver:
            raise self._crash()
        return answer.result().get("result", {}).get("structuredContent") if answer.done() else None


class RemoteReplica(Replica):
    port: int
    public_port: int
    """The port in the URL that all replicas share."""
    bearer = ""

    async def start(self) -> None:
        started = listening(self.command, self.env, self.port, stderr=self.log)
        self._process = self._running.enter_context(started)
        (await connect(self.port, "")).writer.close()
        self.is_up = True

    async def call(self, tool: str, arguments: Json, cancel_after_s: float | None) -> Json | None:
        params = {"name": tool, "arguments": arguments}
        try:
            reply = await self._post(params, cancel_after_s)
            return last_message(reply)["result"]["structuredContent"]
        except (ConnectionError, EOFError, ValueError, KeyError):
            if self.is_up and self._process.poll() is not None:
                raise self._crash() from None
            return None

    async def _post(self, params: Json, cancel_after_s: float | None) -> bytes:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        with contextlib.closing(writer):
            connection = Connection(self.public_port, self.bearer, reader, writer)
            posting = asyncio.ensure_future(connection.post("tools/call", params))
            await asyncio.wait([posting], timeout=cancel_after_s or HANG_S)
            if cancel_after_s and not posting.done():
                with contextlib.suppress(OSError):
                    writer.write_eof()  # a broken stream, from which what was sent can be read
            return await asyncio.wait_for(posting, HANG_S if cancel_after_s else 0.01)
