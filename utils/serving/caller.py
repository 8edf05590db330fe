"""Asking an MCP client things, on both protocol eras."""

import asyncio
import hashlib
from dataclasses import dataclass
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
from utils.handler.call import Caller
from utils.handler.runtime import Runtime

Answer = TypeVar("Answer", bound=BaseModel)

FIRST_STATELESS_VERSION = "2026-07-28"
ROOTS_PATIENCE_S = 5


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

    async def confirm(self, question: str, retype: str | None) -> bool:
        field: dict[str, Any] = {"type": "boolean", "title": "Yes, go ahead", "default": False}
        if retype:
            field = {"type": "string", "title": f"Type {retype} to confirm"}
        schema = {"type": "object", "properties": {"confirm": field}, "required": ["confirm"]}
        form = types.ElicitRequestFormParams(message=question, requested_schema=schema)
        answer = await self._ask(types.ElicitRequest(params=form), types.ElicitResult, question)
        if answer is None:
            raise Refused(
                "The client failed to ask for confirmation, so nothing was sent.",
                code="confirmation_unavailable",
            )
        said = (answer.content or {}).get("confirm") if answer.action == "accept" else None
        return said is True if retype is None else isinstance(said, str) and said.strip() == retype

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

    async def _ask(self, request: Any, kind: type[Answer], topic: str) -> Answer | None:
        """The client's answer, or None if it failed to give one."""
        if self._by_rounds:
            # Answers are accepted unasked; only our sealed state proves that we asked this.
            state = hashlib.sha256(topic.encode()).hexdigest()
            answer = (self.answers or {}).get("question")
            if self.state != state or answer is None:
                raise InputNeeded(
                    types.InputRequiredResult(
                        input_requests={"question": request}, request_state=state
                    )
                )
            return answer if isinstance(answer, kind) else None
        related = ServerMessageMetadata(related_request_id=self.request.request_id)
        try:
            return await self.request.session.send_request(request, kind, metadata=related)
        except (MCPError, ValidationError):
            return None
