"""Builds the FastMCP server. `from server import mcp` gives one configured by the environment."""

import contextlib
from collections.abc import AsyncIterator, Callable
from functools import cache
from typing import Any

from fastmcp import FastMCP

from utils.about import SERVER_NAME, VERSION
from utils.config.settings import Settings
from utils.handler.call import Session
from utils.handler.catalog import View
from utils.handler.runtime import Runtime
from utils.serving.catalog_server import CatalogServer
from utils.serving.completion import complete
from utils.serving.instructions import instructions_for


def build_server(
    runtime: Runtime, view: View, current: Callable[[], Session], **options: Any
) -> FastMCP:
    """`view` is the widest that any connection gets; `current` gives the one being served."""

    @contextlib.asynccontextmanager
    async def lifespan(_: FastMCP) -> AsyncIterator[None]:
        async with contextlib.aclosing(runtime.http):
            yield

    server = CatalogServer(
        current,
        name=SERVER_NAME,
        instructions=instructions_for(view, runtime.settings.demo),
        version=VERSION,
        lifespan=lifespan,
        mask_error_details=True,
        dereference_schemas=False,
        on_duplicate="error",
        **options,
    )

    @server.completion
    async def completions(reference: Any, argument: Any, context: Any) -> Any:
        return await complete(current(), argument, context)

    return server


def local_server(session: Session) -> FastMCP:
    return build_server(session.runtime, session.view, lambda: session)


@cache
def _from_environment() -> FastMCP:
    settings = Settings.load()
    if settings.auth_enabled:
        from utils.remote.app import RemoteApp
        from utils.remote.settings import RemoteSettings

        return RemoteApp(Runtime(RemoteSettings.load()), build_server).server
    return local_server(Session.local(settings))


def __getattr__(name: str) -> FastMCP:
    # Built on demand, so that the programs, which have flags to apply, do not build it twice.
    if name != "mcp":
        raise AttributeError(name)
    return _from_environment()
