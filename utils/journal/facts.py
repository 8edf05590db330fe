"""Small records that expire: spent answers, and what replicas must agree on about a grant."""

import time

from utils.journal.database import Sql


def read(sql: Sql, key: str) -> bytes | None:
    rows = sql.rows("SELECT value FROM facts WHERE key = ? AND expires_at > ?", key, time.time())
    return bytes(rows[0][0]) if rows else None


def write(sql: Sql, key: str, value: bytes, life_s: float) -> None:
    sql.change(
        "INSERT INTO facts VALUES (?, ?, ?) "
        "ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at",
        key,
        value,
        time.time() + life_s,
    )


def spend(sql: Sql, key: str, life_s: float) -> bool:
    """True the first time alone."""
    query = "INSERT INTO facts VALUES (?, ?, ?) ON CONFLICT (key) DO NOTHING"
    return bool(sql.change(query, key, b"", time.time() + life_s))
