"""The commonest call, a read that can ask nothing, goes straight to the surface.

Before 2026-07-28 the SDK builds a transport and a server for every request, which costs as much as
half a read. Anything unusual about a request sends it that way, to be judged there.
"""

from dataclasses import dataclass

from mcp import types
from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import Scope

from utils.handler.caller import Caller
from utils.handler.declaration import READ, ToolSpec
from utils.handler.session import Session
from utils.remote.exchange import EXCHANGE
from utils.remote.gate import SESSION, json_rpc
from utils.remote.sessions import Peer
from utils.serving import surface
from utils.shaping.rows import dig

_VERSIONS = (b"2025-06-18", b"2025-11-25")
_MAX_REQUEST_BYTES = 4096


@dataclass
class _Reader(Caller):
    peer: Peer | None

    @property
    def agent(self) -> tuple[str, str]:
        return self.peer.agent if self.peer else ("", "")


def _asks_nothing(spec: ToolSpec, peer: Peer | None) -> bool:
    is_proxy = spec.credential == "none"
    may_sample = peer is not None and peer.offers.sampling is not None
    return not (is_proxy or may_sample or spec.confirm or spec.asks or spec.host_text)


async def plain_read(scope: Scope) -> Response | None:
    headers = dict(scope["headers"])
    if not (
        scope["method"] == "POST"
        and len(scope["body"]) <= _MAX_REQUEST_BYTES
        and headers.get(b"mcp-protocol-version") in _VERSIONS
        and headers.get(b"content-type") == b"application/json"
        and b"application/json" in headers.get(b"accept", b"")
    ):
        return None
    message = json_rpc(scope["body"])
    name, arguments = (dig(message, "params", field) for field in ("name", "arguments"))
    if not (
        message.get("method") == "tools/call"
        and type(message.get("id")) in (int, str)
        and isinstance(name, str)
        and isinstance(arguments, dict)
        and len(message["params"]) == 2
    ):
        return None
    session: Session = scope[SESSION]
    spec, peer = session.view.listed.get(name), scope[EXCHANGE].peer
    if not (spec and spec.effect is READ and _asks_nothing(spec, peer)):
        return None
    result = await surface.call_tool(session, _Reader(peer), spec, arguments)
    assert isinstance(result, types.CallToolResult)
    shown = result.model_dump(by_alias=True, exclude_none=True, exclude={"result_type"})
    answer = {"jsonrpc": "2.0", "id": message["id"], "result": shown}
    return Response(to_json(answer), media_type="application/json")
