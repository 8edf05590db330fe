"""The surface as a FastMCP provider, beside whatever else a program adds to the server."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import anyio
from fastmcp.exceptions import NotFoundError
from fastmcp.prompts import Prompt, PromptResult
from fastmcp.resources import Resource, ResourceContent, ResourceResult, ResourceTemplate
from fastmcp.server.dependencies import get_context
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.server.providers import Provider
from fastmcp.tools import Tool
from fastmcp.tools.base import InputRequiredToolResult, ToolResult
from mcp import types

from utils.handler.caller import Caller
from utils.handler.catalog import View
from utils.handler.declaration import ToolSpec
from utils.handler.session import Session
from utils.serving import surface
from utils.serving.caller import McpCaller
from utils.serving.http import RECEIPT, Receipt


def _as_tool_result(result: types.CallToolResult) -> ToolResult:
    fields = ("content", "structured_content", "meta", "is_error")
    return ToolResult.model_construct(**{name: getattr(result, name) for name in fields})


def _receipt() -> Receipt | None:
    context = get_context().request_context
    return context.request.scope.get(RECEIPT) if context and context.request else None


class _DeclaredTool(Tool):
    spec: Any
    provider: Any

    def to_mcp_tool(self, **overrides: Any) -> types.Tool:
        return surface.published(self.spec)

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        session, caller = self.provider.who_is_calling()
        # A session would keep the call going, and start hosts that nobody is waiting for.
        with anyio.CancelScope() as waiting:
            if receipt := _receipt():
                receipt.on_hang_up(waiting.cancel)
            result = await surface.call_tool(session, caller, self.spec, arguments)
            if isinstance(result, types.InputRequiredResult):
                return InputRequiredToolResult(result)
            return _as_tool_result(result)
        return ToolResult("The client hung up, so the call was stopped.", is_error=True)


class _DeclaredResource(Resource):
    fetch: Any

    async def read(self) -> ResourceResult:
        content = await self.fetch()
        return ResourceResult([ResourceContent(content.text, mime_type=content.mime_type)])


class _DeclaredPrompt(Prompt):
    view: Any

    async def render(self, arguments: dict[str, Any] | None = None) -> PromptResult:
        return PromptResult(surface.render_prompt(self.view, self.name, arguments or {}))


class CatalogProvider(Provider):
    def __init__(
        self,
        widest: View,
        current: Callable[[], Session | None],
        caller_type: Callable[..., Caller] = McpCaller,
    ) -> None:
        """`current` gives the session being served, or None outside a request, as at the start."""
        super().__init__()
        self._widest, self._current, self._caller_type = widest, current, caller_type
        self._tool_of = cache(self._declare)

    @property
    def view(self) -> View:
        session = self._current()
        return session.view if session else self._widest

    def who_is_calling(self) -> tuple[Session, Caller]:
        session, context = self._current(), get_context()
        if session is None:
            raise surface.not_signed_in()
        if (request := context.request_context) is None:  # called from Python, not by a client
            return session, Caller()
        receipt = _receipt()
        state, answers = context.request_state, context.input_responses
        expect = receipt.expect if receipt else None
        return session, self._caller_type(session.runtime, request, state, answers, expect)

    def _declare(self, spec: ToolSpec) -> Tool:
        about = {"name": spec.name, "description": spec.description, "parameters": spec.schema}
        return _DeclaredTool.model_validate(about | {"spec": spec, "provider": self})

    def _resource(self, about: dict[str, Any]) -> Resource:
        fetch = partial(self._read, about["uri"])
        return _DeclaredResource.model_validate(about | {"fetch": fetch})

    async def _read(self, uri: str) -> types.TextResourceContents:
        return await surface.read_resource(*self.who_is_calling(), uri)

    async def get_tasks(self) -> Sequence[Any]:
        return []  # spares the start a listing of everything

    async def _list_tools(self) -> Sequence[Tool]:
        return [self._tool_of(spec) for spec in self.view.listed.values()]

    async def _get_tool(self, name: str, version: Any = None) -> Tool | None:
        spec = self.view.listed.get(name)
        return self._tool_of(spec) if spec else None

    async def _list_resources(self) -> Sequence[Resource]:
        listed = surface.resources(self.view)
        return [self._resource(resource.model_dump(exclude_none=True)) for resource in listed]

    async def _get_resource(self, uri: str, version: Any = None) -> Resource | None:
        """The surface matches templates itself, so that both servers read a URI alike."""
        if not surface.has_resource(self.view, uri):
            return None
        return self._resource({"uri": uri, "name": uri})

    async def _list_resource_templates(self) -> Sequence[ResourceTemplate]:
        return [*map(ResourceTemplate.from_mcp_template, surface.resource_templates(self.view))]

    async def _list_prompts(self) -> Sequence[Prompt]:
        listed = (prompt.model_dump(exclude_none=True) for prompt in surface.prompts(self.view))
        return [_DeclaredPrompt.model_validate(about | {"view": self.view}) for about in listed]


class ProtocolErrors(Middleware):
    """Gives the errors that the specification asks for, where FastMCP's differ."""

    def __init__(self, provider: CatalogProvider) -> None:
        self._provider = provider

    async def __call__(self, context: MiddlewareContext[Any], call_next: CallNext[Any, Any]) -> Any:
        try:
            return await call_next(context)
        except NotFoundError:
            if context.method != "tools/call":
                raise
            return _as_tool_result(surface.unlisted_tool(self._provider.view, context.message.name))
