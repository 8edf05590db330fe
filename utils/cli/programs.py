"""The three programs and their flags. Subcommands import their own modules, to spare the start."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from utils.about import PROGRAM, VERSION
from utils.cli.assembly import Assembly, Program
from utils.cli.clients import CLIENTS
from utils.config.settings import Settings
from utils.errors import GatewayError
from utils.handler.catalog import UnknownName
from utils.logs import configure_logging
from utils.serving import launch

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_HELP = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
_PATH = click.Path(path_type=Path)


def _all(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _switch(name: str, text: str) -> Decorator:
    return click.option(name, is_flag=True, default=None, help=text)


_config_file = click.option("--config-file", type=_PATH, help="The token file to use.")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
_shared = _all(
    _switch("--demo", "Use a simulated workspace: no account, nothing real."),
    _switch("--read-only", "List no write tools, and refuse every write."),
    _switch("--compact", "List the everyday tools only; the rest are found by search."),
    click.option("--exclude-tools", metavar="NAMES", help="Tools to leave out, comma-separated."),
    click.option(
        "--confirm",
        type=click.Choice(["auto", "required", "never"]),
        help="required: refuse when the client cannot ask a person. never: ask nobody.",
    ),
    click.option("--trace", type=_PATH, metavar="FILE", help="Record every JSON-RPC message."),
    click.version_option(VERSION, message=f"{PROGRAM} {VERSION}"),
)
_local = _all(
    _config_file,
    click.option("--toolsets", metavar="NAMES", help="all, or some toolsets, comma-separated."),
    click.option(
        "--allow-path", type=_PATH, multiple=True, help="Another folder that transfers may touch."
    ),
)
_address = _all(
    click.option("--host", help="The address to listen on."),
    click.option("--port", type=int, help="The port to listen on (8237)."),
)
_where = _all(
    click.option("--region", help="ap1 or us1."),
    click.option("--workspace", help="The workspace's name, as in its URL."),
)
_saving = _all(
    _where,
    click.option("--url", help="The base URL, for a self-hosted or renamed workspace."),
    click.option("--token-stdin", is_flag=True, help="Read the token from stdin; ask nothing."),
    click.option("--no-check", is_flag=True, help="Save the token without trying it."),
    click.option("--local", is_flag=True, help="Save to ./config/token.json."),
    click.option("--token-file", "--config-file", type=_PATH, help="Save to this file."),
)


@contextlib.contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except GatewayError as error:
        click.echo(f"{PROGRAM}: {error}", err=True)
        raise SystemExit(2 if isinstance(error, UnknownName) else 1) from None


@click.group(PROGRAM, invoke_without_command=True, context_settings=_HELP)
@_local
@_shared
@click.pass_context
def gateway(context: click.Context, /, **flags: Any) -> None:
    """Let an AI assistant operate servers through Alpacon.

    With no command, this is an MCP server on stdio. Start with `demo`, then `setup`.
    These flags go before the command: alpacon-gateway --demo call list_servers --json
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


@gateway.command()
@_saving
@click.option(
    "--client", type=click.Choice(list(CLIENTS)), help="The MCP client to print an entry for."
)
@click.pass_obj
def setup(program: Program, /, client: str | None, **options: Any) -> None:
    """Save a token, check it, and print your MCP client's entry."""
    from utils.cli import setup

    setup.set_up(Settings.load(**program.flags), setup.Answers(**options), client)


@gateway.command()
@_saving
@click.pass_obj
def add(program: Program, /, **options: Any) -> None:
    """Save the token of another workspace."""
    from utils.cli import setup

    setup.save_token(Settings.load(**program.flags), setup.Answers(**options))


@gateway.command("list")
@_config_file
@click.pass_obj
def list_workspaces(program: Program, config_file: Path | None) -> None:
    """Show the configured workspaces, without their tokens."""
    from utils.cli import doctor

    doctor.list_workspaces(program.settings(config_file))


@gateway.command("test")
@_where
@_config_file
@click.pass_obj
def test_workspaces(
    program: Program, region: str | None, workspace: str | None, config_file: Path | None
) -> None:
    """Try each token against its workspace. Exits 1 if one fails."""
    from utils.cli import doctor

    settings = program.settings(config_file)
    raise SystemExit(doctor.try_tokens(settings, workspace, region and region.lower()))


@gateway.command("doctor")
@_config_file
@click.pass_obj
def diagnose(program: Program, config_file: Path | None) -> None:
    """Find what is wrong with the set-up, and how to fix it. It only reads."""
    from utils.cli import doctor

    raise SystemExit(doctor.diagnose(program.assembly.CATALOG, program.settings(config_file)))


@gateway.command("tools")
@click.argument("query", nargs=-1)
@_json
@click.pass_obj
def show_tools(program: Program, query: tuple[str, ...], as_json: bool) -> None:
    """List the tools, search them, or show one by name."""
    from utils.cli import terminal

    terminal.show_tools(
        program.assembly.CATALOG.view(Settings.load(**program.flags)), " ".join(query), as_json
    )


@gateway.command("call")
@click.argument("tool")
@click.argument("arguments", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("-y", "--yes", is_flag=True, help="Confirm without being asked.")
@_json
@click.pass_obj
def call_tool(
    program: Program, tool: str, arguments: tuple[str, ...], yes: bool, as_json: bool
) -> None:
    """Call one tool. Give a list as a,b or as JSON, and an object as JSON.

    \b
    Exit codes: 0 success, 1 error, 2 bad arguments, 3 the command failed,
    4 still running, 5 waiting for approval, 6 a purpose is required.
    """
    from utils.cli import terminal

    if program.flags["trace"]:
        raise click.UsageError("`call` sends no JSON-RPC, so --trace has nothing to record.")
    raise SystemExit(terminal.call(program.session(), tool, arguments, yes, as_json))


@gateway.command()
@click.pass_obj
def demo(program: Program) -> None:
    """Tour a simulated workspace, through real MCP calls."""
    configure_logging("WARNING", as_json=False)
    launch.run(program.assembly.tour())


@gateway.command()
@click.option("--model", envvar="CLAUDE_MODEL", required=True, show_envvar=True)
@click.option(
    "--server", "servers", multiple=True, metavar="COMMAND", help="Another stdio MCP server."
)
@click.pass_obj
def chat(program: Program, model: str, servers: tuple[str, ...]) -> None:
    """Talk to Claude in the terminal, with the gateway's tools. Needs the `chat` extra."""
    try:
        from utils.cli.chat.loop import chat
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error.name} is missing: install the `chat` extra.") from None
    settings = Settings.load(**program.flags)
    configure_logging("WARNING", as_json=False)
    if not settings.demo:
        program.session().identity.require_credentials()
    launch.run(chat(model, program.flags, servers))
