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
from utils.serving.socket_owner import can_tell_owners, is_own_connection
from utils.serving.trace import Trace


def local_app(server: FastMCP, session: Session, trace: Trace | None = None) -> ASGIApp:
    settings = session.runtime.settings
    secret = settings.bearer_secret.get_secret_value() if settings.bearer_secret else None
    if not secret and not is_loopback(settings.host):
        raise ConfigError(
            f"Listening on {settings.host} would hand your credentials to the network.",
            next_action="Set ALPACON_MCP_BEARER_SECRET (32+ characters), or use 127.0.0.1.",
        )
    if not secret and not can_tell_owners():
        raise ConfigError(
            "This system cannot tell which user a connection is from, so any local user could "
            "act with your credentials.",
            next_action="Set ALPACON_MCP_BEARER_SECRET (32+ characters), and have the client "
            "send it as a bearer token.",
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
        elif scope["type"] == "http":
            app = _refusal_of(scope, secret) or protocol
        await app(scope, receive, send)

    # Behind a secret, a page that rebinds DNS gains nothing, so any name may reach us.
    hosts = settings.allowed_hosts or (() if is_loopback(settings.host) else ("*",))
    return HostOriginGuardMiddleware(guarded, hosts, settings.allowed_origins or None, "strict")


def _refusal_of(scope: Scope, secret: str | None) -> ASGIApp | None:
    """With a secret, whoever has it is served. Without, only the user who started the program."""
    if secret:
        sent = Headers(scope=scope).get("authorization", "")
        if hmac.compare_digest(sent.encode("latin-1"), f"Bearer {secret}".encode()):
            return None
        reason = "Send ALPACON_MCP_BEARER_SECRET as a bearer token."
        return refusal(401, "invalid_token", reason, www_authenticate="Bearer")
    if scope.get("client") and is_own_connection(scope["client"], scope["server"]):
        return None
    reason = (
        "This gateway serves only the OS user who started it. To let another in, start it with "
        "ALPACON_MCP_BEARER_SECRET and send that as a bearer token."
    )
    return refusal(403, "other_user", reason)
