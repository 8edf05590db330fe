"""`private_key_jwt` (RFC 7523): a client proves that it holds a key which its document names."""

import time
from functools import partial
from typing import Any

import jwt
from cachetools import LRUCache

from utils.journal import facts
from utils.journal.journal import Journal
from utils.remote.documents import Document, Documents, Unfetched
from utils.remote.protocol import OAuthError, unavailable
from utils.remote.seal import digest
from utils.remote.signing_keys import (
    CLOCK_SKEW_S,
    SigningKeys,
    header_of,
    named,
    unverified_claims,
    usable_keys,
    verified_claims,
)

ALGORITHMS = ["RS256", "PS256", "ES256"]
LONGEST_LIFE_S = 3600
_TYPE = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


def client_id_in(form: dict[str, str]) -> str:
    """A client that sends an assertion need not name itself again."""
    named_id = form.get("client_id") or unverified_claims(form.get("client_assertion", "")).get(
        "sub"
    )
    return named_id if isinstance(named_id, str) and named_id.isprintable() else ""


class Assertions:
    def __init__(self, base: str, documents: Documents, journal: Journal) -> None:
        self._documents, self._journal = documents, journal
        self._audiences = [f"{base}{path}" for path in ("", "/", "/oauth/token", "/oauth/revoke")]
        self._key_sets: LRUCache[str, SigningKeys] = LRUCache(256)

    async def require(self, form: dict[str, str]) -> None:
        client_id, assertion = client_id_in(form), form.get("client_assertion", "")
        try:
            document = await self._documents.get(client_id)
        except Unfetched:
            raise unavailable() from None  # so that the client keeps its tokens
        if not document.signs:
            return
        if form.get("client_assertion_type") != _TYPE:
            raise OAuthError("invalid_client", "This client must send a private_key_jwt assertion.")
        keys = await self._keys(document, header_of(assertion).get("kid"))
        expected = {"issuer": client_id, "subject": client_id, "audience": self._audiences}
        claims = verified_claims(assertion, keys, ALGORITHMS, **expected)
        if not (claims and claims.get("jti") and claims["exp"] < time.time() + LONGEST_LIFE_S):
            raise OAuthError("invalid_client", "The client's assertion is invalid or expired.")
        key = f"assertion:{digest(repr((client_id, claims['jti'])))}"
        spend = partial(facts.spend, key=key, life_s=LONGEST_LIFE_S + CLOCK_SKEW_S)
        if not await self._journal.transact(spend, lock=key):
            raise OAuthError("invalid_client", "The client's assertion was used before.")

    async def _keys(self, document: Document, key_id: Any) -> list[jwt.PyJWK]:
        if document.jwks or not (url := document.jwks_uri):
            return named(usable_keys(document.jwks), key_id)
        if url not in self._key_sets:
            self._key_sets[url] = SigningKeys(partial(self._fetch_keys, url))
        return await self._key_sets[url].find(key_id)

    async def _fetch_keys(self, url: str) -> Any:
        return (await self._documents.fetch(url))[0]
