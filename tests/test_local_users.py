"""The SSE program serves the OS user who started it, and no other."""

import os
import socket
import sys

import httpx2
import pytest

from server import local_server, local_session
from tests.support import environment, free_port, serving
from utils.config.settings import Settings
from utils.errors import ConfigError
from utils.serving.local_http import local_app
from utils.serving.socket_owner import is_own_connection

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2"])
def test_only_an_open_connection_of_this_user_is_its_own(monkeypatch, host):
    with socket.create_server((host, 0)) as listener:
        server = listener.getsockname()
        with socket.create_connection(server) as client:
            address = client.getsockname()
            assert is_own_connection(address, server)
            with monkeypatch.context() as patch:
                patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
                assert not is_own_connection(address, server)
        assert not is_own_connection(address, server)
        assert not is_own_connection(server, address)


@pytest.mark.anyio
async def test_a_connection_that_is_not_this_users_is_refused(sim):
    session = local_session(Settings(variables=sim.variables(sim.world.issue_token())))
    transport = httpx2.ASGITransport(local_app(local_server(session), session))
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1:9") as client:
        for path in ("/sse", "/mcp", "/messages/"):
            assert (await client.post(path, json={})).json()["error"] == "other_user"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs a second user")
def test_another_user_is_refused_by_the_running_program(sim):
    def status_for(uid):
        os.seteuid(uid)  # a socket belongs to the user who made it
        try:
            client = socket.socket()
        finally:
            os.seteuid(0)
        with client:
            client.connect(("127.0.0.1", port))
            client.sendall(b"GET /sse HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n\r\n" % port)
            return int(client.recv(4096).split()[1])

    with serving("main_sse", port := free_port(), env=environment(sim)):
        assert (status_for(0), status_for(12345)) == (200, 403)


def test_a_system_that_cannot_tell_needs_the_secret(monkeypatch):
    sessions = [local_session(Settings(bearer_secret=secret)) for secret in (None, "s" * 32)]
    servers = [local_server(session) for session in sessions]
    monkeypatch.setattr("utils.serving.local_http.can_tell_owners", lambda: False)
    with pytest.raises(ConfigError, match="cannot tell which user"):
        local_app(servers[0], sessions[0])
    assert callable(local_app(servers[1], sessions[1]))
