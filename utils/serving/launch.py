"""Starting a server on one transport, and running it until it is told to stop."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

from utils.config.settings import Settings
from utils.errors import ConfigError
from utils.handler.call import Session
from utils.handler.catalog import OPTIONAL
from utils.handler.identity import LocalIdentity
from utils.handler.runtime import Runtime
from utils.logs import log
from utils.serving.startup import settle
from utils.serving.trace import Trace

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    settle()
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def signed_in(settings: Settings) -> Session:
    """A local session that has at least one credential."""
    if settings.auth_enabled:
        raise ConfigError(
            "ALPACON_MCP_AUTH_ENABLED=true is remote mode, where users sign in over HTTP.",
            next_action="Run alpacon-gateway-http, or unset it.",
        )
    session = Session.local(settings)
    assert isinstance(session.identity, LocalIdentity)
    session.identity.require_credentials()
    return session


def serve_local(settings: Settings, transport: str) -> None:
    session = signed_in(settings)  # before the slow imports, so that a mistake shows at once
    runtime = session.runtime
    runtime.transport = transport

    if off := [toolset for toolset in OPTIONAL if toolset not in session.view.toolsets]:
        log.info("These toolsets are off, and their resources with them: %s", ", ".join(off))
    _start_telemetry(settings)
    known = [target.token for target in session.identity.targets]
    trace = Trace(settings.trace, known) if settings.trace else None
    if transport == "stdio":
        from utils.serving.sdk_server import sdk_server
        from utils.serving.stdio import serve_stdio

        run(serve_stdio(sdk_server(session), runtime, trace))
    else:
        from server import local_server
        from utils.serving.http import listen, serve_http
        from utils.serving.local_http import local_app

        app = local_app(local_server(session), session, trace)
        run(serve_http(app, runtime, listen(settings.host, settings.port)))


def serve_remote(settings: Settings) -> None:
    from server import build_server
    from utils.remote.app import RemoteApp
    from utils.serving.http import listen, serve_http

    _start_telemetry(settings)
    runtime = Runtime(settings)
    runtime.transport = "streamable-http"
    app = RemoteApp(runtime, build_server)
    run(serve_http(app, runtime, listen(settings.host, settings.port)))


def _start_telemetry(settings: Settings) -> None:
    """fastmcp makes the spans; this only gives them somewhere to go."""
    if not settings.otel_endpoint:
        return
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        # The variable is often set machine-wide, for other programs.
        log.warning("OTEL_EXPORTER_OTLP_ENDPOINT is set, but the `otel` extra is not installed.")
        return
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
