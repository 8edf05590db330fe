"""The three programs and their flags. A subcommand is imported when used, to spare the start."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import click

from utils.about import PROGRAM, VERSION
from utils.cli import options
from utils.cli.assembly import Assembly, Program
from utils.errors import GatewayError
from utils.handler.catalog import UnknownName

_COMMANDS = {
    "demo": "tour:demo",
    "setup": "setup:setup",
    "add": "setup:add",
    "list": "doctor:list_workspaces",
    "test": "doctor:try_tokens",
    "doctor": "doctor:diagnose",
    "hosts": "shell.hosts:hosts",
    "run": "shell.run:run",
    "runs": "shell.runs:runs",
    "cp": "shell.copy:copy",
    "tools": "shell.tools:tools",
    "call": "shell.call:call",
    "completion": "shell.completion:completion",
    "chat": "chat.command:chat",
}
_HELP = {"help_option_names": ["-h", "--help"], "max_content_width": 100}

_shared = options.combined(
    options.switch("--demo", help="Use a simulated workspace: no account, nothing real."),
    options.switch("--read-only", help="List no write tools, and refuse every write."),
    options.switch("--compact", help="List the everyday tools only; the rest are found by search."),
    click.option("--exclude-tools", metavar="NAMES", help="Tools to leave out, comma-separated."),
    click.option(
        "--confirm",
        type=click.Choice(["auto", "required", "never"]),
        help="required: refuse when the client cannot ask a person. never: ask nobody.",
    ),
    click.option(
        "--trace", type=options.PATH, metavar="FILE", help="Record every JSON-RPC message."
    ),
    click.version_option(VERSION, message=f"{PROGRAM} {VERSION}"),
)
_local = options.combined(
    options.config_file,
    click.option("--toolsets", metavar="NAMES", help="all, or some toolsets, comma-separated."),
    click.option(
        "--allow-path",
        type=options.PATH,
        multiple=True,
        help="Another folder that transfers may touch.",
    ),
)
_address = options.combined(
    click.option("--host", help="The address to listen on."),
    click.option("--port", type=int, help="The port to listen on (8237)."),
)


@contextlib.contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except GatewayError as error:
        click.echo(f"{PROGRAM}: {error}", err=True)
        raise SystemExit(2 if isinstance(error, UnknownName) else 1) from None


class _LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"utils.cli.{module}"), name)
        return command


@click.group(PROGRAM, cls=_LazyCommands, invoke_without_command=True, context_settings=_HELP)
@_local
@_shared
@click.pass_context
def gateway(context: click.Context, /, **flags: Any) -> None:
    """Let an AI assistant operate servers through Alpacon.

    With no command, this is an MCP server on stdio. Start with `demo`, then `setup`.
    These flags go before the command: alpacon-gateway --demo run all -- uptime
    """
    context.obj = program = Program(context.obj, flags)
    context.with_resource(_reporting_errors())
    if context.invoked_subcommand is None:
        program.assembly.serve(flags, "stdio")


@click.command(context_settings=_HELP)
@_address
@_local
@_shared
@click.pass_obj
def gateway_sse(assembly: Assembly, /, **flags: Any) -> None:
    """Serve MCP over SSE (/sse) and streamable HTTP (/mcp) with your own credentials.

    It listens on 127.0.0.1. Another address needs ALPACON_MCP_BEARER_SECRET.
    """
    with _reporting_errors():
        assembly.serve(flags, "sse")


@click.command(context_settings=_HELP)
@_address
@_shared
@click.pass_obj
def gateway_http(assembly: Assembly, /, **flags: Any) -> None:
    """Serve MCP over streamable HTTP (/mcp) to users who sign in through Auth0."""
    with _reporting_errors():
        assembly.serve(flags | {"auth_enabled": True}, "streamable-http")
