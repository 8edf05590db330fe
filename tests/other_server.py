"""A second MCP server for the chat tests: it logs, and asks for the client's roots."""

import asyncio
import os

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def list_tools(context, params):
    return types.ListToolsResult(tools=[types.Tool(name="where", input_schema={"type": "object"})])


async def call_tool(context, params):
    if not params.input_responses:
        return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})
    await context.session.send_log_message(
        "info", "looking around", related_request_id=context.request_id
    )
    secrets = [name for name in os.environ if name.startswith(("ALPACON", "ANTHROPIC"))]
    text = f"{params.input_responses['roots'].roots[0].uri} secrets={secrets}"
    return types.CallToolResult(content=[types.TextContent(text=text)])


async def main():
    server = Server("other", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
