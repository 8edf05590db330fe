"""Gives fastmcp the components that the current connection may see, each built at first use."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from fastmcp.prompts import Prompt
from fastmcp.resources import Resource, ResourceTemplate, TextResource
from fastmcp.server.providers import Provider
from fastmcp.tools import Tool
from pydantic import AnyUrl

from tools.prompts import WORKFLOWS
from utils.handler.call import Session
from utils.serving.components import (
    CHART_URI,
    Binding,
    DeclaredPrompt,
    DeclaredTool,
    resources_of,
)


@cache
def _chart() -> Resource:
    return TextResource(
        uri=AnyUrl(CHART_URI),
        name="chart",
        description="Draws metrics and triage results, in clients that show MCP Apps.",
        mime_type="text/html;profile=mcp-app",
        text=files("utils.serving").joinpath("chart.html").read_text("utf-8"),
    )


class CatalogProvider(Provider):
    def __init__(self, current: Callable[[], Session]) -> None:
        super().__init__()
        self._current = current
        self._tool = cache(lambda spec: DeclaredTool.of(Binding(spec, current)))
        self._resources = cache(lambda spec: resources_of(Binding(spec, current)))

    def _reachable_resources(self) -> list[Resource | ResourceTemplate]:
        specs = self._current().view.reachable.values()
        charts = [_chart()] if any(spec.chart for spec in specs) else []
        return [*(resource for spec in specs for resource in self._resources(spec)), *charts]

    async def _list_tools(self) -> Sequence[Tool]:
        return [self._tool(spec) for spec in self._current().view.listed.values()]

    async def _get_tool(self, name: str, version: Any = None) -> Tool | None:
        spec = self._current().view.listed.get(name)
        return self._tool(spec) if spec else None

    async def _list_resources(self) -> Sequence[Resource]:
        return [each for each in self._reachable_resources() if isinstance(each, Resource)]

    async def _list_resource_templates(self) -> Sequence[ResourceTemplate]:
        return [each for each in self._reachable_resources() if isinstance(each, ResourceTemplate)]

    async def _get_resource_template(
        self, uri: str, version: Any = None
    ) -> ResourceTemplate | None:
        """Of two that match, the one with fewer variables wins."""
        matches = [t for t in await self._list_resource_templates() if t.matches(uri) is not None]
        return min(matches, key=lambda template: template.uri_template.count("{"), default=None)

    async def _list_prompts(self) -> Sequence[Prompt]:
        return [DeclaredPrompt.of(workflow, self._current) for workflow in WORKFLOWS]
