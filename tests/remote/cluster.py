"""Two replicas behind one port, taking turns at every request, and a user who signs in to them."""

import contextlib
import itertools
import json
import re
import secrets
import socket
import threading
from urllib.parse import parse_qsl, urlsplit

import httpx2
import uvicorn
from starlette.applications import Starlette

from server import remote_app
from simulator.demo import remote_flags
from tests.support import LATER, WEB, eventually
from utils.remote.seal import digest
from utils.remote.settings import RemoteSettings

REDIRECT = "http://127.0.0.1:33418/callback"


def query_of(url):
    return dict(parse_qsl(urlsplit(str(url)).query))


class Cluster:
    def __init__(self, sim, base=None, path="", **settings):
        self.sim, self._socket = sim, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}{path}"
        self.flags = remote_flags(sim, base or self.url) | settings
        self.replicas = [remote_app(RemoteSettings.load(**self.flags)) for _ in "ab"]
        self.sealer = self.replicas[0].auth.sealer
        turns, lifespan = itertools.cycle(self.replicas), Starlette(lifespan=self._lifespans)

        async def balance(scope, receive, send):
            await (lifespan if scope["type"] == "lifespan" else next(turns))(scope, receive, send)

        config = uvicorn.Config(
            balance, log_config=None, access_log=False, timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), daemon=True
        )

    @contextlib.asynccontextmanager
    async def _lifespans(self, _):
        async with self.replicas[0].lifespan(_), self.replicas[1].lifespan(_):
            yield

    def __enter__(self):
        self._thread.start()
        eventually(lambda: self._server.started)
        return self

    def __exit__(self, *failure):
        self._server.should_exit = True


class User:
    """An OAuth client and its person's browser."""

    def __init__(self, url, name="Test client", redirects=(REDIRECT,)):
        self.url, self.verifier = url, secrets.token_urlsafe(40)
        self.http = httpx2.Client(base_url=url, timeout=30, verify=False)
        self.client_id = self.register(client_name=name, redirect_uris=redirects).json()[
            "client_id"
        ]
        self.tokens, self.headers = {}, {}

    def register(self, **metadata):
        return self.http.post("/oauth/register", json=metadata)

    def asking(self, **changes):
        query = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": REDIRECT,
            "state": "xyz &é",
            "code_challenge": digest(self.verifier),
            "code_challenge_method": "S256",
        } | changes
        return {name: value for name, value in query.items() if value is not None}

    def authorize(self, **changes):
        return self.http.get("/oauth/authorize", params=self.asking(**changes))

    def consent(self, page, **form):
        seal = re.search(r'name="consent" value="([^"]+)"', page.text)[1]
        return self.http.post("/oauth/consent", data={"consent": seal, "decision": "allow"} | form)

    def follow(self, response, until=REDIRECT):
        """Follows redirects, and returns the first URL that starts with `until`."""
        while not response.headers["location"].startswith(until):
            response = self.http.get(response.headers["location"])
        return response.headers["location"]

    def code(self, **changes):
        return query_of(self.follow(self.consent(self.authorize(**changes))))["code"]

    def token(self, **form):
        response = self.http.post("/oauth/token", data={"client_id": self.client_id} | form)
        if response.is_success:
            self.tokens = response.json()
        return response

    def redeem(self, code, **changes):
        proof = {"code": code, "code_verifier": self.verifier, "redirect_uri": REDIRECT}
        return self.token(grant_type="authorization_code", **proof | changes)

    def sign_in(self, **changes):
        self.redeem(self.code(**changes)).raise_for_status()
        return self

    def refresh(self, token=None):
        return self.token(
            grant_type="refresh_token", refresh_token=token or self.tokens["refresh_token"]
        )

    def revoke(self, token, **form):
        form = {"client_id": self.client_id, "token": token} | form
        return self.http.post("/oauth/revoke", data=form)

    def request(self, message, path="/mcp", headers=None):
        usual = {
            "Authorization": f"Bearer {self.tokens.get('access_token', 'none')}",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2025-11-25",
        }
        headers = usual | self.headers | (headers or {})
        return self.http.build_request(
            "POST", path, json={"jsonrpc": "2.0"} | message, headers=headers
        )

    def send(self, **message):
        return self.http.send(self.request(message))

    def rpc(self, method, params=None, path="/mcp", headers=None, id=1):
        message = {"id": id, "method": method, "params": params or {}}
        return self.http.send(self.request(message, path, headers))

    def initialize(self, name="editor", version="2025-11-25", **capabilities):
        about = {"clientInfo": {"name": name, "version": "1.2"}, "capabilities": capabilities}
        response = self.rpc("initialize", about | {"protocolVersion": version})
        session_id = response.headers["mcp-session-id"]
        self.headers = {"Mcp-Session-Id": session_id, "MCP-Protocol-Version": version}
        return result_of(response)

    def post(self, tool, /, progress=False, **arguments):
        meta = {"_meta": {"progressToken": "p"}} if progress else {}
        return self.rpc("tools/call", {"name": tool, "arguments": arguments} | meta)

    def call(self, tool, /, **arguments):
        return result_of(self.post(tool, **arguments))["structuredContent"]

    def command(self, sim, line="hostname"):
        """Arguments for a command, under a work session that has been approved."""
        asked = {"scopes": ["command", "webftp"], "servers": [WEB], "expires_at": LATER}
        session = self.call("work_session_create", **asked, description="A test")["session_id"]
        sim.decide_latest()
        return {"server_id": WEB, "command": line, "work_session_id": session}


def result_of(response):
    response.raise_for_status()
    return json.loads(response.text.rpartition("data: ")[2])["result"]
