"""`chat`, which must be able to say that its extra is missing."""

import click

from utils.cli.assembly import Program
from utils.config.settings import Settings
from utils.logs import configure_logging
from utils.serving import launch


@click.command()
@click.option("--model", envvar="CLAUDE_MODEL", required=True, show_envvar=True)
@click.option(
    "--server", "servers", multiple=True, metavar="COMMAND", help="Another stdio MCP server."
)
@click.pass_obj
def chat(program: Program, model: str, servers: tuple[str, ...]) -> None:
    """Talk to Claude in the terminal, with the gateway's tools. Needs the `chat` extra."""
    try:
        from utils.cli.chat import loop
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error.name} is missing: install the `chat` extra.") from None
    settings = Settings.load(**program.flags)
    configure_logging("WARNING", as_json=False)
    if not settings.demo:
        program.session().identity.require_credentials()
    launch.run(loop.chat(model, program.flags, servers))
