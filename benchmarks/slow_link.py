"""A network between the gateway and the simulator: every byte takes half a round trip."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from simulator.server import Simulator

HANDSHAKE_TRIPS = 2
"""What TCP and TLS 1.3 cost a new connection."""


async def _carry(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay_s: float
) -> None:
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
    clock = asyncio.get_running_loop().time

    async def take() -> None:
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(2**16):
                under_way.put_nowait((clock() + delay_s, data))
        under_way.put_nowait((clock() + delay_s, b""))

    async def deliver() -> None:
        with contextlib.closing(writer):
            while True:
                due_at, data = await under_way.get()
                await asyncio.sleep(due_at - clock())
                if not data or writer.is_closing():
                    return
                writer.write(data)

    await asyncio.gather(take(), deliver())


@contextlib.asynccontextmanager
async def far_simulator(round_trip_s: float, hosts: int) -> AsyncIterator[Simulator]:
    """Its API, storage and push channel all lie behind the link."""
    with Simulator(hosts) as sim:
        port = urlsplit(sim.url).port

        async def link(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.suppress(asyncio.CancelledError, ConnectionError):
                await asyncio.sleep(HANDSHAKE_TRIPS * round_trip_s)
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
                one_way_s = round_trip_s / 2
                await asyncio.gather(
                    _carry(reader, far_writer, one_way_s), _carry(far_reader, writer, one_way_s)
                )

        server = await asyncio.start_server(link, "127.0.0.1", 0, backlog=1024)
        sim.url = sim.world.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with contextlib.closing(server):
            yield sim
