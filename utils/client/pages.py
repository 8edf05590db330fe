"""Walking Alpacon's lists: numbered pages, cursors and bare arrays."""

from collections.abc import Callable
from typing import Any

from utils.client.api import Api
from utils.client.concurrency import map_concurrently
from utils.errors import ApiError, AuthError, TooLarge, UpstreamError
from utils.shaping.fit import size_of
from utils.shaping.result import Result
from utils.shaping.rows import rows_of
from utils.shaping.values import Json

FULL_PAGE = 100
MAX_PAGES = 200
MAX_CURSOR_PAGES = 10
MAX_SIFTED_PAGES = 50
_PAGES_AT_ONCE = 32

Sieve = Callable[[list[Json]], tuple[list[Json], bool]]
"""Takes a page. Gives the rows to keep, and whether no later page can hold any."""


def next_of(reply: Any) -> Any:
    return reply.get("next") if isinstance(reply, dict) else None


def page_count(first: Any) -> int:
    """How many numbered pages a list has, going by its first; 2 where it only says "more"."""
    size = len(rows_of(first))
    if not next_of(first) or not size:
        return 1
    count = first.get("count")
    return max(2, -(-count // size)) if isinstance(count, int) else 2


def page_of(rows: list[Json], page: int | None, size: int | None) -> Json:
    """Rows that the gateway has gathered itself, paged as Alpacon would page them."""
    number, size = max(page or 1, 1), min(size or FULL_PAGE, FULL_PAGE)
    return {
        "count": len(rows),
        "next": number + 1 if number * size < len(rows) else None,
        "results": rows[(number - 1) * size : number * size],
    }


async def all_rows(api: Api, path: str, /, **query: Any) -> list[Json]:
    """Every row of a numbered list. Pages after the first are fetched side by side."""
    first = await api.get(path, **query)
    if next_of(first) and "page_size" not in query and len(rows_of(first)) < FULL_PAGE:
        return await counted_rows(api, path, first.get("count"), **query)
    return await _read_on(api, path, [first], page_count(first), query)


async def counted_rows(api: Api, path: str, count: Any, /, **query: Any) -> list[Json]:
    """Every row of a list that is known to have about `count`, in one round trip."""
    pages = -(-count // FULL_PAGE) if isinstance(count, int) else 1
    return await _read_on(api, path, [], pages, query | {"page_size": FULL_PAGE})


async def _read_on(api: Api, path: str, replies: list[Any], pages: int, query: Json) -> list[Json]:
    async def page(number: int) -> Any:
        try:
            return await api.get(path, **query, page=number)
        except ApiError as error:
            if error.status != 404 or number == 1:  # the list shrank under us
                raise
            return None

    while not replies or (next_of(replies[-1]) and rows_of(replies[-1])):
        last = max(pages, len(replies) + 1)
        if last > MAX_PAGES:
            raise TooLarge(
                f"The list is over the limit of {MAX_PAGES} pages.", next_action="Add a filter."
            )
        replies += await map_concurrently(page, range(len(replies) + 1, last + 1), _PAGES_AT_ONCE)
    return [row for reply in replies for row in rows_of(reply)]


async def walk_cursor(
    api: Api, path: str, budget: int, sieve: Sieve | None = None, /, **query: Any
) -> Result:
    """Follow a cursor while the pages fit in `budget` characters, up to a bound."""
    rows: list[Json] = []
    cursor = query.pop("cursor", None)
    started_from, count, pages, stopped, problem = cursor, None, 0, "page_bound", None
    while pages < (MAX_SIFTED_PAGES if sieve else MAX_CURSOR_PAGES):
        try:
            reply = await api.get(path, cursor=cursor, **query)
        except UpstreamError as error:
            if not pages or isinstance(error, AuthError):
                raise
            stopped, problem = "upstream_error", str(error)
            break
        kept, is_last = sieve(rows_of(reply)) if sieve else (rows_of(reply), False)
        budget -= size_of(kept)
        if rows and budget < 0:
            stopped = "size_limit"
            break
        pages += 1
        rows += kept
        paginated = isinstance(reply, dict) and "next" in reply
        count = reply.get("count", count) if paginated and not sieve else None
        if not (cursor := None if is_last else next_of(reply)):
            stopped = "end_of_list" if paginated else "unpaginated_server"
            break
    pagination = {
        "pages_read": pages,
        "complete": not cursor,
        "stopped_because": stopped,
        "started_from_cursor": started_from or None,
        "next_cursor": cursor,
        "error": problem,
    }
    if count is None and not cursor and not started_from:
        count = len(rows)
    return Result({"count": count, "next": cursor, "results": rows}, pagination=pagination)
