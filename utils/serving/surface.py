"""The catalog in MCP's terms: tools, resources and prompts, all running through the handler.

Both servers, the SDK's for stdio and fastmcp's for HTTP, only pass requests on to here.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl

from mcp import MCPError, types
from mcp.shared.uri_template import UriTemplate

from utils.errors import InputNeeded
from utils.handler.arguments import did_you_mean
from utils.handler.caller import Caller
from utils.handler.catalog import View
from utils.handler.declaration import DESTRUCTIVE, READ, ToolSpec
from utils.handler.run import run_tool
from utils.handler.session import Session
from utils.shaping.fit import dumps
from utils.shaping.values import Json

CHART = types.Resource(
    uri="ui://alpacon/chart.html",
    name="chart",
    description="Draws metrics and triage results, in clients that show MCP Apps.",
    mime_type="text/html;profile=mcp-app",
)
JSON = "application/json"
_WRAPPER = '{"content":%s}'


@cache
def published(spec: ToolSpec) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=spec.effect is READ, destructive_hint=spec.effect is DESTRUCTIVE
    )
    return types.Tool(
        name=spec.name,
        description=spec.description,
        input_schema=spec.schema,
        annotations=hints,
        _meta={"ui": {"resourceUri": CHART.uri}} if spec.chart else None,
    )


def unlisted_tool(view: View, name: str) -> types.CallToolResult:
    """The answer to a call of a tool that is not listed: how to reach it, if it can be reached."""
    if (spec := view.reachable.get(name)) is None:
        mode = " The gateway is read-only." if view.read_only else ""
        hint = did_you_mean(name, view.reachable)
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {name[:100]!r}.{hint}{mode}")
    proxy = "call_read_tool" if spec.effect is READ else "call_write_tool"
    envelope = {
        "status": "error",
        "error_code": "not_listed",
        "message": f"{name} is not listed in compact mode, so nothing was sent.",
        "next_action": f'Call {proxy}(name="{name}", arguments={{...}}).',
    }
    text = types.TextContent(text=dumps(envelope))
    return types.CallToolResult(content=[text], structured_content=envelope, is_error=True)


def not_signed_in() -> MCPError:
    return MCPError(types.INVALID_REQUEST, "In remote mode every call needs a signed-in user.")


def refuse_cursor(cursor: str | None) -> None:
    if cursor:
        raise MCPError(types.INVALID_PARAMS, "Invalid cursor: every list here comes whole.")


async def call_tool(
    session: Session, caller: Caller, spec: ToolSpec, arguments: dict[str, Any]
) -> types.CallToolResult | types.InputRequiredResult:
    try:
        reply = await run_tool(session, caller, spec, arguments)
    except InputNeeded as needed:
        question: types.InputRequiredResult = needed.question
        return question
    # Some clients show the model only the text and others only the structure.
    return types.CallToolResult(
        content=[types.TextContent(text=reply.text)],
        structured_content=reply.envelope,
        is_error=reply.is_error,
        _meta=session.identity.result_meta,
    )


@dataclass(frozen=True)
class _Address:
    spec: ToolSpec
    template: UriTemplate
    fixed: dict[str, str]
    about: dict[str, Any]


@cache
def _addresses_of(spec: ToolSpec) -> list[_Address]:
    found = []
    for declared in spec.uris:
        path, _, query = declared.partition("?")
        # servers/{region}/{workspace}/{server_id} is named servers_by_server_id.
        words = path.replace("{region}/{workspace}", "").replace("{", "by_")
        about = {
            "name": re.sub(r"\W+", "_", words).strip("_"),
            "description": spec.description + (f" Only {query}." if query else ""),
            "mime_type": JSON,
        }
        template = UriTemplate.parse(f"alpacon://{path}")
        found.append(_Address(spec, template, dict(parse_qsl(query)), about))
    return found


def _addresses(view: View) -> list[_Address]:
    return [address for spec in view.reachable.values() for address in _addresses_of(spec)]


def resources(view: View) -> list[types.Resource]:
    plain = [address for address in _addresses(view) if not address.template.variables]
    charts = [CHART] if any(spec.chart for spec in view.reachable.values()) else []
    return [
        *(types.Resource(uri=str(address.template), **address.about) for address in plain),
        *charts,
    ]


def resource_templates(view: View) -> list[types.ResourceTemplate]:
    return [
        types.ResourceTemplate(uri_template=str(address.template), **address.about)
        for address in _addresses(view)
        if address.template.variables
    ]


async def read_resource(session: Session, caller: Caller, uri: str) -> types.TextResourceContents:
    if uri == CHART.uri:
        page = files("utils.serving").joinpath("chart.html").read_text("utf-8")
        return types.TextResourceContents(uri=uri, text=page, mime_type=CHART.mime_type)
    tried = ((address, address.template.match(uri)) for address in _addresses(session.view))
    matches = [(address, values) for address, values in tried if values is not None]
    if not matches:
        raise MCPError(types.INVALID_PARAMS, "Resource not found.", {"uri": uri})
    address, values = min(matches, key=lambda match: len(match[1]))  # the most specific wins
    reply = await run_tool(session, caller, address.spec, values | address.fixed, len(_WRAPPER))
    if reply.is_error:
        raise _read_failure(uri, reply.envelope)
    return types.TextResourceContents(uri=uri, text=_WRAPPER % reply.text, mime_type=JSON)


def has_resource(view: View, uri: str) -> bool:
    matches = (address.template.match(uri) is not None for address in _addresses(view))
    return uri == CHART.uri or any(matches)


def _read_failure(uri: str, envelope: Json) -> MCPError:
    names_nothing = envelope.get("status_code") == 404 or envelope["error_code"] == "validation"
    message = f"{envelope['message']} {envelope.get('next_action', '')}".strip()
    code = types.INVALID_PARAMS if names_nothing else types.INTERNAL_ERROR
    return MCPError(code, message, envelope | {"uri": uri})


def prompts(view: View) -> list[types.Prompt]:
    return [
        types.Prompt(
            name=workflow.name,
            description=workflow.description,
            arguments=[
                types.PromptArgument(
                    name=name, description=text, required=name in workflow.required
                )
                for name, text in workflow.arguments.items()
            ],
        )
        for workflow in view.catalog.workflows
    ]


def render_prompt(view: View, name: str, arguments: dict[str, str]) -> str:
    workflow = next(
        (workflow for workflow in view.catalog.workflows if workflow.name == name), None
    )
    if workflow is None:
        raise MCPError(types.INVALID_PARAMS, "Unknown prompt.")
    if missing := [name for name in workflow.required if not arguments.get(name)]:
        raise MCPError(types.INVALID_PARAMS, f"{missing[0]} is required.")
    return workflow.render(arguments, view.reachable)
