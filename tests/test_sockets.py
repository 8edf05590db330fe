"""Broken connections, proxies and TLS, on real sockets."""

import asyncio
import contextlib
import ssl

import pytest
import trustme

from tests.support import DB, WEB, connect, free_port, writes

pytestmark = pytest.mark.anyio

WRITES = {
    "POST": ("create_server_note", {"server_id": WEB, "content": "once"}),
    "PATCH": ("update_server", {"server_id": WEB, "name": "renamed"}),
    "DELETE": ("unregister_server", {"server_id": DB, "auto": True}),
}
OK = b'HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\n{"id": "x"}'


@contextlib.asynccontextmanager
async def listening(handle, tls=None):
    async def closing(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            await handle(reader, writer)

    server = await asyncio.start_server(closing, "127.0.0.1", 0, ssl=tls)
    with contextlib.closing(server):
        yield server.sockets[0].getsockname()[1]


def pinned(url):
    return {"ALPACON_MCP_AP1_W_TOKEN": "token", "ALPACON_MCP_AP1_W_URL": url}


@pytest.mark.parametrize("method", WRITES)
@pytest.mark.parametrize("fault", ["502", "stall", "reset", "cut", "html"])
@pytest.mark.slow
async def test_a_write_without_a_trustworthy_answer_arrives_once(sim, method, fault):
    tool, arguments = WRITES[method]
    async with connect(sim, request_timeout=0.5) as gateway:
        await gateway.data("get_server", server_id=WEB)  # the write reuses this connection
        sim.fail(f"{fault}-applied", method, times=9)
        result = await gateway.call(tool, **arguments)
    # A 204 has no body to cut, so that answer is whole.
    assert result.get("error_code") == (
        None if (method, fault) == ("DELETE", "cut") else "outcome_unknown"
    )
    assert len(writes(sim)) == 1


@pytest.mark.parametrize("method", WRITES)
async def test_a_write_dropped_on_a_reused_connection_is_not_sent_again(method):
    arrived = []

    async def answer_only_the_first(reader, writer):
        arrived.append((await reader.readuntil(b"\r\n\r\n")).split()[0])
        writer.write(OK)
        arrived.append((await reader.readuntil(b"\r\n\r\n")).split()[0])
        writer.transport.abort()

    tool, arguments = WRITES[method]
    async with (
        listening(answer_only_the_first) as port,
        connect(None, variables=pinned(f"http://127.0.0.1:{port}")) as gateway,
    ):
        await gateway.data("get_server", server_id=WEB)
        assert (await gateway.error(tool, **arguments))["error_code"] == "outcome_unknown"
    assert arrived == [b"GET", method.encode()]


@pytest.mark.slow
async def test_a_429_is_waited_out(sim, gateway):
    sim.fail("429", "POST", retry_after=1)
    await gateway.data("create_server_note", server_id=WEB, content="once")
    assert len(writes(sim)) == 2


@pytest.mark.parametrize("fault", ["502", "reset", "cut-applied", "stall"])
@pytest.mark.slow
async def test_a_read_survives_a_broken_answer(sim, fault):
    sim.fail(fault, times=2)
    async with connect(sim, request_timeout=0.5) as gateway:
        assert (await gateway.data("get_server", server_id=WEB))["name"] == "web-01"


async def test_an_html_page_with_status_200_is_a_short_error(sim, gateway):
    sim.fail("html")
    error = await gateway.error("list_servers")
    assert "HTML page" in error["message"] and len(str(error)) < 300


async def test_a_write_that_never_left_says_so():
    async with connect(None, variables=pinned(f"http://127.0.0.1:{free_port()}")) as gateway:
        error = await gateway.run("uptime")
    assert error["error_code"] == "unreachable" and "Nothing was sent" in error["message"]


@pytest.mark.slow
async def test_https_proxy_no_proxy_and_ssl_cert_file_are_honoured(monkeypatch, home, sim):
    authority, tls, proxied = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(home / "ca.pem")

    async def origin(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK)

    async def refusing_proxy(reader, writer):
        proxied.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")

    async with listening(origin, tls) as port, listening(refusing_proxy) as proxy:

        async def attempt():
            async with connect(None, variables=pinned(f"https://127.0.0.1:{port}")) as gateway:
                return await gateway.call("get_server", server_id=WEB)

        for name in ("HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy}")
        assert (await attempt())["error_code"] == "unreachable"
        assert proxied[0].startswith(b"CONNECT 127.0.0.1") and b"token" not in proxied[0]
        proxied.clear()
        async with connect(sim) as gateway:  # a token in plain HTTP never goes to a proxy
            await gateway.data("list_servers")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert "not trusted" in (await attempt())["message"]
        monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
        assert (await attempt())["status"] == "success"
        assert not proxied
