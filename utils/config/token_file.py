"""token.json: `{region: {workspace: "KEY" | {"token", "url"}}}`. Errors never quote it."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from utils.errors import ConfigError

LOCAL_FILE = Path("config/token.json")
MAX_BYTES = 4 * 2**20
_LOCK_PATIENCE_S = 30

Document = dict[str, dict[str, Any]]


def home_file() -> Path:
    return Path.home() / ".alpacon-mcp" / "token.json"


def discover(configured: Path | None) -> Path | None:
    """The one file in use. Files are never merged."""
    if configured:
        return configured.expanduser()
    return next((path for path in (home_file(), LOCAL_FILE) if path.exists()), None)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON keeps the last of two equal keys, which would drop a token without a word."""
    merged = dict(pairs)
    if len(merged) < len(pairs):
        raise ValueError
    return merged


def read(path: Path) -> Document:
    def malformed(problem: str) -> ConfigError:
        return ConfigError(f"The token file {path} {problem}.", next_action="Correct it by hand.")

    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"The token file {path} cannot be read: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise malformed("is over the limit of 4 MiB")
    try:
        document = json.loads((raw.strip() and raw) or "{}", object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        where = f"at line {error.lineno}, column {error.colno}"
        usual = "look for a comment, a trailing or missing comma, curly quotes or a ``` fence"
        raise malformed(f"is not valid JSON {where}: {usual}") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise malformed(f"is not UTF-8 at line {line}") from None
    except ValueError:
        raise malformed("names a region, workspace or field twice") from None
    except RecursionError:
        raise malformed("is nested too deeply") from None
    if not isinstance(document, dict) or not all(isinstance(v, dict) for v in document.values()):
        raise malformed('must have the form {"ap1": {"WORKSPACE": "TOKEN"}}')
    return document


def fields_of(entry: Any) -> dict[str, Any]:
    """A workspace's entry in its long form, with the names in lower case."""
    if not isinstance(entry, dict):
        return {"token": entry}
    return {name.strip().lower(): value for name, value in entry.items()}


def save(path: Path, region: str, workspace: str, token: str, url: str | None) -> None:
    """Add or replace one token and keep all else. A malformed file raises and stays as it is."""
    from filelock import FileLock

    path = path.resolve()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Without the lock, two processes would each save what they read and lose the other's token.
    with FileLock(path.with_name(f".{path.name}.lock"), timeout=_LOCK_PATIENCE_S, mode=0o600):
        document = read(path) if path.exists() else {}
        section = document.setdefault(_spelling(document, region), {})
        name = _spelling(section, workspace)
        entry = fields_of(section.get(name)) | {"token": token} | ({"url": url} if url else {})
        section[name] = entry if len(entry) > 1 else token
        _replace(path, document)


def _replace(path: Path, document: Document) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".token-")  # mode 0600
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(json.dumps(document, indent=2) + "\n")
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _spelling(section: dict[str, Any], name: str) -> str:
    return next((key for key in section if key.strip().lower() == name.lower()), name)
