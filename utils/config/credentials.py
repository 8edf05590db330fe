"""Local credentials: the token file, with variables laid over it."""

import re
from dataclasses import dataclass, field, replace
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


# What a client leaves in a variable when it does not fill in its own template.
_UNEXPANDED = re.compile(r"\$\{[\w.:]{1,80}\}|\$[A-Z_]{1,80}|%\w{1,80}%|\{env:\w{1,80}\}")


@dataclass(frozen=True)
class _Entry:
    """What one source says about one workspace. Nothing in it has been checked."""

    source: str
    token: Any = None
    url: Any = None
    problem: str = ""


Entries = dict[Key, _Entry]


@dataclass
class Credentials:
    file: Path | None = None
    targets: list[Target] = field(default_factory=list)
    unusable: dict[Key, str] = field(default_factory=dict)


def checked_token(token: Any) -> str:
    if not isinstance(token, str) or not token.strip():
        raise ValueError("the token is missing")
    token = token.strip()
    if _UNEXPANDED.fullmatch(token):
        raise ValueError(f"the token is the placeholder {token}, which nothing has filled in")
    if "${" in token:  # not quoted: a default value in it may be a real token
        raise ValueError("the token holds a placeholder, ${...}, which nothing has filled in")
    if not re.fullmatch(r"[!#-&(-~]+", token):
        raise ValueError("the token holds a space, a quote or a character that is not ASCII")
    return str(token)


def load_credentials(settings: Settings) -> Credentials:
    path = None if settings.demo else token_file.discover(settings.config_file)
    in_file = _file_entries(path) if path else {}
    # A checkout can ship ./config/token.json, so that file has no say over other tokens.
    trusted = {} if path is token_file.LOCAL_FILE else in_file

    in_variables = _variable_entries(settings.variables, trusted)
    if settings.token and not settings.demo:
        entry = _fixed_name_entry(settings, settings.token.get_secret_value())
        _add(in_variables, (settings.region, settings.workspace), entry)

    entries = dict(in_file)
    for key, entry in in_variables.items():
        entries[key] = _laid_over(entry, (trusted if entry.token else in_file).get(key))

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
            if entry.problem:
                raise ValueError(entry.problem)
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


def _laid_over(upper: _Entry, lower: _Entry | None) -> _Entry:
    """`upper`, with what it lacks taken from `lower`. The source is that of the token."""
    if lower is None:
        return upper
    source = lower.source if lower.token and not upper.token else upper.source
    problem = upper.problem or ("" if upper.token else lower.problem)
    return _Entry(source, upper.token or lower.token, upper.url or lower.url, problem)


def _add(entries: Entries, key: Key, entry: _Entry) -> None:
    """Variables for one workspace may repeat or complete each other, but not disagree."""
    earlier = entries.get(key, entry)
    entries[key] = replace(_laid_over(earlier, entry), problem=earlier.problem or entry.problem)
    tokens = {token for token in (earlier.token, entry.token) if token}
    urls = {url.rstrip("/") for url in (earlier.url, entry.url) if url}
    if len(tokens) > 1 or len(urls) > 1:
        problem = f"{entry.source} gives the same workspace another value; keep one of them"
        entries[key] = replace(entries[key], problem=problem)


def _file_entries(path: Path) -> Entries:
    entries: Entries = {}
    for region, workspaces in token_file.read(path).items():
        for workspace, value in workspaces.items():
            fields = token_file.fields_of(value)
            entry = _Entry(str(path), fields.get("token"), fields.get("url"))
            key = (region.strip().lower(), workspace.strip().lower())
            if entries.setdefault(key, entry) != entry:
                problem = "the workspace is listed twice, with different values"
                entries[key] = replace(entry, problem=problem)
    return entries


def _variable_entries(variables: dict[str, str], in_file: Entries) -> Entries:
    # A URL helps to tell which workspace a spelling names, so each spelling is gathered first.
    by_spelling: Entries = {}
    for name, value in sorted(variables.items()):
        if (match := WORKSPACE_VARIABLE.fullmatch(name)) and (value := value.strip()):
            region, spelling, kind = map(str.lower, match.groups())
            entry = _Entry(name, token=value) if kind == "token" else _Entry(name, url=value)
            _add(by_spelling, (region, spelling), entry)

    entries: Entries = {}
    for (region, spelling), entry in by_spelling.items():
        _add(entries, (region, _workspace_named(region, spelling, entry.url, in_file)), entry)
    return entries


def _fixed_name_entry(settings: Settings, token: str) -> _Entry:
    is_placed = settings.region and settings.workspace
    problem = "" if is_placed else f"set {PREFIX}REGION and {PREFIX}WORKSPACE with it"
    return _Entry(f"{PREFIX}TOKEN", token, problem=problem)


def _workspace_named(region: str, spelling: str, url: str | None, in_file: Entries) -> str:
    """Shells allow no `-` in a name, so `_` reads as `-` unless the file or URL says otherwise."""
    if "_" not in spelling or (region, spelling) in in_file:
        return spelling
    known = [name for in_region, name in in_file if in_region == region]
    if url:
        known.append(re.split(r"[.:/]", url.split("://")[-1])[0])
    return next((name.lower() for name in known if fold(name) == fold(spelling)), fold(spelling))
