"""The surface on the MCP SDK's own server, for stdio. See docs/adr/0002 for why not fastmcp."""

from functools import partial

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity

from utils.about import SERVER_NAME, VERSION
from utils.handler.session import Session
from utils.serving import surface
from utils.serving.caller import McpCaller
from utils.serving.completion import complete
from utils.serving.instructions import instructions_for
from utils.serving.stdio import Receipts

Context = ServerRequestContext[None]
Page = types.PaginatedRequestParams | None


def sdk_server(session: Session, receipts: Receipts | None = None) -> Server[None]:
    view = session.view

    def caller(context: Context, params: types.InputResponseRequestParams) -> McpCaller:
        expect = partial(receipts.expect, context.request_id) if receipts else None
        return McpCaller(
            session.runtime, context, params.request_state, params.input_responses, expect
        )

    async def list_tools(_: Context, page: Page) -> types.ListToolsResult:
        surface.refuse_cursor(page.cursor if page else None)
        return types.ListToolsResult(tools=[*map(surface.published, view.listed.values())])

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if (spec := view.listed.get(params.name)) is None:
            return surface.unlisted_tool(view, params.name)
        arguments = params.arguments or {}
        return await surface.call_tool(session, caller(context, params), spec, arguments)

    async def list_resources(_: Context, page: Page) -> types.ListResourcesResult:
        surface.refuse_cursor(page.cursor if page else None)
        return types.ListResourcesResult(resources=surface.resources(view))

    async def list_templates(_: Context, page: Page) -> types.ListResourceTemplatesResult:
        surface.refuse_cursor(page.cursor if page else None)
        return types.ListResourceTemplatesResult(
            resource_templates=surface.resource_templates(view)
        )

    async def read_resource(
        context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        content = await surface.read_resource(session, caller(context, params), params.uri)
        return types.ReadResourceResult(contents=[content])

    async def list_prompts(_: Context, page: Page) -> types.ListPromptsResult:
        surface.refuse_cursor(page.cursor if page else None)
        return types.ListPromptsResult(prompts=surface.prompts(view))

    async def get_prompt(_: Context, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        text = surface.render_prompt(view, params.name, params.arguments or {})
        message = types.PromptMessage(role="user", content=types.TextContent(text=text))
        return types.GetPromptResult(messages=[message])

    async def completion(_: Context, params: types.CompleteRequestParams) -> types.CompleteResult:
        found = await complete(session, params.argument, params.context)
        return types.CompleteResult(completion=found)

    server = Server(
        SERVER_NAME,
        version=VERSION,
        instructions=instructions_for(view, session.runtime.settings.demo),
        lifespan=session.runtime.lifespan,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_completion=completion,
    )
    server.extensions["io.modelcontextprotocol/ui"] = {}
    if not session.runtime.settings.otel_endpoint:
        # Its spans would go nowhere. The class is not exported, so it is known by its name.
        server.middleware[:] = [
            layer
            for layer in server.middleware
            if type(layer).__name__ != "OpenTelemetryMiddleware"
        ]
    sealing = RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience=SERVER_NAME)
    server.middleware.append(sealing)
    return server
