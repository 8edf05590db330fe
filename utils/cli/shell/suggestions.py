"""What Tab offers: tools, their arguments, and host names."""

import asyncio
import re

import click

from utils.cli.assembly import Program
from utils.errors import GatewayError
from utils.serving import launch

PATIENCE_S = 3
_SAFE_UNQUOTED = re.compile(r"[\w.+-]+")  # a shell inserts it as it is, and names come from others


def _program(context: click.Context) -> Program:
    root = context.find_root()
    return Program(root.obj, root.params)


def tool_names(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return [name for name in _program(context).tools() if name.startswith(typed)]


def tool_arguments(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    if (spec := _program(context).tools().get(context.params["tool"])) is None:
        return []
    properties = spec.schema["properties"]
    stated = dict(pair.partition("=")[::2] for pair in context.params["pairs"] or ())
    name, equals, value = typed.partition("=")
    if not equals:
        return [f"{key}=" for key in properties if key.startswith(name) and key not in stated]
    schema = properties.get(name, {})
    if name in ("host", "hosts", "server_id"):
        values = _from_alpacon(context, name, value, stated)
    else:
        values = ["true", "false"] if schema.get("type") == "boolean" else schema.get("enum", [])
        values = [choice for choice in map(str, values) if choice.startswith(value)]
    return [f"{name}={choice}" for choice in values]


def selectors(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _from_alpacon(context, "hosts", typed, context.params)


def host_prefixes(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    if not _SAFE_UNQUOTED.fullmatch(typed) or typed.startswith("."):
        return []
    return [f"{name}:" for name in _from_alpacon(context, "host", typed, context.params)]


def _from_alpacon(
    context: click.Context, argument: str, typed: str, place: dict[str, str]
) -> list[str]:
    """Completes the last of the comma-separated terms."""
    earlier, comma, term = typed.rpartition(",")

    async def fetch() -> list[str]:
        session = _program(context).session()
        try:
            async with asyncio.timeout(PATIENCE_S):
                target = await session.identity.resolve(place.get("workspace"), place.get("region"))
                api = session.api(target, read_only=True)
                return await session.view.catalog.completers[argument](api, term.lower())
        finally:
            await session.runtime.aclose()

    try:
        found = launch.run(fetch())
    except (GatewayError, TimeoutError):
        return []
    return [earlier + comma + name for name in found if _SAFE_UNQUOTED.fullmatch(name)]
