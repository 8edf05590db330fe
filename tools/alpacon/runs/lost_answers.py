"""A submit whose answer was lost is never sent again. Alpacon's history may settle it."""

import asyncio
from typing import Any

from tools.alpacon.command_records import COMMANDS
from utils.client.whoami import who_am_i
from utils.errors import AuthError, GatewayError
from utils.handler.call import Call
from utils.journal.steps import Step, Steps
from utils.shaping.rows import dig, rows_of
from utils.shaping.values import Json, parse_time

CLOCK_SKEW_S = 2
"""If Alpacon's clock is further behind ours, nothing is found, and the host stays unknown."""
ARRIVES_WITHIN_S = 90
_ROWS = 30


class LostAnswers:
    def __init__(self, call: Call, steps: Steps) -> None:
        self._api, self._steps = call.api, steps
        self._asking = asyncio.Lock()
        self._me: Any = None

    async def settle(self, step: Step, body: Json) -> str | None:
        """The command's id, where history leaves no doubt. Not finding it proves nothing."""
        if not body.get("line"):
            return None
        try:
            query = {"server": step.server_id, "ordering": "-added_at", "page_size": _ROWS}
            rows = rows_of(await self._api.get(COMMANDS, **query))
            alike = [row for row in rows if _fits(row, step, body)]
            own = [str(row["id"]) for row in alike if await self._is_own(row)]
            window_s = CLOCK_SKEW_S + ARRIVES_WITHIN_S
            return await self._steps.adopt(step, own, window_s) if own else None
        except AuthError:
            raise
        except GatewayError:
            return None

    async def _is_own(self, row: Json) -> bool:
        async with self._asking:
            self._me = self._me or await who_am_i(self._api)
        user_id, application = dig(self._me, "user", "id"), dig(self._me, "application", "name")
        if user_id:
            return bool(dig(row, "requested_by", "id") == user_id)
        return bool(application and dig(row, "requested_by", "name") == application)


def _fits(row: Json, step: Step, body: Json) -> bool:
    added = parse_time(row.get("added_at"))
    if not (added and row.get("id") and row.get("line") == body["line"]):
        return False
    on_server = str(dig(row, "server", "id") or row.get("server")).lower() == step.server_id
    in_time = -CLOCK_SKEW_S <= added.timestamp() - step.claimed_at <= ARRIVES_WITHIN_S
    stated = (field for field in ("username", "purpose") if row.get(field) and body.get(field))
    return on_server and in_time and all(row[field] == body[field] for field in stated)
