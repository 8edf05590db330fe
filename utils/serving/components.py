"""Declarations as fastmcp's tools, resources and prompts. All of them run through the handler."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self
from urllib.parse import parse_qsl

from fastmcp.exceptions import PromptError
from fastmcp.prompts import Prompt, PromptArgument
from fastmcp.resources import Resource, ResourceContent, ResourceResult, ResourceTemplate
from fastmcp.server.dependencies import get_context
from fastmcp.tools import Tool
from fastmcp.tools.base import InputRequiredToolResult, ToolResult
from mcp import types
from pydantic import AnyUrl

from tools.prompts import Workflow
from utils.errors import InputNeeded
from utils.handler.call import Session
from utils.handler.declaration import DESTRUCTIVE, READ, ToolSpec
from utils.handler.run import run_tool
from utils.serving.caller import McpCaller
from utils.shaping.envelope import Reply

CHART_URI = "ui://alpacon/chart.html"
JSON = "application/json"
_WRAPPER = '{"content":%s}'


@dataclass(frozen=True)
class Binding:
    """A declaration, and how to find the session that is calling it."""

    spec: ToolSpec
    current: Callable[[], Session]

    async def run(self, arguments: dict[str, Any], margin: int = 0) -> tuple[Reply, Session]:
        session = self.current()
        caller = McpCaller(get_context(), session.runtime.settings, session.runtime.transport)
        return await run_tool(session, caller, self.spec, arguments, margin), session

    @cached_property
    def published(self) -> types.Tool:
        spec = self.spec
        hints = types.ToolAnnotations(
            read_only_hint=spec.effect is READ, destructive_hint=spec.effect is DESTRUCTIVE
        )
        return types.Tool(
            name=spec.name,
            description=spec.description,
            input_schema=spec.schema,
            annotations=hints,
            _meta={"ui": {"resourceUri": CHART_URI}} if spec.chart else None,
        )


class DeclaredTool(Tool):
    binding: Any

    @classmethod
    def of(cls, binding: Binding) -> Self:
        spec = binding.spec
        return cls(name=spec.name, description=spec.description, parameters={}, binding=binding)

    def to_mcp_tool(self, **overrides: Any) -> types.Tool:
        published: types.Tool = self.binding.published
        return published

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        try:
            reply, session = await self.binding.run(arguments)
        except InputNeeded as needed:
            return InputRequiredToolResult(needed.question)
        # Some clients show the model only the text and others only the structure.
        return ToolResult.model_construct(
            content=[types.TextContent(text=reply.text)],
            structured_content=reply.envelope,
            meta=session.identity.result_meta,
            is_error=reply.is_error,
        )


class DeclaredResource(Resource):
    binding: Any
    arguments: dict[str, Any]

    async def read(self) -> ResourceResult:
        reply, _ = await self.binding.run(self.arguments, len(_WRAPPER))
        return ResourceResult([ResourceContent(_WRAPPER % reply.text, mime_type=JSON)])


class DeclaredTemplate(ResourceTemplate):
    binding: Any
    fixed: dict[str, str]

    async def create_resource(self, uri: str, params: dict[str, Any]) -> Resource:
        arguments = params | self.fixed
        return DeclaredResource(
            uri=AnyUrl(uri), name=self.name, binding=self.binding, arguments=arguments
        )


def resources_of(binding: Binding) -> list[Resource | ResourceTemplate]:
    found: list[Resource | ResourceTemplate] = []
    for declared in binding.spec.uris:
        path, _, query = declared.partition("?")
        fixed = dict(parse_qsl(query))
        # `servers/{region}/{workspace}/{server_id}` is named servers_by_server_id.
        words = (
            re.sub(r"/\{(region|workspace)\}(?=/|$)", "", path) if "{workspace}" in path else path
        )
        about: dict[str, Any] = {
            "name": re.sub(r"\W+", "_", words.replace("{", "by_")).strip("_"),
            "description": binding.spec.description + (f" Only {query}." if query else ""),
            "mime_type": JSON,
            "binding": binding,
        }
        uri = f"alpacon://{path}"
        if "{" in path:
            found.append(DeclaredTemplate(uri_template=uri, parameters={}, fixed=fixed, **about))
        else:
            found.append(DeclaredResource(uri=AnyUrl(uri), arguments=fixed, **about))
    return found


class DeclaredPrompt(Prompt):
    workflow: Any
    current: Any

    @classmethod
    def of(cls, workflow: Workflow, current: Callable[[], Session]) -> Self:
        arguments = [
            PromptArgument(name=name, description=text, required=name in workflow.required)
            for name, text in workflow.arguments.items()
        ]
        return cls(
            name=workflow.name,
            description=workflow.description,
            arguments=arguments,
            workflow=workflow,
            current=current,
        )

    async def render(self, arguments: dict[str, Any] | None = None) -> str:
        given = arguments or {}
        if missing := [name for name in self.workflow.required if not given.get(name)]:
            raise PromptError(f"{missing[0]} is required.")
        return str(self.workflow.render(given, self.current().view.reachable))
