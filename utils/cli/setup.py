"""`setup` and `add`: saving a token, and telling a client how to start the gateway."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from utils.about import PROGRAM
from utils.cli import options
from utils.cli.assembly import Program
from utils.cli.clients import CLIENTS
from utils.cli.doctor import identify
from utils.config import token_file
from utils.config.credentials import checked_token, load_credentials, pinned_urls
from utils.config.settings import Settings
from utils.config.targets import REGIONS, WORKSPACE_NAME, Target, base_url, default_url
from utils.errors import ConfigError, GatewayError
from utils.serving.launch import run


@dataclass(frozen=True)
class Answers:
    region: str | None
    workspace: str | None
    url: str | None
    token_stdin: bool
    no_check: bool
    local: bool
    token_file: Path | None


_saving = options.combined(
    options.workspace,
    click.option("--url", help="The base URL, for a self-hosted or renamed workspace."),
    click.option("--token-stdin", is_flag=True, help="Read the token from stdin; ask nothing."),
    click.option("--no-check", is_flag=True, help="Save the token without trying it."),
    click.option("--local", is_flag=True, help="Save to ./config/token.json."),
    click.option("--token-file", "--config-file", type=options.PATH, help="Save to this file."),
)


@click.command()
@_saving
@click.pass_obj
def add(program: Program, /, **answered: Any) -> None:
    """Save the token of another workspace."""
    save_token(Settings.load(**program.flags), Answers(**answered))


@click.command()
@_saving
@click.option(
    "--client", type=click.Choice(list(CLIENTS)), help="The client to print an entry for."
)
@click.pass_obj
def setup(program: Program, /, client: str | None, **answered: Any) -> None:
    """Save a token, check it, and print your MCP client's entry.

    The entry holds no token. After --demo, it is the demo's entry, and nothing is saved.
    """
    settings, answers = Settings.load(**program.flags), Answers(**answered)
    flags = ["--read-only"] if settings.read_only else []
    if settings.demo:
        flags.append("--demo")
    elif (path := save_token(settings, answers)) != token_file.home_file():
        flags += ["--config-file", str(path)]
    if client is None and not answers.token_stdin:
        choices = click.Choice(list(CLIENTS), case_sensitive=False)
        client = click.prompt("Your MCP client", type=choices, default="claude-code")
    for name in [client] if client else CLIENTS:
        entry = CLIENTS[name].entry(_installed_program(), flags)
        click.echo(f"\n{name}: {CLIENTS[name].where}\n\n{entry}")


def save_token(settings: Settings, answers: Answers) -> Path:
    chosen = answers.token_file or (
        token_file.LOCAL_FILE if answers.local else settings.config_file
    )
    path = (chosen or token_file.home_file()).expanduser().absolute()
    # Read first: nobody should type a token only to learn that the file is malformed.
    saved = settings.model_copy(update={"config_file": path, "demo": False})
    known = load_credentials(saved).targets if path.exists() else []
    shadowed = chosen is None and not path.exists() and token_file.LOCAL_FILE.exists()

    region, workspace, token = _ask(answers)
    try:
        token, url = checked_token(token), base_url(answers.url) if answers.url else None
    except ValueError as error:
        raise ConfigError(f"Nothing was saved: {error}.") from None
    if not answers.no_check:
        pins = {(old.region, old.workspace): old.url for old in known} | pinned_urls(settings)
        where = url or pins.get((region, workspace)) or default_url(workspace, region)
        try:
            who = run(identify(settings, Target(workspace, region, where, token, "setup")))
        except GatewayError as error:
            step = f"{error.next_action} Nothing was saved; --no-check saves it untried."
            raise ConfigError(error.message, next_action=step.strip()) from None
        click.echo(f"The token works: {who}.")
    try:
        token_file.save(path, region, workspace, token, url)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. It is unchanged.") from None
    click.echo(f"Saved {workspace} ({region}) to {path}.")
    if shadowed:
        click.echo(f"That file now takes the place of {token_file.LOCAL_FILE}.")
    return path


def _ask(answers: Answers) -> tuple[str, str, str]:
    if answers.token_stdin and not (answers.region and answers.workspace):
        raise click.UsageError("--token-stdin needs --region and --workspace.")
    regions = click.Choice(REGIONS, case_sensitive=False)
    region = (answers.region or click.prompt("Region", type=regions, default="ap1")).strip().lower()
    if region not in REGIONS:
        raise click.UsageError(f"--region must be {' or '.join(REGIONS)}.")
    workspace = (answers.workspace or click.prompt("Workspace")).strip().lower()
    if not WORKSPACE_NAME.fullmatch(workspace):
        raise click.UsageError("The workspace is the first part of its URL: acme in acme.ap1....")
    if answers.token_stdin:
        return region, workspace, sys.stdin.buffer.read(2**16).decode("utf-8-sig", "replace")
    return region, workspace, click.prompt("API token (hidden)", hide_input=True)


def _installed_program() -> str:
    """An absolute path: desktop clients have a short PATH."""
    beside_python = shutil.which(PROGRAM, path=str(Path(sys.executable).parent))
    return beside_python or shutil.which(PROGRAM) or PROGRAM
