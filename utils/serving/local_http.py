"""SSE at /sse and streamable HTTP at /mcp, for one person's own credentials."""

import hmac

from fastmcp import FastMCP
from fastmcp.server.http import HostOriginGuardMiddleware
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from utils.config.targets import is_loopback
from utils.errors import ConfigError
from utils.handler.session import Session
from utils.serving.http import MAX_BODY_BYTES, bounded, health, refusal
from utils.serving.trace import Trace


def local_app(server: FastMCP, session: Session, trace: Trace | None = None) -> ASGIApp:
    settings = session.runtime.settings
    secret = settings.bearer_secret and settings.bearer_secret.get_secret_value()
    if not secret and not is_loopback(settings.host):
        raise ConfigError(
            f"Listening on {settings.host} would hand your credentials to the network.",
            next_action="Set ALPACON_MCP_BEARER_SECRET (32+ characters), or use 127.0.0.1.",
        )
    sse = server.http_app(transport="sse", path="/sse", host_origin_protection=False)
    streamable = server.http_app(
        path="/mcp",
        stateless_http=False,
        json_response=False,
        host_origin_protection=False,
        max_request_body_size=MAX_BODY_BYTES,
    )

    async def transports(scope: Scope, receive: Receive, send: Send) -> None:
        # Both apps run the same server, so one lifespan serves for the two.
        is_sse = scope.get("path", "").startswith(("/sse", "/messages"))
        await (sse if is_sse else streamable)(scope, receive, send)

    protocol = bounded(trace.around(transports) if trace else transports, MAX_BODY_BYTES)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        app = protocol
        if scope.get("path") == "/health":
            app = health(session.runtime, session.identity.describe())
        elif secret and scope["type"] == "http":
            given = Headers(scope=scope).get("authorization", "")
            if not hmac.compare_digest(given.encode("latin-1"), f"Bearer {secret}".encode()):
                reason = "Send ALPACON_MCP_BEARER_SECRET as a bearer token."
                app = refusal(401, "invalid_token", reason, www_authenticate="Bearer")
        await app(scope, receive, send)

    # Behind a secret, a page that rebinds DNS gains nothing, so any name may reach us.
    hosts = settings.allowed_hosts or (() if is_loopback(settings.host) else ("*",))
    return HostOriginGuardMiddleware(guarded, hosts, settings.allowed_origins or None, "strict")
