"""Compact mode: finding the tools that are not listed, and calling them."""

from typing import Annotated, Any

from annotated_types import Ge, Le, MaxLen

from utils.errors import InvalidArgument
from utils.handler import DESTRUCTIVE, READ, Caller, Json, Result, Session, mcp_tool_handler
from utils.handler.declaration import ToolSpec
from utils.handler.params import Text
from utils.handler.run import find_tool, run_tool
from utils.shaping.envelope import Reply

Name = Annotated[str, "From find_tools"]
Arguments = Annotated[dict[str, Any], "As in its input_schema"]


def _proxy_for(spec: ToolSpec) -> str:
    return "call_read_tool" if spec.effect is READ else "call_write_tool"


@mcp_tool_handler(READ, credential="none", everyday=True)
async def find_tools(
    session: Session,
    query: Annotated[Text, MaxLen(500), "The job in plain words, or a tool's name"] | None = None,
    limit: Annotated[int, Ge(1), Le(20)] = 5,
) -> Result:
    """Search the tools that are not listed here: users, groups, alert rules, certificates, tokens,
    ACLs, audit logs, approvals, webhooks, packages and more. Gives each one's arguments; with
    no query, every tool's name.
    """
    tools = [spec for spec in session.view.reachable.values() if spec.toolset != "discovery"]
    if not query:
        index: dict[str, list[str]] = {}
        for spec in tools:
            index.setdefault(spec.toolset, []).append(spec.name)
        names = {toolset: " ".join(names) for toolset, names in index.items()}
        return Result(names, note="Give a name as the query to see that tool's arguments.")
    from utils.handler.search import search  # the stemmer is slow to import

    matches = search(tools, query)
    is_named = bool(matches) and matches[0].name == query.strip().lower()
    found: list[Json] = [
        {
            "name": spec.name,
            "description": spec.description,
            "call_with": _proxy_for(spec),
            "input_schema": spec.schema,
        }
        for spec in matches[: 1 if is_named else limit]
    ]
    return Result(found, note=None if found else "Nothing matches. With no query, all are listed.")


async def _forward(
    session: Session, caller: Caller, proxy: str, name: str, arguments: Json | None
) -> Reply:
    spec = find_tool(session, name)
    if spec.toolset == "discovery":
        raise InvalidArgument("name", "is a proxy itself. Call it directly")
    if _proxy_for(spec) != proxy:
        raise InvalidArgument("name", f"is a {spec.effect} tool. Use {_proxy_for(spec)}")
    return await run_tool(session, caller, spec, arguments or {})


@mcp_tool_handler(READ, credential="none", everyday=True)
async def call_read_tool(
    session: Session, caller: Caller, name: Name, arguments: Arguments | None = None
) -> Reply:
    """Call any tool that only reads."""
    return await _forward(session, caller, "call_read_tool", name, arguments)


@mcp_tool_handler(DESTRUCTIVE, credential="none", everyday=True)
async def call_write_tool(
    session: Session, caller: Caller, name: Name, arguments: Arguments | None = None
) -> Reply:
    """Call any tool that changes something, under that tool's own checks and confirmation."""
    return await _forward(session, caller, "call_write_tool", name, arguments)
