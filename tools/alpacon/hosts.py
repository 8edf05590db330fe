"""Servers as jobs know them, and finding them by name or id."""

import difflib
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from tools.alpacon.host_names import fold, is_plain
from utils.client.api import Api
from utils.client.concurrency import map_concurrently
from utils.client.pages import FULL_PAGE, all_rows, page_count
from utils.errors import ApiError, AuthError, BadReply, InvalidArgument
from utils.handler.params import UUID
from utils.shaping.rows import rows_of
from utils.shaping.values import Json

SERVERS = "servers/servers/"
_FEW_ENOUGH_TO_READ_SINGLY = 4


@dataclass(frozen=True)
class Host:
    id: str
    name: str
    """What results call it, and `hosts` takes back: its id, where its name would not do."""
    is_offline: bool = False
    row: Json = field(default_factory=dict, compare=False, repr=False)
    """As Alpacon lists it. Empty where it could not be read."""

    @classmethod
    def of(cls, row: Json, name_is_shared: bool = False) -> Self:
        server_id, name = str(row.get("id")).lower(), row.get("name")
        if not UUID.fullmatch(server_id):
            raise BadReply("Alpacon listed a server without a UUID.")
        usable = isinstance(name, str) and is_plain(name) and not UUID.fullmatch(name)
        shown = str(name) if usable and not name_is_shared else server_id
        return cls(server_id, shown, row.get("is_connected") is False, row)


def hosts_of(rows: Iterable[Json]) -> list[Host]:
    unique = {str(row.get("id")).lower(): row for row in rows}.values()  # pages can overlap
    uses = Counter(str(row.get("name")) for row in unique)
    return [Host.of(row, uses[str(row.get("name"))] > 1) for row in unique]


def folded(hosts: Iterable[Host]) -> str:
    return fold(host.name for host in hosts)


async def listed_hosts(api: Api, **filters: Any) -> list[Host]:
    return hosts_of(await all_rows(api, SERVERS, page_size=FULL_PAGE, **filters))


class NameIndex:
    def __init__(self, hosts: Iterable[Host]) -> None:
        self._by_key: dict[str, list[Host]] = {}
        for host in hosts:
            for key in {host.id, str(host.row.get("name")).casefold()}:
                self._by_key.setdefault(key, []).append(host)

    def find(self, name: str, argument: str) -> Host | None:
        """Letter case counts only where two names differ by nothing else."""
        found = self._by_key.get(name.casefold(), [])
        found = [host for host in found if host.row.get("name") == name] or found
        if len(found) > 1:
            ids = ", ".join(host.id for host in found[:10])
            problem = f"names {name!r}, which {len(found)} servers share. Give an id: {ids}"
            raise InvalidArgument(argument, problem)
        return found[0] if found else None

    def no_match(self, term: str, argument: str) -> InvalidArgument:
        hint = self._hint(term[:100].casefold(), takes_one=argument == "host")
        return InvalidArgument(argument, f"has {term[:100]!r}, which matches no server.{hint}")

    def _hint(self, term: str, takes_one: bool) -> str:
        if takes_one and (term == "all" or not is_plain(term)):
            return " It takes one exact name; a selector goes in the `hosts` of a tool that has it."
        words = term.split()
        if len(words) > 1 and words[0] in self._by_key:
            return " Join names with commas."
        names = {key: hosts[0].name for key, hosts in self._by_key.items() if key != hosts[0].id}
        if term.endswith("*"):
            stems = {key.rstrip("0123456789") for key in names}
            names = {f"{stem}*": f"{stem}*" for stem in stems}
        nearest = difflib.get_close_matches(term, names, n=1)
        return f" Did you mean {names[nearest[0]]}?" if nearest else ""


async def host_named(api: Api, name: str, argument: str = "host") -> Host:
    name = name.strip()
    if UUID.fullmatch(name):
        return Host.of(await api.record(f"{SERVERS}{name}/"))
    # Alpacon may ignore the filter or match loosely, so the rows decide.
    if host := NameIndex(await listed_hosts(api, name=name)).find(name, argument):
        return host
    everyone = NameIndex(await listed_hosts(api))
    if host := everyone.find(name, argument):
        return host
    raise everyone.no_match(name, argument)


async def hosts_by_id(api: Api, server_ids: Sequence[str]) -> list[Host]:
    """In the order given, each once. One that cannot be read keeps its id as its name."""
    wanted = list(dict.fromkeys(server_id.lower() for server_id in server_ids))

    async def read(path: str, **query: Any) -> Any:
        try:
            return await api.get(path, **query)
        except ApiError as error:
            # A token may run commands without the scope to read servers.
            if isinstance(error, AuthError) or error.status not in (403, 404):
                raise
            return None

    rows: list[Any] = []
    unread = wanted
    if len(wanted) > _FEW_ENOUGH_TO_READ_SINGLY:
        first = await read(SERVERS, page_size=FULL_PAGE)
        rows, pages = rows_of(first), range(2, page_count(first) + 1)
        unread = sorted({*wanted} - {str(row.get("id")).lower() for row in rows})
        if len(pages) < len(unread):
            replies = await map_concurrently(
                lambda page: read(SERVERS, page_size=FULL_PAGE, page=page), pages
            )
            rows, unread = rows + [row for reply in replies for row in rows_of(reply)], []
    rows += await map_concurrently(lambda server_id: read(f"{SERVERS}{server_id}/"), unread)
    readable = [row for row in rows if isinstance(row, dict) and UUID.fullmatch(str(row.get("id")))]
    known = {host.id: host for host in hosts_of(readable)}
    return [known.get(server_id) or Host(server_id, server_id) for server_id in wanted]


async def offline_ids(api: Api) -> set[str]:
    try:
        hosts = await listed_hosts(api, is_connected=False)
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return set()
    return {host.id for host in hosts if host.is_offline}


async def ignores_filter(api: Api, path: str, name: str, value: str) -> bool:
    """Alpacon ignores a filter that it does not know, so one that nothing fits is tried."""
    key, colon, _ = value.partition(":")
    impossible = f"{key}:{uuid.uuid4()}" if colon else str(uuid.uuid4())
    try:
        return bool(rows_of(await api.get(path, **{name: impossible}, page_size=1)))
    except ApiError as error:
        if error.status != 400:
            raise
        return False
