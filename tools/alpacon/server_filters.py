"""Lists with one row for each server, filtered only by what is known to have been applied."""

from typing import Annotated, Any

from tools.alpacon.hosts import ignores_filter
from tools.alpacon.names import Groups
from tools.alpacon.params import Hosts
from utils.client.api import Api
from utils.client.concurrency import map_concurrently, together
from utils.client.pages import FULL_PAGE, all_rows, page_of
from utils.errors import InvalidArgument
from utils.handler.params import Paging, Text
from utils.shaping.values import Json


class ServerFilters(Paging, total=False):
    hosts: Hosts
    search: Annotated[str, "Part of a name, owner or group"]
    is_connected: bool
    groups: Groups
    tag: Annotated[Text, "key:value"]


async def filtered_servers(api: Api, path: str, filters: ServerFilters, **more: Any) -> Any:
    """A page of the list at `path`. `more` holds that list's own filters."""
    groups = filters.get("groups")

    async def require_applied(name: str, value: str | None) -> None:
        if value and await ignores_filter(api, path, name, value):
            problem = "cannot be used: this Alpacon ignores that filter. Select with hosts"
            raise InvalidArgument(name, problem)

    if not groups and "tag" not in filters:
        return await _read(api, path, filters, more)
    reply, *_ = await together(
        _read(api, path, filters, more),
        require_applied("tag", filters.get("tag")),
        require_applied("groups", groups[0] if groups else None),
    )
    return reply


async def _read(api: Api, path: str, filters: ServerFilters, more: Json) -> Any:
    query = {name: filters.get(name) for name in ("search", "is_connected", "tag")} | more
    page, page_size = filters.get("page"), filters.get("page_size")
    groups: list[str | None] = [*filters.get("groups", [])] or [None]
    hosts, name = filters.get("hosts"), more.get("name")
    if len(groups) == 1 and not hosts and not name:
        return await api.get(path, **query, groups=groups[0], page=page, page_size=page_size)

    # `groups` may take only one id, and no filter takes a set of servers.
    lists = await map_concurrently(
        lambda group: all_rows(api, path, **query, groups=group, page_size=FULL_PAGE), groups
    )
    by_id = {str(row.get("id")).lower(): row for rows in lists for row in rows}
    if hosts:
        chosen = {host.id for host in hosts}
        by_id = {key: row for key, row in by_id.items() if key in chosen}
    rows = list(by_id.values())
    if name:
        rows = [row for row in rows if str(row.get("name")).casefold() == name.casefold()]
    return page_of(rows, page, page_size)
