"""Asking an MCP client things, on both protocol eras."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mcp import MCPError, types
from mcp.server.session import ServerSession
from mcp.shared.message import ServerMessageMetadata
from pydantic import BaseModel, ValidationError

from utils.config.targets import is_loopback
from utils.errors import InputNeeded, Refused
from utils.handler.caller import Answer, Caller
from utils.handler.runtime import Runtime
from utils.journal import facts
from utils.shaping.values import Json

Reply = TypeVar("Reply", bound=BaseModel)
Callback = Callable[[], None]

FIRST_STATELESS_VERSION = "2026-07-28"
ROOTS_PATIENCE_S = 5
STATE_LIFE_S = 900  # longer than the SDK honours a sealed state


class Request(Protocol):
    """What the SDK's and fastmcp's request contexts have in common."""

    @property
    def session(self) -> ServerSession: ...

    @property
    def protocol_version(self) -> str: ...

    @property
    def request_id(self) -> types.RequestId | None: ...


@dataclass
class McpCaller(Caller):
    runtime: Runtime
    request: Request
    state: str | None
    answers: types.InputResponses | None
    """On the new era, what an earlier round of this call sealed, and the client's answers to it."""
    expect_receipt: Callable[[Callback], None] | None = None
    """How the transport tells that the result has gone out, if it can."""
    _round_is_spent: bool = field(default=False, init=False)

    @property
    def agent(self) -> tuple[str, str]:
        if declared := self.request.session.client_params:
            return declared.client_info.name, declared.client_info.version
        name, _, version = self.runtime.settings.ai_agent.partition("/")
        return (name, version) if self.runtime.transport == "stdio" else ("", "")

    @property
    def _by_rounds(self) -> bool:
        return self.request.protocol_version >= FIRST_STATELESS_VERSION

    @property
    def _offers(self) -> types.ClientCapabilities:
        session = self.request.session
        reachable = self._by_rounds or session.can_send_request
        return (session.client_capabilities if reachable else None) or types.ClientCapabilities()

    @property
    def can_confirm(self) -> bool:
        offer = self._offers.elicitation
        return offer is not None and (offer.form is not None or offer.url is None)

    @property
    def can_sample(self) -> bool:
        return self._offers.sampling is not None

    async def progress(self, done: float, total: float | None, message: str) -> None:
        await self.request.session.report_progress(done, total, message)

    async def confirm(self, question: str, retype: str | None) -> Answer:
        box: dict[str, Any] = {"type": "boolean", "title": "Yes, go ahead", "default": False}
        if retype:
            box = {"type": "string", "title": f"Type {retype} to confirm"}
        schema = {"type": "object", "properties": {"confirm": box}, "required": ["confirm"]}
        form = types.ElicitRequestFormParams(message=question, requested_schema=schema)
        answer = await self._ask(types.ElicitRequest(params=form), types.ElicitResult, question)
        if answer is None:
            raise Refused(
                "The client failed to ask for confirmation, so nothing was sent.",
                code="confirmation_unavailable",
            )
        if answer.action != "accept":
            return Answer.DECLINED if answer.action == "decline" else Answer.CANCELLED
        said = (answer.content or {}).get("confirm")
        if retype and not (isinstance(said, str) and said.strip() == retype):
            return Answer.WRONG_NAME
        if not retype and said is not True:
            return Answer.NO
        if self._by_rounds and not await self._spend_round():
            raise self._next_round(types.ElicitRequest(params=form), question, {})
        return Answer.YES

    def once_answered(self, callback: Callback) -> None:
        if self.expect_receipt:
            self.expect_receipt(callback)
        else:
            callback()

    async def roots(self) -> list[Path]:
        # A client on another machine has no say over which of our folders are open.
        is_here = self.runtime.transport == "stdio" or is_loopback(self.runtime.settings.host)
        if self._offers.roots is None or not is_here:
            return []
        try:
            async with asyncio.timeout(ROOTS_PATIENCE_S):
                answer = await self._ask(types.ListRootsRequest(), types.ListRootsResult, "roots")
        except TimeoutError:
            return []
        uris = (urlsplit(str(root.uri)) for root in (answer.roots if answer else ()))
        return [Path(url2pathname(uri.path)) for uri in uris if uri.scheme == "file"]

    async def sample(self, instructions: str, text: str) -> str | None:
        message = types.SamplingMessage(role="user", content=types.TextContent(text=text))
        asked = types.CreateMessageRequestParams(
            messages=[message], system_prompt=instructions, max_tokens=800
        )
        request = types.CreateMessageRequest(params=asked)
        answer = await self._ask(request, types.CreateMessageResult, instructions)
        content = answer.content if answer else None
        return content.text if isinstance(content, types.TextContent) else None

    async def _ask(self, request: Any, kind: type[Reply], topic: str) -> Reply | None:
        """The client's answer, or None if it failed to give one."""
        if not self._by_rounds:
            return await self._ask_now(request, kind)
        answered = self._answered()
        if _key_of(topic) not in answered:
            # Earlier answers move on to the next round only from a state that is honoured.
            if answered and not await self._spend_round():
                answered = {}
            raise self._next_round(request, topic, answered)
        try:
            return kind.model_validate(answered[_key_of(topic)])
        except ValidationError:
            return None

    def _answered(self) -> Json:
        """This call's answers so far. Clients may send any; our sealed state says what we asked."""
        if self.state is None:
            return {}
        state, latest = json.loads(self.state), (self.answers or {}).get("question")
        answered: Json = state["answered"]
        if latest is not None:
            answered[state["asking"]] = latest.model_dump(
                mode="json", by_alias=True, exclude_none=True
            )
        return answered

    def _next_round(self, request: Any, topic: str, answered: Json) -> InputNeeded:
        state = {"asking": _key_of(topic), "answered": answered, "round": secrets.token_hex(16)}
        asking = {"question": request}
        return InputNeeded(
            types.InputRequiredResult(input_requests=asking, request_state=json.dumps(state))
        )

    async def _spend_round(self) -> bool:
        """A client can send a sealed state again and again, but each is honoured once."""
        if not self._round_is_spent:
            key = f"answer:{json.loads(self.state or '')['round']}"
            self._round_is_spent = await self.runtime.journal.transact(
                lambda sql: facts.spend(sql, key, STATE_LIFE_S), lock=key
            )
        return self._round_is_spent

    async def _ask_now(self, request: Any, kind: type[Reply]) -> Reply | None:
        related = ServerMessageMetadata(related_request_id=self.request.request_id)
        try:
            return await self.request.session.send_request(request, kind, metadata=related)
        except (MCPError, ValidationError):
            return None


def _key_of(topic: str) -> str:
    return hashlib.sha256(topic.encode()).hexdigest()[:32]
