"""What agents report about their servers."""

from tools.alpacon.params import ServerId
from utils.handler import READ, Api, mcp_tool_handler
from utils.handler.params import Id, Limit

PATH = "events/events/"
ROWS = "id server.name reporter record description added_at"


@mcp_tool_handler(READ, rows=ROWS, uri="events/{region}/{workspace}")
async def list_events(
    api: Api,
    server_id: ServerId | None = None,
    reporter: str | None = None,
    limit: Limit = 50,
    page: int | None = None,
) -> object:
    """Server events, such as agent starts, newest first. A usual reporter is alpamon."""
    return await api.get(
        PATH, server=server_id, reporter=reporter, page_size=limit, page=page, ordering="-added_at"
    )


@mcp_tool_handler(READ, uri="events/{region}/{workspace}/{event_id}")
async def get_event(api: Api, event_id: Id) -> object:
    """One server event."""
    return await api.get(f"{PATH}{event_id}/")


@mcp_tool_handler(READ, rows=ROWS)
async def search_events(
    api: Api,
    search_query: str,
    server_id: ServerId | None = None,
    limit: Limit = 20,
    page: int | None = None,
) -> object:
    """Server events that hold some text, newest first."""
    return await api.get(
        PATH,
        search=search_query,
        server=server_id,
        page_size=limit,
        page=page,
        ordering="-added_at",
    )
