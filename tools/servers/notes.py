"""The notes that people leave on servers."""

from typing import Annotated, Unpack

from annotated_types import MaxLen
from typing_extensions import TypedDict

from tools.alpacon.names import Users
from tools.alpacon.params import PLACE, ServerId
from utils.handler import (
    DESTRUCTIVE,
    READ,
    WRITE,
    Api,
    Confirm,
    mcp_tool_handler,
)
from utils.handler.params import Id, Paging

NoteText = Annotated[str, MaxLen(512)]


class NoteOptions(TypedDict, total=False):
    private: bool
    pinned: Annotated[bool, "Three a server at most"]


@mcp_tool_handler(
    READ,
    rows="id content author.name private pinned added_at",
    uri="servers" + PLACE + "/{server_id}/notes",
)
async def list_server_notes(api: Api, server_id: ServerId, **paging: Unpack[Paging]) -> object:
    """The notes that people have left on a server."""
    return await api.get("servers/notes/", server=server_id, **paging)


@mcp_tool_handler(READ, uri="server-notes/{region}/{workspace}/{note_id}")
async def get_server_note(api: Api, note_id: Id) -> object:
    """One server note."""
    return await api.get(f"servers/notes/{note_id}/")


@mcp_tool_handler(WRITE)
async def create_server_note(
    api: Api,
    server_id: ServerId,
    content: NoteText,
    mentioned_users: Users | None = None,
    **options: Unpack[NoteOptions],
) -> object:
    """Leave a note on a server."""
    return await api.post(
        "servers/notes/",
        server=server_id,
        content=content,
        mentioned_users=mentioned_users,
        **options,
    )


@mcp_tool_handler(DESTRUCTIVE)
async def update_server_note(
    api: Api, note_id: Id, content: NoteText | None = None, **options: Unpack[NoteOptions]
) -> object:
    """Change a note's text, privacy or pin."""
    return await api.patch(f"servers/notes/{note_id}/", content=content, **options)


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm("Delete the note", "servers/notes/{note_id}/", "server.name content"),
)
async def delete_server_note(api: Api, note_id: Id) -> object:
    """Delete a server note."""
    return await api.delete(f"servers/notes/{note_id}/")
