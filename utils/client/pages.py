"""Walking Alpacon's lists: numbered pages, cursors and bare arrays."""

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


def _next_of(reply: Any) -> Any:
    return reply.get("next") if isinstance(reply, dict) else None


def page_count(first: Any) -> int:
    """How many numbered pages a list has, going by its first; 2 where it only says "more"."""
    size = len(rows_of(first))
    if not _next_of(first) or not size:
        return 1
    count = first.get("count")
    return max(2, -(-count // size)) if isinstance(count, int) else 2


async def all_rows(api: Api, path: str, /, **query: Any) -> list[Json]:
    """Every row of a numbered list. Pages after the first are fetched side by side."""
    replies = [await api.get(path, **query)]
    if _next_of(replies[0]) and "page_size" not in query:
        return await all_rows(api, path, **query, page_size=FULL_PAGE)

    async def page(number: int) -> Any:
        try:
            return await api.get(path, **query, page=number)
        except ApiError as error:
            if error.status != 404:  # the list shrank under us
                raise
            return None

    while _next_of(replies[-1]) and rows_of(replies[-1]):
        last = max(page_count(replies[0]), len(replies) + 1)
        if last > MAX_PAGES:
            raise TooLarge(
                f"The list is over the limit of {MAX_PAGES} pages.", next_action="Add a filter."
            )
        replies += await map_concurrently(page, range(len(replies) + 1, last + 1))
    return [row for reply in replies for row in rows_of(reply)]


async def walk_cursor(api: Api, path: str, budget: int, /, **query: Any) -> Result:
    """Follow a cursor while the pages fit in `budget` characters, ten pages at most."""
    rows: list[Json] = []
    cursor = query.pop("cursor", None)
    started_from, count, pages, stopped, problem = cursor, None, 0, "page_bound", None
    while pages < MAX_CURSOR_PAGES:
        try:
            reply = await api.get(path, cursor=cursor, **query)
        except UpstreamError as error:
            if not pages or isinstance(error, AuthError):
                raise
            stopped, problem = "upstream_error", str(error)
            break
        budget -= size_of(rows_of(reply))
        if pages and budget < 0:
            stopped = "size_limit"
            break
        pages += 1
        rows += rows_of(reply)
        paginated = isinstance(reply, dict) and "next" in reply
        count = reply.get("count", count) if paginated else None
        if not (cursor := _next_of(reply)):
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
