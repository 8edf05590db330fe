"""The two places where a journal can be kept. Only what differs between them is here."""

import os
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from utils.errors import ConfigError

PATIENCE_S = 4


class Connection(Protocol):
    def execute(self, query: str, params: Any = ..., /) -> Any: ...

    def cursor(self) -> Any: ...

    def close(self) -> None: ...


class Database(Protocol):
    threads: int
    blob_type: str
    placeholder: str

    @property
    def errors(self) -> tuple[type[Exception], ...]: ...

    def connect(self) -> Connection: ...

    def begin(self, connection: Connection, lock: str | None) -> None:
        """Open a transaction. Those that name one lock take turns; without one, it only reads."""


class Sqlite:
    threads = 1
    blob_type = "BLOB"
    placeholder = "?"
    errors = (sqlite3.Error, OSError)

    def __init__(self, path: Path | None) -> None:
        """Without a path, it is in memory."""
        self.path = path

    def create_file(self) -> None:
        if self.path:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its side files this mode too. Closing a descriptor drops the process's
            # locks on the file, so one that exists is not opened here.
            if not self.path.exists():
                self.path.touch(mode=0o600)
            if not (os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)):
                raise PermissionError(self.path)

    def connect(self) -> Connection:
        self.create_file()
        connection = sqlite3.connect(
            self.path or ":memory:", PATIENCE_S, isolation_level=None, check_same_thread=False
        )
        _switch_to_wal(connection)
        connection.execute("PRAGMA synchronous = FULL")  # a claim must outlive a power cut
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    def begin(self, connection: Connection, lock: str | None) -> None:
        connection.execute("BEGIN" if lock is None else "BEGIN IMMEDIATE")


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """SQLite does not wait its turn for this, and two processes may open a new journal at once."""
    gives_up_at = time.monotonic() + PATIENCE_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > gives_up_at:
                raise
            time.sleep(0.01)
        else:
            return


class Postgres:
    threads = 8
    blob_type = "BYTEA"
    placeholder = "%s"

    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise ConfigError(
                "ALPACON_MCP_JOURNAL names PostgreSQL, whose driver is not installed.",
                next_action="Install the `postgres` extra.",
            ) from None
        self._url, self._driver = url, psycopg
        self.errors = (psycopg.Error, OSError)

    def connect(self) -> Connection:
        connection = self._driver.connect(
            self._url,
            autocommit=True,
            connect_timeout=PATIENCE_S,
            tcp_user_timeout=PATIENCE_S * 1000,
            prepare_threshold=None,  # poolers do not carry prepared statements over
        )
        for limit in ("statement_timeout", "idle_in_transaction_session_timeout"):
            connection.execute("SELECT set_config(%s, %s, false)", (limit, f"{PATIENCE_S}s"))
        return connection

    def begin(self, connection: Connection, lock: str | None) -> None:
        connection.execute("BEGIN")
        if lock is not None:
            connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", (lock,))


class Sql:
    """One transaction. Queries are written once, with `?` for each value."""

    def __init__(self, connection: Connection, database: Database) -> None:
        self._connection, self._placeholder = connection, database.placeholder

    def rows(self, query: str, *values: Any) -> list[tuple[Any, ...]]:
        return list(self._execute(query, values).fetchall())

    def change(self, query: str, *values: Any) -> int:
        """How many rows it changed."""
        return int(self._execute(query, values).rowcount)

    def change_each(self, query: str, rows: Sequence[tuple[Any, ...]]) -> None:
        self._connection.cursor().executemany(query.replace("?", self._placeholder), rows)

    def _execute(self, query: str, values: tuple[Any, ...]) -> Any:
        return self._connection.execute(query.replace("?", self._placeholder), values)
