"""The user whose latency the failover run watches, with a workspace of their own.

Each runs in its own process, so that a busy simulator is not mistaken for a busy gateway.
"""

import asyncio
import json
import time
from typing import Any

from tests.remote.cluster import User
from tests.support import WEB

DELAY_S = 0.02
_BODY = json.dumps({"id": WEB, "name": "calm-01"}).encode()


def serve_workspace(port: int) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
        while line := await reader.readline():
            if line == b"\r\n":
                await asyncio.sleep(DELAY_S)
                writer.write(head % len(_BODY) + _BODY)

    async def serve() -> None:
        await (await asyncio.start_server(answer, "127.0.0.1", port)).serve_forever()

    asyncio.run(serve())


def read_for(seconds: float, base: str, tokens: dict[str, Any]) -> list[float]:
    """The time of each read, in milliseconds."""
    user, times, ends = User(base), [], time.monotonic() + seconds
    user.tokens = tokens
    while (began := time.monotonic()) < ends:
        assert user.call("get_server", server_id=WEB, workspace="calm")["status"] == "success"
        times.append((time.monotonic() - began) * 1000)
    return times
