"""Completing workspaces, regions and server ids as the user types."""

import re
from collections.abc import Mapping

from mcp import types

from utils.client.pages import FULL_PAGE, all_rows
from utils.errors import GatewayError
from utils.handler.call import Session
from utils.shaping.rows import rows_of

_ID_PREFIX = re.compile(r"[0-9a-f-]+")
_LONG_ENOUGH_FOR_AN_ID = 4


async def complete(
    session: Session, argument: types.CompletionArgument, context: types.CompletionContext | None
) -> types.Completion:
    known = (context.arguments if context else None) or {}
    values = await _values(session, argument.name, argument.value, known)
    return types.Completion(values=values[:100], total=len(values), has_more=len(values) > 100)


async def _values(session: Session, name: str, typed: str, known: Mapping[str, str]) -> list[str]:
    typed = typed.strip().lower()
    workspace, region = known.get("workspace") or None, known.get("region") or None
    try:
        if name == "server_id" and "list_servers" in session.view.reachable:
            return await _server_ids(session, typed, workspace, region)
        targets = session.identity.targets
    except GatewayError:
        return []
    values = {
        "workspace": {each.workspace for each in targets if region in (None, each.region)},
        "region": {each.region for each in targets if workspace in (None, each.workspace)},
    }
    return sorted(value for value in values.get(name, ()) if value.lower().startswith(typed))


async def _server_ids(
    session: Session, typed: str, workspace: str | None, region: str | None
) -> list[str]:
    """Ids that start with the text, and those of servers whose names hold it."""
    api = session.api(await session.identity.resolve(workspace, region), read_only=True)
    path = "servers/servers/"
    rows = rows_of(await api.get(path, search=typed or None, page_size=FULL_PAGE))
    if _ID_PREFIX.fullmatch(typed):  # Alpacon cannot search by id
        if len(typed) >= _LONG_ENOUGH_FOR_AN_ID:
            rows = await all_rows(api, path, page_size=FULL_PAGE)
        else:
            rows += rows_of(await api.get(path, page_size=FULL_PAGE))
    found = (
        str(row.get("id"))
        for row in rows
        if str(row.get("id")).startswith(typed) or typed in str(row.get("name")).lower()
    )
    return list(dict.fromkeys(found))
