"""The surface on FastMCP. Its look-ups are replaced, since a View already says who sees what."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from fastmcp import Context, FastMCP
from fastmcp.prompts import Prompt, PromptResult
from fastmcp.resources import Resource, ResourceContent, ResourceResult, ResourceTemplate
from fastmcp.tools import Tool
from fastmcp.tools.base import InputRequiredToolResult, ToolResult
from mcp import types

from utils.handler.call import Caller, Session
from utils.handler.declaration import ToolSpec
from utils.serving import surface
from utils.serving.caller import McpCaller


class DeclaredTool(Tool):
    spec: Any
    server: Any

    def to_mcp_tool(self, **overrides: Any) -> types.Tool:
        return surface.published(self.spec)

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        session, caller = self.server.who_is_calling()
        result = await surface.call_tool(session, caller, self.spec, arguments)
        if isinstance(result, types.InputRequiredResult):
            return InputRequiredToolResult(result)
        fields = ("content", "structured_content", "meta", "is_error")
        return ToolResult.model_construct(**{name: getattr(result, name) for name in fields})


class CatalogServer(FastMCP[None]):
    def __init__(self, current: Callable[[], Session], **options: Any) -> None:
        super().__init__(**options)
        self.current = current
        self._tool_of = cache(self._declare)

    def _declare(self, spec: ToolSpec) -> Tool:
        about = {"name": spec.name, "description": spec.description, "parameters": spec.schema}
        return DeclaredTool.model_validate(about | {"spec": spec, "server": self})

    def who_is_calling(self) -> tuple[Session, Caller]:
        session, context = self.current(), Context(self)
        if (request := context.request_context) is None:  # called from Python, not by a client
            return session, Caller()
        answers = context.request_state, context.input_responses
        return session, McpCaller(session.runtime, request, *answers)

    async def list_tools(self, **_: Any) -> Sequence[Tool]:
        return [self._tool_of(spec) for spec in self.current().view.listed.values()]

    async def get_tool(self, name: str, version: Any = None) -> Tool | None:
        spec = self.current().view.listed.get(name)
        return self._tool_of(spec) if spec else None

    async def list_resources(self, **_: Any) -> Sequence[Resource]:
        listed = surface.resources(self.current().view)
        return [Resource.model_validate(each.model_dump(exclude_none=True)) for each in listed]

    async def list_resource_templates(self, **_: Any) -> Sequence[ResourceTemplate]:
        listed = surface.resource_templates(self.current().view)
        return [ResourceTemplate.from_mcp_template(each) for each in listed]

    async def read_resource(self, uri: str, **_: Any) -> ResourceResult:
        content = await surface.read_resource(*self.who_is_calling(), uri)
        return ResourceResult([ResourceContent(content.text, mime_type=content.mime_type)])

    async def list_prompts(self, **_: Any) -> Sequence[Prompt]:
        return [Prompt.model_validate(p.model_dump(exclude_none=True)) for p in surface.prompts()]

    async def get_prompt(self, name: str, version: Any = None) -> Prompt | None:
        return next((prompt for prompt in await self.list_prompts() if prompt.name == name), None)

    async def render_prompt(
        self, name: str, arguments: dict[str, Any] | None = None, **_: Any
    ) -> PromptResult:
        return PromptResult(surface.render_prompt(self.current().view, name, arguments or {}))
