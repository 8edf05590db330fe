"""The HTTP client's pools, proxies and idle connections, on real sockets."""

import asyncio
import contextlib
import socket
import ssl
import time

import httpcore2
import httpx2
import pytest
import trustme

from tests.support import until
from tests.test_sockets import OK, listening
from utils.client import pools, spares, streams
from utils.client.http import AlpaconHTTPClient
from utils.client.replies import read_body, read_json
from utils.errors import ConfigError, OutcomeUnknown, Unreachable

pytestmark = pytest.mark.anyio


class Origin:
    """Answers every request, and notes which connection each came on."""

    def __init__(self):
        self.writers, self.arrivals = [], []

    async def __call__(self, reader, writer):
        self.writers.append(writer)
        while await reader.readuntil(b"\r\n\r\n"):
            self.arrivals.append(self.writers.index(writer))
            writer.write(OK)


async def silent(reader, writer):
    await reader.read()


@pytest.fixture(params=[False, True], ids=["asyncio", "uvloop"])
def anyio_backend(request):
    return "asyncio", {"use_uvloop": request.param}


@pytest.fixture
async def http():
    async with contextlib.aclosing(AlpaconHTTPClient(20)) as client:
        yield client


@pytest.fixture
def tls(home, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(home / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
    monkeypatch.delenv("HTTPS_PROXY")
    return context


@pytest.fixture
def pause(monkeypatch):
    """Moves the wall clock on, as a pause or a laptop's sleep does."""

    def move(seconds):
        earlier = time.time
        monkeypatch.setattr(time, "time", lambda: earlier() + seconds)

    return move


async def write(http, port, scheme="http"):
    url = f"{scheme}://127.0.0.1:{port}/"
    return await http.exchange(lambda: httpx2.Request("POST", url), read_json, repeatable=False)


async def relay(reader, writer, port):
    async def copy(source, sink):
        with contextlib.closing(sink):
            while data := await source.read(2**16):
                sink.write(data)

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def test_a_silent_origin_starves_no_other(http, monkeypatch):
    monkeypatch.setattr(pools, "MAX_CONNECTIONS", 2)
    async with listening(silent) as stuck, listening(Origin()) as healthy:
        waiting = [asyncio.create_task(write(http, stuck)) for _ in range(4)]
        for _ in range(5):
            assert await write(http, healthy) == {"id": "x"}
        assert not any(task.done() for task in waiting)
        for task in waiting:
            task.cancel()
        await asyncio.wait(waiting)
    assert http.outcomes == {"2xx": 5}


async def test_a_cancelled_or_failed_request_gives_its_slot_back(http, monkeypatch):
    monkeypatch.setattr(pools, "MAX_CONNECTIONS", 1)
    replies, arrived = [b"", OK[:-3], b"nonsense\r\n\r\n", OK], []

    async def origin(reader, writer):
        arrived.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(replies.pop(0))
        await reader.read()

    async with listening(origin) as port:
        for count in (1, 2):
            task = asyncio.create_task(write(http, port))
            await until(lambda count=count: len(arrived) == count)
            await asyncio.sleep(0.02)
            task.cancel()
        with pytest.raises(OutcomeUnknown):
            await write(http, port)
        assert await write(http, port) == {"id": "x"}


async def test_large_bodies_flow_both_ways_over_tls(http, tls):
    body = bytes(range(256)) * 2**15

    async def echo(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        received = await reader.readexactly(len(body))
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + received)
        await writer.drain()

    async def slowly(response):
        await asyncio.sleep(0.1)
        return await read_body(response)

    async with listening(echo, tls) as port:
        request = httpx2.Request("PUT", f"https://127.0.0.1:{port}/", content=body)
        assert await http.exchange(lambda: request, slowly, repeatable=False) == body


async def test_a_write_never_goes_on_a_connection_that_may_be_stale(http, pause):
    async with listening(origin := Origin()) as port:
        await write(http, port)
        pause(5)
        await write(http, port)
        pause(streams.LONGEST_IDLE_S)
        await write(http, port)
        first, reused, after_long_pause = origin.arrivals
        assert first == reused != after_long_pause

        pause(20)  # this server turns out to close after 20 s
        origin.writers[after_long_pause].close()
        await asyncio.sleep(0.1)
        await write(http, port)
        pause(18)
        await write(http, port)
    assert len(set(origin.arrivals)) == 4


async def test_a_close_that_the_loop_has_not_seen_yet_costs_no_write(http):
    async with listening(origin := Origin()) as port:
        await write(http, port)
        with origin.writers[0].get_extra_info("socket").dup() as far_end:
            far_end.shutdown(socket.SHUT_RDWR)
        assert await write(http, port) == {"id": "x"}


async def test_bytes_from_before_tls_are_never_taken_for_the_reply(tls):
    async def speaks_first(reader, writer):
        writer.write(OK)
        await writer.start_tls(tls)
        await reader.read()

    async with listening(speaks_first) as port:
        stream = await streams.Stream.connect("127.0.0.1", port, 20, streams.IdleLimit())
        await until(lambda: not stream.is_open)
        with pytest.raises(httpcore2.ConnectError):
            await stream.start_tls(httpx2.create_ssl_context(), "127.0.0.1")


@pytest.mark.parametrize("server_keeps_them", [True, False])
@pytest.mark.slow
async def test_a_spare_serves_a_write_after_a_pause(http, tls, monkeypatch, server_keeps_them):
    monkeypatch.setattr(spares, "LIFE_S", 0.3)
    handed_over, hand_over = [], streams.Stream.as_handed_over
    monkeypatch.setattr(
        streams.Stream, "as_handed_over", lambda *args: handed_over.append(1) or hand_over(*args)
    )
    async with listening(origin := Origin(), tls) as port:
        await write(http, port, "https")
        for count in (2, 3, 4):
            await until(lambda count=count: len(origin.writers) >= count)
            if not server_keeps_them:
                origin.writers[-2].close()
        for _ in range(20):  # a busy machine may meet the moment between two spares
            origin.writers[origin.arrivals[-1]].close()
            await asyncio.sleep(0.02)
            assert await write(http, port, "https") == {"id": "x"}
            if handed_over or not server_keeps_them:
                break
    assert bool(handed_over) == server_keeps_them
    assert len(origin.arrivals) == http.outcomes["2xx"]  # keeping warm sent no request


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_a_socks_proxy_carries_requests(http, tls, monkeypatch, scheme):
    asked = []

    async def socks(reader, writer):
        await reader.readexactly(3)
        writer.write(b"\x05\x00")
        asked.append(int.from_bytes((await reader.readexactly(10))[-2:]))
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await relay(reader, writer, port)

    async with listening(Origin(), tls) as port, listening(socks) as proxy:
        monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{proxy}")
        assert [await write(http, port, "https") for _ in range(2)] == [{"id": "x"}] * 2
    assert asked == [port]


async def test_a_proxy_that_a_request_does_not_use_cannot_fail_it(http, tls, monkeypatch):
    monkeypatch.setenv("all_proxy", "gopher://me:private@127.0.0.1:9")
    async with listening(Origin()) as plain, listening(Origin(), tls) as secure:
        assert await write(http, plain)
        with pytest.raises(ConfigError, match="ALL_PROXY") as refused:
            await write(http, secure, "https")
        assert "private" not in refused.value.message
        monkeypatch.setenv("no_proxy", "example.com, 127.0.0.1")
        assert await write(http, secure, "https")


@pytest.mark.slow
@pytest.mark.parametrize("proxy_scheme", ["http", "https"])
async def test_a_write_is_tried_again_when_a_proxy_stalls_before_it(tls, monkeypatch, proxy_scheme):
    connects = []

    async def stalls_once(reader, writer):
        connects.append(await reader.readuntil(b"\r\n\r\n"))
        if len(connects) == 1:
            return await silent(reader, writer)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return await relay(reader, writer, port)

    async with (
        listening(origin := Origin(), tls) as port,
        listening(stalls_once, tls if proxy_scheme == "https" else None) as proxy,
        contextlib.aclosing(AlpaconHTTPClient(1.5)) as http,
    ):
        monkeypatch.setenv("https_proxy", f"{proxy_scheme}://me:word@127.0.0.1:{proxy}")
        assert await write(http, port, "https") == {"id": "x"}
    assert len(origin.arrivals) == 1 and http.outcomes == {"not_sent": 1, "2xx": 1}
    assert b"Proxy-Authorization: Basic bWU6d29yZA==" in connects[1]


@pytest.mark.slow
@pytest.mark.parametrize("stalls_at", ["socks", "origin"])
async def test_only_a_stall_before_the_request_says_nothing_was_sent(tls, monkeypatch, stalls_at):
    async def tunnel(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await relay(reader, writer, port)

    at_socks = stalls_at == "socks"
    async with (
        listening(silent, tls) as port,
        listening(silent if at_socks else tunnel) as proxy,
        contextlib.aclosing(AlpaconHTTPClient(0.2 if at_socks else 1.5)) as http,
    ):
        monkeypatch.setenv("all_proxy", f"{'socks5' if at_socks else 'http'}://127.0.0.1:{proxy}")
        with pytest.raises(Unreachable if at_socks else OutcomeUnknown):
            await write(http, port, "https")
    assert http.outcomes == ({"not_sent": 3} if at_socks else {"no_answer": 1})


@pytest.mark.slow
async def test_connections_opened_ahead_are_used_and_the_rest_are_closed(http, tls, monkeypatch):
    monkeypatch.setattr(spares, "_RUSHED_LIFE_S", 1.5)
    async with listening(origin := Origin(), tls) as port:
        for _ in range(2):  # the second opens no more
            http.connect_ahead(f"https://127.0.0.1:{port}", 16)
        await asyncio.gather(*(write(http, port, "https") for _ in range(5)))
        await until(lambda: sum(writer.is_closing() for writer in origin.writers) == 11)
        assert len(origin.writers) == 16 and len(origin.arrivals) == 5
