"""Someone's published signing keys. They are kept through an outage, and fetched sparingly."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

import jwt

from utils.remote.protocol import OAuthError, unavailable
from utils.shaping.rows import dig, rows_of

FRESH_S = 3600
REFETCH_S = 30
FIRST_FETCH_RETRY_S = 1
CLOCK_SKEW_S = 60

_MALFORMED = (jwt.PyJWTError, ValueError, TypeError, LookupError, OverflowError, RecursionError)


def usable_keys(key_set: Any) -> list[jwt.PyJWK]:
    keys = []
    for entry in rows_of(dig(key_set, "keys")):
        if entry.get("kty") in ("RSA", "EC") and entry.get("use", "sig") == "sig":
            try:
                keys.append(jwt.PyJWK(entry))
            except _MALFORMED:
                continue
    return keys


def header_of(token: Any) -> dict[str, Any]:
    try:
        return jwt.get_unverified_header(token)
    except _MALFORMED:
        return {}


def unverified_claims(token: str) -> dict[str, Any]:
    try:
        return jwt.decode(token, options={"verify_signature": False})
    except _MALFORMED:
        return {}


def verified_claims(
    token: str, keys: list[jwt.PyJWK], algorithms: list[str], **expected: Any
) -> dict[str, Any] | None:
    """The claims, if one of the keys signed them and they are as expected."""
    for key in keys:
        try:
            claims = jwt.decode(token, key, algorithms, leeway=CLOCK_SKEW_S, **expected)
        except _MALFORMED:
            continue
        if isinstance(claims.get("exp"), int | float) and claims.get("sub"):
            return claims
    return None


def named(keys: list[jwt.PyJWK], key_id: Any) -> list[jwt.PyJWK]:
    return [key for key in keys if key_id in (None, key.key_id)]


class SigningKeys:
    def __init__(self, fetch: Callable[[], Awaitable[Any]]) -> None:
        """`fetch` gives a JSON Web Key Set, or raises OAuthError."""
        self._fetch = fetch
        self._keys: list[jwt.PyJWK] = []
        self._fetching = asyncio.Lock()
        self._due_at = self._may_look_for_new_at = -math.inf
        self._failure: OAuthError | None = None

    async def require(self) -> None:
        """Have keys at hand, however old, or raise."""
        if not (self._keys and self._fetching.locked()):
            async with self._fetching:
                if time.time() >= self._due_at:
                    await self._update()
        if not self._keys:
            raise unavailable(self._failure.retry_after if self._failure else 0)

    async def find(self, key_id: Any) -> list[jwt.PyJWK]:
        """Raises if the key is unknown and may be one that could not be fetched."""
        await self.require()
        if not named(self._keys, key_id):
            async with self._fetching:
                if time.time() >= self._may_look_for_new_at:
                    await self._update()
                    self._may_look_for_new_at = time.time() + REFETCH_S
        found = named(self._keys, key_id)
        if not found and self._failure:
            raise unavailable(self._failure.retry_after)
        return found

    async def _update(self) -> None:
        try:
            keys = usable_keys(await self._fetch())
            self._failure = None if keys else unavailable()
        except OAuthError as error:
            keys, self._failure = [], error
        if keys:
            self._keys, self._due_at = keys, time.time() + FRESH_S
        else:
            self._due_at = time.time() + (REFETCH_S if self._keys else FIRST_FETCH_RETRY_S)
