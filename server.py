"""The one assembly point: settings, demo, session and app.

`from server import mcp` gives a FastMCP server configured by the environment. Imports that only
one transport needs are made where it is built, since a stdio client waits for every start.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from tools.catalog import CATALOG
from utils.about import SERVER_NAME, VERSION
from utils.client.http import AlpaconHTTPClient
from utils.config.settings import Settings
from utils.errors import ConfigError
from utils.handler.caller import Caller
from utils.handler.catalog import View
from utils.handler.identity import LocalIdentity
from utils.handler.runtime import Runtime
from utils.handler.session import Session
from utils.journal.journal import Journal
from utils.journal.places import local_place, remote_place
from utils.logs import configure_logging, log
from utils.serving.instructions import instructions_for
from utils.serving.launch import run
from utils.serving.telemetry import start_telemetry

if TYPE_CHECKING:
    from fastmcp import FastMCP

    from utils.remote.app import RemoteApp


def load_settings(flags: dict[str, Any]) -> Settings:
    """With `demo`, they point at a simulator that is started here, and at no real credential."""
    settings = Settings.load(**flags)
    if settings.auth_enabled:
        from utils.remote.settings import RemoteSettings

        if settings.demo:
            from simulator.demo import remote_demo_flags

            flags = flags | remote_demo_flags(settings)
        return RemoteSettings.load(**flags)
    if settings.demo:
        from simulator.demo import start_demo

        return start_demo(settings)
    return settings


def local_session(
    settings: Settings, transport: str = "stdio", http: AlpaconHTTPClient | None = None
) -> Session:
    _refuse_remote_mode(settings)
    runtime = Runtime(settings, Journal(partial(local_place, settings)), transport, http)
    return Session(runtime, LocalIdentity(settings), CATALOG.view(settings))


def _refuse_remote_mode(settings: Settings) -> None:
    if settings.auth_enabled:
        raise ConfigError(
            "ALPACON_MCP_AUTH_ENABLED=true is remote mode, where users sign in over HTTP.",
            next_action="Run alpacon-gateway-http, or unset it.",
        )


def build_server(
    runtime: Runtime,
    view: View,
    current: Callable[[], Session | None],
    caller_type: Callable[..., Caller] | None = None,
    **options: Any,
) -> "FastMCP":
    """`view` is the widest that any connection gets; `current` gives the one being served."""
    from fastmcp import FastMCP

    from utils.serving.caller import McpCaller
    from utils.serving.completion import complete
    from utils.serving.provider import CatalogProvider, ProtocolErrors

    provider = CatalogProvider(view, current, caller_type or McpCaller)
    server = FastMCP(
        name=SERVER_NAME,
        instructions=instructions_for(view, runtime.settings.demo),
        version=VERSION,
        providers=[provider],
        middleware=[ProtocolErrors(provider)],
        lifespan=runtime.lifespan,
        mask_error_details=True,
        dereference_schemas=False,
        on_duplicate="error",
        list_page_size=10_000,  # lists come whole; only with a size does FastMCP check a cursor
        **options,
    )

    @server.completion
    async def completions(reference: Any, argument: Any, context: Any) -> Any:
        return await complete(provider.who_is_calling()[0], argument, context)

    return server


def local_server(session: Session) -> "FastMCP":
    return build_server(session.runtime, session.view, lambda: session)


def remote_app(settings: Settings) -> "RemoteApp":
    from utils.remote.app import RemoteApp
    from utils.remote.settings import RemoteSettings

    assert isinstance(settings, RemoteSettings)
    place = remote_place(settings, settings.master_keys())  # now, so that a bad one stops the start
    runtime = Runtime(settings, Journal(lambda: place), "streamable-http")
    return RemoteApp(runtime, CATALOG.view(settings), build_server)


def serve(flags: dict[str, Any], transport: str) -> None:
    """Serve until told to stop. Over HTTP, `auth_enabled` chooses remote mode."""
    asked = Settings.load(**flags)
    as_json = asked.log_format == "json" or (asked.auth_enabled and asked.log_format != "text")
    configure_logging(asked.log_level.upper(), as_json)
    if transport == "stdio":
        _refuse_remote_mode(asked)
    settings = load_settings(flags)
    start_telemetry(settings)
    if settings.auth_enabled:
        run(remote_app(settings).serve())
    else:
        _serve_locally(local_session(settings, transport))


def _serve_locally(session: Session) -> None:
    session.identity.require_credentials()  # before the slow imports, so that a mistake shows
    from utils.serving.trace import Trace

    runtime, settings = session.runtime, session.runtime.settings
    if off := [toolset for toolset in CATALOG.optional if toolset not in session.view.toolsets]:
        log.info("These toolsets are off, and their resources with them: %s", ", ".join(off))
    tokens = [target.token for target in session.identity.targets]
    trace = Trace(settings.trace, tokens) if settings.trace else None
    if runtime.transport == "stdio":
        from utils.serving.sdk_server import sdk_server
        from utils.serving.stdio import Receipts, serve_stdio

        receipts = Receipts()
        run(serve_stdio(sdk_server(session, receipts), runtime, trace, receipts))
    else:
        from utils.serving.http import listen, serve_http
        from utils.serving.local_http import local_app

        app = local_app(local_server(session), session, trace)
        run(serve_http(app, runtime, listen(settings.host, settings.port)))


async def tour() -> None:
    from simulator.tour import tour

    await tour(local_session)


@cache
def _from_environment() -> "FastMCP":
    settings = load_settings({})
    if settings.auth_enabled:
        return remote_app(settings).server
    return local_server(local_session(settings))


def __getattr__(name: str) -> "FastMCP":
    # Built on demand, so that the programs, which have flags to apply, do not build it twice.
    if name != "mcp":
        raise AttributeError(name)
    return _from_environment()
