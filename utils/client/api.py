"""The client that a tool receives: bound to one workspace and token, for one call."""

import asyncio
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Final
from urllib.parse import urlencode

from httpx2 import Request
from pydantic_core import to_json

from utils.client.http import AlpaconHTTPClient
from utils.client.replies import MAX_REPLY_BYTES, read_json
from utils.config.targets import Target
from utils.errors import ApiError, BadReply, InvalidArgument, OutcomeUnknown, Refused, Unreachable
from utils.shaping.values import Json

NULL: Final = object()
"""Sends a JSON null, where None leaves the field out."""

HARMLESS_POSTS = frozenset(
    {
        "webftp/downloads/",
        "metrics/alert-rules/preview/",
        "servers/registration-methods/token-install/guide/",
    }
)
"""They change nothing, so read-only calls may send them."""

# Argument types check each value; this catches a tool that forgot to use one.
_SAFE_PATH = re.compile(r"(?:(?!\.\.?/)[A-Za-z0-9._~-]+/)+")


def without_unset(**fields: Any) -> Json:
    return {k: None if v is NULL else v for k, v in fields.items() if v is not None}


def as_object(reply: Any) -> Json:
    if not isinstance(reply, dict):
        raise BadReply("Alpacon's reply is not the JSON object that was expected.")
    return reply


def accepted(reply: Any) -> Json:
    """The record that a write created, which may come as an array of one. Its id is a string."""
    record = reply[0] if isinstance(reply, list) and reply else reply
    found = record.get("id") if isinstance(record, dict) else None
    if not isinstance(found, str | int) or not _SAFE_PATH.fullmatch(f"{found}/"):
        raise OutcomeUnknown("Alpacon accepted the request but gave no id to follow it by.")
    return {**record, "id": str(found)}


@dataclass
class Api:
    http: AlpaconHTTPClient
    target: Target
    request_slots: asyncio.Semaphore
    """Bounds one user's requests in flight."""
    read_only: bool
    agent: tuple[str, str] = ("", "")
    retry_until: Callable[[], float] = lambda: math.inf
    """The monotonic time after which no request is tried again."""
    writes: int = field(default=0, init=False)
    """Writes that may have been applied: sent, and not refused."""

    async def get(self, path: str, /, **query: Any) -> Any:
        return await self.send("GET", path, query=query)

    async def get_within(self, limit_bytes: int, path: str, /, **query: Any) -> Any:
        """Raises TooLarge as soon as the reply passes the limit."""
        return await self.send("GET", path, query=query, limit_bytes=limit_bytes)

    async def record(self, path: str, /) -> Json:
        return as_object(await self.send("GET", path))

    async def post(self, path: str, /, **body: Any) -> Any:
        return await self.send("POST", path, body=body)

    async def patch(self, path: str, /, **body: Any) -> Any:
        if all(value is None for value in body.values()):
            raise InvalidArgument("arguments", "name nothing to change. Give at least one field")
        return await self.send("PATCH", path, body=body)

    async def delete(self, path: str, /, **query: Any) -> Any:
        return await self.send("DELETE", path, query=query)

    async def trigger(self, path: str, /) -> Any:
        """A GET with a side effect, which makes it a write."""
        return await self.send("GET", path, is_write=True)

    async def send(
        self,
        method: str,
        path: str,
        *,
        query: Json | None = None,
        body: Json | None = None,
        is_write: bool = False,
        limit_bytes: int = MAX_REPLY_BYTES,
    ) -> Any:
        """Send one request under /api/. Fields that are None are left out."""
        if not _SAFE_PATH.fullmatch(path):
            raise Refused("An id is not safe to put in a URL.", code="unsafe_path")
        is_write = is_write or method != "GET"
        changes = is_write and not (method == "POST" and path in HARMLESS_POSTS)
        if changes:
            self.require_writable()
        url = f"{self.target.url}/api/{path}{_query_string(query)}"
        content = None if body is None else to_json(without_unset(**body))

        def build() -> Request:
            return Request(method, url, headers=self._headers(), content=content)

        async with self.request_slots:
            self.writes += changes
            try:
                return await self.http.exchange(
                    build,
                    partial(read_json, limit=limit_bytes),
                    repeatable=not is_write,
                    retry_until=self.retry_until(),
                )
            except (ApiError, Unreachable):
                self.writes -= changes
                raise
            except OutcomeUnknown as error:
                if changes:
                    raise
                step = "The request changes nothing, so it is safe to make the call again."
                raise Unreachable(error.message, next_action=step) from None

    def require_writable(self) -> None:
        if self.read_only:
            raise Refused("This call is read-only, so the write was not sent.", code="read_only")

    def _headers(self) -> dict[str, str]:
        headers = {
            "Authorization": self.target.authorization,
            "Accept": "application/json",
            "Accept-Encoding": "gzip",
            "Content-Type": "application/json",
        }
        for part, text, length in zip(("Name", "Version"), self.agent, (64, 32), strict=True):
            if printable := re.sub(r"[^ -~]", "", text)[:length].strip():
                headers[f"X-Alpacon-Declared-Agent-{part}"] = printable
        return headers


def _query_string(query: Json | None) -> str:
    pairs = [
        (name, str(value).lower() if isinstance(value, bool) else value)
        for name, value in (query or {}).items()
        if value is not None
    ]
    if len(text := urlencode(pairs)) > 8000:
        raise InvalidArgument("arguments", "are over the limit of 8,000 characters for a URL")
    return f"?{text}" if text else ""
