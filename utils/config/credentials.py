"""Local credentials: the token file, with variables laid over it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from utils.about import PROGRAM
from utils.config import token_file
from utils.config.settings import PREFIX, WORKSPACE_VARIABLE, Settings
from utils.config.targets import REGIONS, WORKSPACE_NAME, Target, base_url, default_url, fold
from utils.errors import ConfigError

NO_CREDENTIALS = (
    f"No Alpacon credentials found: run `{PROGRAM} setup`, set "
    "ALPACON_MCP_<REGION>_<WORKSPACE>_TOKEN, or try --demo."
)

Key = tuple[str, str]  # region, workspace


@dataclass
class _Entry:
    source: str
    token: Any = None
    url: Any = None
    problem: str = ""


@dataclass
class Credentials:
    file: Path | None = None
    targets: list[Target] = field(default_factory=list)
    unusable: dict[Key, str] = field(default_factory=dict)


def checked_token(token: Any) -> str:
    if not isinstance(token, str) or not token.strip():
        raise ValueError("the token is missing")
    if not re.fullmatch(r"[!#-&(-~]+", token.strip()):
        raise ValueError("the token holds a space, a quote or a character that is not ASCII")
    return token.strip()


def load_credentials(settings: Settings) -> Credentials:
    path = None if settings.demo else token_file.discover(settings.config_file)
    entries = _file_entries(path) if path else {}
    # A checkout can ship ./config/token.json, so that file has no say over other tokens.
    trusted = {} if path is token_file.LOCAL_FILE else dict(entries)
    from_variables = _variable_entries(settings.variables, trusted)
    if settings.token and not settings.demo:
        _add_fixed_names(from_variables, settings, settings.token.get_secret_value())
    for key, given in from_variables.items():
        under = (trusted if given.token else entries).get(key, _Entry(given.source))
        source = given.source if given.token else under.source
        entries[key] = _Entry(
            source, given.token or under.token, given.url or under.url, given.problem
        )

    credentials = Credentials(path)
    for key, entry in entries.items():
        try:
            credentials.targets.append(_target(key, entry))
        except ValueError as error:
            credentials.unusable[key] = f"{entry.source}: {error}"
    return credentials


def pinned_urls(settings: Settings) -> dict[Key, str]:
    """The `_URL` variables alone, for remote mode."""
    pins = {}
    urls = {name: url for name, url in settings.variables.items() if name.upper().endswith("_URL")}
    for key, entry in _variable_entries(urls, {}).items():
        try:
            pins[key] = base_url(entry.url)
        except ValueError as error:
            raise ConfigError(f"{entry.source} is invalid: {error}.") from None
    return pins


def _target(key: Key, entry: _Entry) -> Target:
    region, workspace = key
    if entry.problem:
        raise ValueError(entry.problem)
    if region not in REGIONS:
        raise ValueError(f"the region must be {' or '.join(REGIONS)}")
    if not WORKSPACE_NAME.fullmatch(workspace):
        raise ValueError("a workspace name is 1 to 63 letters, digits and inner - or _")
    url = base_url(str(entry.url)) if entry.url else default_url(workspace, region)
    return Target(workspace, region, url, checked_token(entry.token), entry.source)


def _file_entries(path: Path) -> dict[Key, _Entry]:
    entries: dict[Key, _Entry] = {}
    for region, workspaces in token_file.read(path).items():
        for workspace, value in workspaces.items():
            given = value if isinstance(value, dict) else {"token": value}
            fields = {name.strip().lower(): item for name, item in given.items()}
            entry = _Entry(str(path), fields.get("token"), fields.get("url"))
            key = (region.strip().lower(), workspace.strip().lower())
            if entries.setdefault(key, entry) != entry:
                entries[key].problem = "the workspace is listed twice, with different values"
    return entries


def _variable_entries(variables: dict[str, str], in_file: dict[Key, _Entry]) -> dict[Key, _Entry]:
    spelt: dict[Key, _Entry] = {}
    for name, value in sorted(variables.items()):
        if (match := WORKSPACE_VARIABLE.fullmatch(name)) and value.strip():
            region, workspace, kind = (part.lower() for part in match.groups())
            entry = spelt.setdefault((region, workspace), _Entry(name))
            setattr(entry, kind, value.strip())

    entries: dict[Key, _Entry] = {}
    for (region, spelling), entry in spelt.items():
        key = (region, _workspace_named(region, spelling, entry.url, in_file))
        other = entries.setdefault(key, entry)
        if other is not entry:
            if (other.token and entry.token) or (other.url and entry.url):
                other.problem = f"{entry.source} names the same workspace; keep one of them"
            other.token, other.url = other.token or entry.token, other.url or entry.url
    return entries


def _add_fixed_names(entries: dict[Key, _Entry], settings: Settings, token: str) -> None:
    name = f"{PREFIX}TOKEN"
    entry = entries.setdefault((settings.region, settings.workspace), _Entry(name))
    if entry.token:
        entry.problem = f"{name} names the same workspace; keep one of them"
        return
    entry.source, entry.token = name, token
    if not (settings.region and settings.workspace):
        entry.problem = f"set {PREFIX}REGION and {PREFIX}WORKSPACE with it"


def _workspace_named(region: str, spelling: str, url: str | None, in_file: dict[Key, Any]) -> str:
    """Shells allow no `-` in a name, so `_` reads as `-` unless the file or URL says otherwise."""
    if "_" not in spelling or (region, spelling) in in_file:
        return spelling
    known = [name for in_region, name in in_file if in_region == region]
    if url:
        known.append(re.split(r"[.:/]", url.split("://")[-1])[0])
    return next((name.lower() for name in known if fold(name) == fold(spelling)), fold(spelling))
