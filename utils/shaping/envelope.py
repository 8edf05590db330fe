"""From a tool's Result to the JSON that the model reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from utils.shaping.clean import Cleaner
from utils.shaping.fit import LARGEST_LIMIT, dumps, fit
from utils.shaping.result import ERROR_STATUSES, Result
from utils.shaping.rows import compact, fit_page, is_list, items_of
from utils.shaping.values import Json


@dataclass(frozen=True)
class Reply:
    envelope: Json
    text: str

    @property
    def is_error(self) -> bool:
        return self.envelope["status"] in ERROR_STATUSES


@dataclass(frozen=True)
class Listing:
    """How the caller asked for a list."""

    fields: Sequence[str]
    skip: int
    page: int | None
    """None where the list goes by cursor."""


def shape(
    result: Result, cleaner: Cleaner, limit: int, listing: Listing | None, may_repeat: bool
) -> Reply:
    envelope = {"status": result.status, **cleaner.json(result.extra)}
    paged = listing is not None and is_list(result.data)
    if listing and paged:
        envelope |= _page(result.data, listing, cleaner)
    elif result.data is not None:
        envelope["data"] = cleaner.json(result.data)

    text = dumps(envelope)
    if len(text) > limit and listing and paged:
        envelope = fit_page(envelope, limit, listing.skip)
        text = dumps(envelope)
    if len(text) > limit:
        advice = "Long parts were cut. Do not repeat this call; use the matching get tool."
        if may_repeat:
            enough = min(len(text) + 200, LARGEST_LIMIT)
            advice = f"Long parts were cut. Call again with max_chars={enough} for more."
        envelope = fit(envelope, limit, advice)
        text = dumps(envelope)
    return Reply(envelope, text)


def _page(reply: Any, listing: Listing, cleaner: Cleaner) -> Json:
    items = items_of(reply)
    about = reply if isinstance(reply, dict) else {"count": len(items)}
    rows = cleaner.json(compact(items[listing.skip :], listing.fields))
    following: Json = {}
    if about.get("next"):
        by_cursor = listing.page is None
        following = {"cursor": about["next"]} if by_cursor else {"page": (listing.page or 1) + 1}
    onward = next(iter(following.values()), None)
    page: Json = {"data": {"count": about.get("count"), "next": onward, "results": rows}}
    if following:
        page["call_again_with"] = following | ({"skip": 0} if listing.skip else {})
    return page
