"""The journal's format. A change to a released format takes a new number and a migration."""

import secrets
import time

from utils.errors import JournalUnavailable
from utils.journal.database import Sql

FORMAT = 1
ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # none that is mistaken for another
TAG_LENGTH = 3

_TABLES = """
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    kind TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    work_fingerprint TEXT NOT NULL,
    plan {blob} NOT NULL,
    max_failures INTEGER,
    confirmed INTEGER NOT NULL,
    cancelled INTEGER NOT NULL,
    delivery TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    touched_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    delivered_at DOUBLE PRECISION NOT NULL,
    joined INTEGER NOT NULL
);
CREATE INDEX runs_by_call ON runs (fingerprint, created_at);
CREATE INDEX runs_by_work ON runs (work_fingerprint, touched_at);
CREATE INDEX runs_by_owner ON runs (owner, created_at);
CREATE INDEX runs_by_expiry ON runs (expires_at);
CREATE TABLE hosts (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    server_id TEXT NOT NULL,
    position INTEGER NOT NULL,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    PRIMARY KEY (run_id, server_id)
);
CREATE TABLE steps (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    server_id TEXT NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    claim TEXT NOT NULL,
    claimed_at DOUBLE PRECISION NOT NULL,
    fingerprint TEXT NOT NULL,
    command_id TEXT,
    details {blob},
    PRIMARY KEY (run_id, server_id, name)
);
CREATE INDEX steps_by_command ON steps (command_id);
CREATE INDEX steps_by_server ON steps (server_id, claimed_at);
CREATE TABLE texts (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,
    content {blob} NOT NULL,
    PRIMARY KEY (run_id, fingerprint)
);
CREATE TABLE facts (
    key TEXT PRIMARY KEY,
    value {blob} NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX facts_by_expiry ON facts (expires_at)
"""


def random_letters(count: int) -> str:
    return "".join(secrets.choice(ID_LETTERS) for _ in range(count))


def prepare(sql: Sql, blob_type: str) -> str:
    """Make the tables if the journal is new. Returns its tag, with which all its ids begin."""
    sql.change("CREATE TABLE IF NOT EXISTS journal (format INTEGER NOT NULL, tag TEXT NOT NULL)")
    if not sql.rows("SELECT tag FROM journal"):
        for statement in _TABLES.format(blob=blob_type).split(";"):
            sql.change(statement)
        sql.change("INSERT INTO journal VALUES (?, ?)", FORMAT, random_letters(TAG_LENGTH))
    ((found, tag),) = sql.rows("SELECT format, tag FROM journal")
    if found != FORMAT:
        raise JournalUnavailable(
            f"The journal is in format {found}, which a later release wrote.",
            next_action="Nothing was sent. Upgrade the gateway.",
        )
    return str(tag)


def drop_expired(sql: Sql) -> None:
    for table in ("runs", "facts"):
        sql.change(f"DELETE FROM {table} WHERE expires_at < ?", time.time())
