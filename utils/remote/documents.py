"""Client ID metadata documents. Anyone can name one, so nothing about it is trusted."""

import asyncio
import re
import time
from typing import Any, Literal
from urllib.parse import urlsplit

import httpx2
from cachetools import TLRUCache
from fastmcp.server.auth import ssrf
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from utils.logs import log
from utils.remote.protocol import OAuthError
from utils.shaping.values import Json

MAX_BYTES = 16 * 2**10
MAX_URL_CHARS = 512
PATIENCE_S = 5
USUAL_LIFE_S, LONGEST_LIFE_S = 3600, 86_400
FETCHES_AT_ONCE = 4  # each holds one of the event loop's few threads while its name resolves

# No user name, fragment, space or control character, and a path.
_URL = re.compile(
    r"https://(?:[A-Za-z0-9-]{1,63}\.)*[A-Za-z0-9-]{1,63}(?::\d{1,5})?/[\w.~%!$&'()*+,;=:@/?-]+",
    re.ASCII,
)
_DOT_SEGMENT = re.compile(r"/(\.|%2e){1,2}(/|\?|$)", re.IGNORECASE)
_MAX_AGE = re.compile(r"\bmax-age=0*(\d{1,9})", re.ASCII)


class Document(BaseModel):
    client_id: str
    client_name: Any = None
    redirect_uris: list[str] = Field(min_length=1)
    token_endpoint_auth_method: Literal["none", "private_key_jwt"] = "none"
    jwks_uri: str | None = None
    jwks: Json | None = None
    # A secret that is published is none.
    client_secret: None = None
    client_secret_expires_at: None = None

    @property
    def signs(self) -> bool:
        return self.token_endpoint_auth_method == "private_key_jwt"


def is_document_url(text: str) -> bool:
    return len(text) <= MAX_URL_CHARS and bool(
        _URL.fullmatch(text) and not _DOT_SEGMENT.search(text)
    )


class Documents:
    def __init__(self) -> None:
        self._cache: TLRUCache[str, tuple[Document, int]] = TLRUCache(
            1000, lambda _, entry, now: now + entry[1], lambda: time.time()
        )
        self._slots = asyncio.Semaphore(FETCHES_AT_ONCE)

    async def get(self, url: str) -> Document:
        if cached := self._cache.get(url):
            return cached[0]
        content, life_s = await self.fetch(url)
        try:
            document = Document.model_validate(content)
        except ValidationError as error:
            field = next(iter(error.errors()[0]["loc"]), "content")
            raise _unusable(url, f"its {field} is missing or not allowed") from None
        if document.client_id != url:
            raise _unusable(url, "its client_id is not exactly its URL")
        if document.signs and not (document.jwks or is_document_url(document.jwks_uri or "")):
            raise _unusable(url, "it declares private_key_jwt without keys")
        self._cache[url] = document, life_s
        return document

    async def fetch(self, url: str) -> tuple[Any, int]:
        """JSON from a public address, and for how many seconds it may be kept."""
        try:
            async with asyncio.timeout(PATIENCE_S):
                await self._slots.acquire()
                fetching = asyncio.create_task(self._fetch_in_slot(url))
                reply = await asyncio.shield(fetching)
        except TimeoutError:
            reply = "it timed out"
        if isinstance(reply, str):
            raise _unusable(url, reply, may_pass=True)
        try:
            return from_json(reply.content), _life_s(reply.headers.get("cache-control", "").lower())
        except ValueError:
            raise _unusable(url, "it is not JSON") from None

    async def _fetch_in_slot(self, url: str) -> ssrf.SSRFFetchResponse | str:
        """The reply, or why there is none. A look-up cannot be cancelled, so it keeps its slot."""
        try:
            async with asyncio.timeout(6 * PATIENCE_S):
                return await ssrf.ssrf_safe_fetch_response(
                    url, max_size=MAX_BYTES, timeout=PATIENCE_S, allowed_status_codes={200}
                )
        except ssrf.SSRFError:
            return "its host has no public address"
        except (ssrf.SSRFFetchError, httpx2.InvalidURL, ValueError, OSError) as error:
            status = re.match(r"HTTP \d{3}", str(error))
            cause = status[0] if status else type(error.__cause__ or error).__name__
            return f"it could not be fetched ({cause})"
        finally:
            self._slots.release()


def _life_s(cache_control: str) -> int:
    if "no-store" in cache_control or "no-cache" in cache_control:
        return 0
    max_age = _MAX_AGE.search(cache_control)
    return min(int(max_age[1]), LONGEST_LIFE_S) if max_age else USUAL_LIFE_S


def _unusable(url: str, why: str, may_pass: bool = False) -> OAuthError:
    log.warning("A client's metadata at %s is unusable: %s.", urlsplit(url).hostname, why)
    if may_pass:  # the cause is for the log alone, since it tells of the network that we are in
        return Unfetched("invalid_client", "The client's metadata could not be fetched.")
    return OAuthError("invalid_client", f"The client's metadata is unusable: {why}.")


class Unfetched(OAuthError):
    """Trying again may help."""
