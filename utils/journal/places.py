"""Where the journal is kept, by the settings."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from utils.about import PROGRAM
from utils.config import token_file
from utils.config.settings import Settings
from utils.errors import ConfigError, JournalUnavailable
from utils.journal.database import Database, Postgres, Sqlite
from utils.journal.journal import Place
from utils.journal.keys import KEY_BYTES, key_from_file
from utils.logs import log


def default_file() -> Path:
    from platformdirs import user_state_path

    return user_state_path(PROGRAM, appauthor=False) / "journal.sqlite3"


def _database(settings: Settings) -> Database:
    """Raises OSError where a file cannot be written."""
    named = settings.journal.get_secret_value() if settings.journal else ""
    if named.lower().startswith(("postgresql://", "postgres://")):
        return Postgres(named)
    if "://" in named:
        raise ConfigError("ALPACON_MCP_JOURNAL must be a file's path or a postgresql:// URL.")
    path = Path(named).expanduser().absolute() if named else default_file()
    database = Sqlite(path / default_file().name if path.is_dir() else path)
    database.create_file()
    return database


def _in_memory() -> Place:
    return Place(Sqlite(None), [secrets.token_bytes(KEY_BYTES)])


def local_place(settings: Settings) -> Place:
    if settings.demo:
        return _in_memory()
    try:
        key = key_from_file(token_file.home_file().with_name("journal.key"))
        return Place(_database(settings), [key])
    except OSError as error:
        if settings.journal:  # whoever names a journal counts on it
            raise JournalUnavailable(
                f"The journal (ALPACON_MCP_JOURNAL) or its key cannot be written: {error}."
            ) from None
        log.warning("No folder is writable, so the journal is in memory and ends with the process.")
        return _in_memory()


def remote_place(settings: Settings, master_keys: Sequence[bytes]) -> Place:
    if settings.demo:
        return _in_memory()
    try:
        return Place(_database(settings), master_keys)
    except OSError as error:
        raise ConfigError(
            f"The journal cannot be written: {error}.",
            next_action="Set ALPACON_MCP_JOURNAL to a writable path or a postgresql:// URL.",
        ) from None
