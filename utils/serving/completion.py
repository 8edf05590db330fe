"""Completing workspaces, regions and servers as the user types."""

from collections.abc import Mapping

from mcp import types

from utils.errors import GatewayError
from utils.handler.session import Session


async def complete(
    session: Session, argument: types.CompletionArgument, context: types.CompletionContext | None
) -> types.Completion:
    known = (context.arguments if context else None) or {}
    values = await _values(session, argument.name, argument.value, known)
    return types.Completion(values=values[:100], total=len(values), has_more=len(values) > 100)


async def _values(session: Session, name: str, typed: str, known: Mapping[str, str]) -> list[str]:
    typed = typed.strip().lower()
    workspace, region = known.get("workspace") or None, known.get("region") or None
    completer = session.view.catalog.completers.get(name)
    try:
        if completer and "list_servers" in session.view.reachable:
            target = await session.identity.resolve(workspace, region)
            return await completer(session.api(target, read_only=True), typed)
        targets = session.identity.targets
    except GatewayError:
        return []
    values = {
        "workspace": {target.workspace for target in targets if region in (None, target.region)},
        "region": {target.region for target in targets if workspace in (None, target.workspace)},
    }
    return sorted(value for value in values.get(name, ()) if value.lower().startswith(typed))
