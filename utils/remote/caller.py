"""A remote client. On the older protocols, its session id stands in for a connection."""

import time
from dataclasses import dataclass, field
from typing import Any

from fastmcp.server.dependencies import get_http_request
from mcp import types
from pydantic import ValidationError

from utils.errors import GatewayError, Refused
from utils.handler.call import TOKEN_MARGIN_S
from utils.remote.exchange import EXCHANGE, Exchange
from utils.remote.relay import Relay
from utils.serving.caller import McpCaller, Reply


@dataclass
class RemoteCaller(McpCaller):
    relay: Relay = field(kw_only=True)

    def __post_init__(self) -> None:
        self._exchange: Exchange = get_http_request().scope[EXCHANGE]
        self._exchange.identity.client_name = self.agent[0]  # the new era gives it with each call

    @property
    def agent(self) -> tuple[str, str]:
        return self._exchange.peer.agent if self._exchange.peer else super().agent

    @property
    def _offers(self) -> types.ClientCapabilities:
        return self._exchange.peer.offers if self._exchange.peer else super()._offers

    async def sample(self, instructions: str, text: str) -> str | None:
        try:
            return await super().sample(instructions, text)
        except GatewayError:  # a summary is an extra, and reads go on without the journal
            return None

    async def _ask_now(self, request: Any, kind: type[Reply]) -> Reply | None:
        if self._exchange.peer is None:
            return await super()._ask_now(request, kind)
        question = request.model_dump(mode="json", by_alias=True, exclude_none=True)
        result = await self.relay.ask(self._exchange, question)
        if time.time() > self._exchange.identity.grant.expires_at - TOKEN_MARGIN_S:
            raise Refused(
                "The call's access token ran out while the question was open.",
                code="confirmation_too_late",
                next_action="Nothing was sent. Make the call again, and it will ask again.",
            )
        try:
            return kind.model_validate(result)
        except ValidationError:
            return None
