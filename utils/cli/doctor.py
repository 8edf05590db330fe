"""`list`, `test` and `doctor`: what is configured and whether it works. They only read."""

import asyncio
import os
import shlex
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from utils.about import PROGRAM
from utils.cli import options
from utils.cli.assembly import Program
from utils.cli.rendering import print_rows
from utils.client.api import Api
from utils.client.concurrency import map_concurrently
from utils.client.http import AlpaconHTTPClient
from utils.client.whoami import who_am_i
from utils.config import token_file
from utils.config.credentials import NO_CREDENTIALS, Credentials, load_credentials
from utils.config.settings import PREFIX, WORKSPACE_VARIABLE, Settings
from utils.config.targets import Target, choose, matching
from utils.errors import ApiError, AuthError, ConfigError, GatewayError
from utils.serving.launch import run
from utils.shaping.clean import Cleaner
from utils.shaping.rows import dig

Check = tuple[bool, str]


async def identify(settings: Settings, target: Target) -> str:
    """Who the token is and what it may do, in words. Raises if it does not work."""
    api = Api(AlpaconHTTPClient(settings.request_timeout), target, asyncio.Semaphore(), True)
    try:
        try:
            me = await who_am_i(api)
        except ApiError as error:
            if error.status != 403:
                raise
            me = None  # its scopes may not reach as far as its own profile
        try:
            servers = f"sees {dig(await api.get('servers/servers/', page_size=1), 'count')} servers"
        except ApiError as error:
            if error.status != 403 or me is None:
                raise
            servers = "may not list servers (it needs the server:read scope)"
    except GatewayError as error:
        error.message = Cleaner([target.token]).text(error.message)
        raise
    finally:
        await api.http.aclose()
    name = dig(me, "application", "name") or dig(me, "user", "username") or "unnamed"
    scopes = dig(me, "auth", "scopes")
    may = f", scopes {', '.join(map(str, scopes))}" if scopes and isinstance(scopes, list) else ""
    kind = dig(me, "principal_type") or "caller"
    return Cleaner([target.token]).text(f"{kind} {name}{may}, {servers}")


@click.command("list")
@options.config_file
@click.pass_obj
def list_workspaces(program: Program, config_file: Path | None) -> None:
    """Show the configured workspaces, without their tokens."""
    credentials = load_credentials(program.settings(config_file))
    if not credentials.targets and not credentials.unusable:
        raise ConfigError(NO_CREDENTIALS)
    fields = ("workspace", "region", "url", "source")
    print_rows([{name: getattr(t, name) for name in fields} for t in credentials.targets])
    _report(_unusable(credentials))


@click.command("test")
@options.workspace
@options.config_file
@click.pass_obj
def try_tokens(
    program: Program, workspace: str | None, region: str | None, config_file: Path | None
) -> None:
    """Try each token against its workspace. Exits 1 if one fails."""
    settings, region = program.settings(config_file), region and region.lower()
    credentials = load_credentials(settings)
    if not credentials.targets and not credentials.unusable:
        raise ConfigError(NO_CREDENTIALS)
    if workspace or region:
        targets = credentials.targets
        chosen = matching(targets, workspace, region) or [choose(targets, workspace, region)]
        raise SystemExit(_report(_reach(settings, chosen)))
    raise SystemExit(_report([*_unusable(credentials), *_reach(settings, credentials.targets)]))


@click.command("doctor")
@options.config_file
@click.pass_obj
def diagnose(program: Program, config_file: Path | None) -> None:
    """Find what is wrong with the set-up, and how to fix it. It only reads."""
    catalog, settings = program.assembly.CATALOG, program.settings(config_file)
    try:
        tools = len(catalog.view(settings).listed)
        credentials = load_credentials(settings)
    except ConfigError as error:
        raise SystemExit(_report([(False, str(error))])) from None
    checks = [(True, f"Settings are valid; {tools} tools would be listed.")]
    checks += [*_files(credentials), *_stray_variables(), *_unusable(credentials)]
    if not credentials.targets:
        checks.append((False, NO_CREDENTIALS))
    for target in credentials.targets:
        checks.append((True, f"{_named(target)}: token from {target.source}, for {target.url}"))
    raise SystemExit(_report([*checks, *_reach(settings, credentials.targets)]))


def _named(target: Target) -> str:
    return f"{target.workspace} ({target.region})"


def _files(credentials: Credentials) -> Iterator[Check]:
    if (path := credentials.file) is None:
        return
    mode = stat.S_IMODE(path.stat().st_mode)
    if os.name == "posix" and mode & 0o077:
        fix = f"chmod 600 {shlex.quote(str(path))}"
        yield False, f"Other users can read {path} (mode {mode:04o}). Fix: {fix}"
    else:
        yield True, f"The token file {path} is private."
    for other in (token_file.home_file(), token_file.LOCAL_FILE):
        if other.exists() and not other.samefile(path):
            yield True, f"{other} is ignored: only one token file is used."


def _stray_variables() -> Iterator[Check]:
    for name in os.environ:
        looks_meant = name.upper().startswith("ALPACON") and name.upper().endswith("_TOKEN")
        is_read = name.upper() == f"{PREFIX}TOKEN" or WORKSPACE_VARIABLE.fullmatch(name)
        if looks_meant and not is_read:
            yield False, f"{name} is ignored. Fix: name it ALPACON_MCP_<REGION>_<WORKSPACE>_TOKEN."


def _unusable(credentials: Credentials) -> list[Check]:
    return [(False, f"An entry is not usable. {why}.") for why in credentials.unusable.values()]


def _reach(settings: Settings, targets: Sequence[Target]) -> list[Check]:
    async def check(target: Target) -> Check:
        try:
            return True, f"{_named(target)}: {await identify(settings, target)}."
        except AuthError as error:
            fix = f"{PROGRAM} add --region {target.region} --workspace {target.workspace}"
            return False, f"{_named(target)}: {error.message} Fix: get a new token, then {fix}"
        except GatewayError as error:
            return False, f"{_named(target)}: {error.message} Fix: {error.next_action}"

    return run(map_concurrently(check, targets))


def _report(checks: Sequence[Check]) -> int:
    for passed, text in checks:
        mark = click.style("ok     ", fg="green") if passed else click.style("problem", fg="red")
        click.echo(f"{mark} {text}")
    return int(not all(passed for passed, _ in checks))
