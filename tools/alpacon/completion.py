"""Completing servers as a person types."""

import re

from tools.alpacon.hosts import SERVERS
from utils.client.api import Api
from utils.client.pages import FULL_PAGE, all_rows
from utils.shaping.rows import rows_of

_ID_PREFIX = re.compile(r"[0-9a-f-]+")
_LONG_ENOUGH_FOR_AN_ID = 4


async def server_ids(api: Api, typed: str) -> list[str]:
    """Ids that start with the text, and those of servers whose names hold it."""
    rows = rows_of(await api.get(SERVERS, search=typed or None, page_size=FULL_PAGE))
    if _ID_PREFIX.fullmatch(typed):  # Alpacon cannot search by id
        if len(typed) >= _LONG_ENOUGH_FOR_AN_ID:
            rows = await all_rows(api, SERVERS, page_size=FULL_PAGE)
        else:
            rows += rows_of(await api.get(SERVERS, page_size=FULL_PAGE))
    found = (
        str(row.get("id"))
        for row in rows
        if str(row.get("id")).startswith(typed) or typed in str(row.get("name")).lower()
    )
    return list(dict.fromkeys(found))


async def host_names(api: Api, typed: str) -> list[str]:
    rows = rows_of(await api.get(SERVERS, search=typed or None, page_size=FULL_PAGE))
    names = {row["name"] for row in rows if isinstance(row.get("name"), str)}
    return sorted(name for name in names if name.lower().startswith(typed) and name.isprintable())
