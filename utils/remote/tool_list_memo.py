"""The tool list is fixed for a view, yet serialising it costs as much as four calls."""

from typing import Any

from cachetools import LRUCache
from pydantic_core import from_json, to_json
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from utils.handler.catalog import View

_MAX_REQUEST_BYTES = 4096


class ToolListMemo:
    """Answers a tools/list from memory if the same one, but for its id, was answered before."""

    def __init__(self) -> None:
        self._results: LRUCache[object, bytes] = LRUCache(64)

    async def serve(
        self, app: ASGIApp, view: View, scope: Scope, receive: Receive, send: Send
    ) -> None:
        request = _listing_request(scope["body"])
        if request is None:
            return await app(scope, receive, send)
        request_id = to_json(request.pop("id"))
        deciding = (b"mcp-", b"accept", b"content-type")
        headers = tuple(
            (name, value)
            for name, value in scope["headers"]
            if name.startswith(deciding) and name != b"mcp-session-id"
        )
        key = view, scope["method"], headers, to_json(request)
        if result := self._results.get(key):
            body = b'{"jsonrpc":"2.0","id":%s,"result":%s}' % (request_id, result)
            return await Response(body, media_type="application/json")(scope, receive, send)

        async def remembering(message: Message) -> None:
            is_whole = message.get("body", b"").startswith(b"{") and not message.get("more_body")
            if is_whole and (answer := from_json(message["body"]).get("result")):
                self._results[key] = to_json(answer)
            await send(message)

        return await app(scope, receive, remembering)


def _listing_request(body: bytes) -> dict[str, Any] | None:
    if len(body) > _MAX_REQUEST_BYTES or b'"tools/list"' not in body:
        return None
    try:
        request = from_json(body)
    except ValueError:
        return None
    is_listing = isinstance(request, dict) and request.get("method") == "tools/list"
    return request if is_listing and type(request.get("id")) in (int, str) else None
