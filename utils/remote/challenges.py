"""Asking clients to sign in again, but never so often that they loop."""

import asyncio
import re
import time
from dataclasses import dataclass
from typing import Self

from cachetools import TTLCache
from starlette.responses import Response

from utils.config.targets import WORKSPACE_NAME
from utils.errors import JournalUnavailable
from utils.journal import facts
from utils.journal.database import Sql
from utils.journal.journal import Journal
from utils.remote.grant import Grant
from utils.remote.protocol import MFA_SCOPE, RESOURCE_SCOPES, well_known
from utils.serving.http import refusal

COOLDOWN_S = 60
BY_HAND = (
    "Do not retry in a loop. A person must sign in to this server again from the client, and tick "
    '"Verify MFA now". If they just did, their account lacks an MFA method that the workspace '
    "allows."
)
ACTIONS = {"command": "commands", "webftp": "file transfers", "any": "this request"}

# These show a bare "Insufficient scope" in place of signing in, so they get a tool error at once.
_CANNOT_STEP_UP = re.compile(r"codex|gemini-cli", re.IGNORECASE)
_NEED_SCOPE = re.compile(rf"{MFA_SCOPE}:({'|'.join(ACTIONS)}):({WORKSPACE_NAME.pattern})")


@dataclass(frozen=True)
class MfaNeed:
    """What wants the MFA. It reaches the consent page as a scope, which clients pass on."""

    action: str
    workspace: str

    @property
    def scope(self) -> str:
        return f"{MFA_SCOPE}:{self.action}:{self.workspace}"

    @classmethod
    def among(cls, scopes: list[str]) -> list[Self]:
        matches = filter(None, map(_NEED_SCOPE.fullmatch, dict.fromkeys(scopes)))
        return [cls(match[1], match[2]) for match in matches]


def _wording(need: MfaNeed | None) -> tuple[int, str, str]:
    if need is None:
        return 401, "invalid_token", "Sign in again."
    # On a 401 clients merely refresh, which cannot bring an MFA.
    reason = "This needs a fresh MFA. Sign in to this server again, and tick 'Verify MFA now'."
    return 403, "insufficient_scope", reason


class Challenges:
    def __init__(self, base: str, journal: Journal) -> None:
        self._metadata = well_known(f"{base}/mcp", "oauth-protected-resource")
        self._journal = journal
        self._recent: TTLCache[str, bool] = TTLCache(100_000, COOLDOWN_S, lambda: time.time())

    def header(self, need: MfaNeed | None) -> str:
        _, error, reason = _wording(need)
        scope = " ".join((*RESOURCE_SCOPES, MFA_SCOPE, need.scope) if need else RESOURCE_SCOPES)
        return (
            f'Bearer error="{error}", scope="{scope}", resource_metadata="{self._metadata}", '
            f'error_description="{reason}"'
        )

    async def response(self, grant: Grant, need: MfaNeed | None, client: str) -> Response | None:
        """None lets the tool's error through, which says what a person must do."""
        just_stepped_up = time.time() - grant.stepped_up_at < COOLDOWN_S
        if need and (just_stepped_up or _CANNOT_STEP_UP.search(client)):
            return None
        status, error, reason = _wording(need)
        if not await self._is_first(f"challenge:{status}:{grant.device}"):
            return None
        return refusal(status, error, reason, www_authenticate=self.header(need))

    async def _is_first(self, key: str) -> bool:
        def claim(sql: Sql) -> bool:
            if is_first := facts.read(sql, key) is None:
                facts.write(sql, key, b"", COOLDOWN_S)
            return is_first

        if key in self._recent:
            return False
        try:
            async with asyncio.timeout(1):
                return await self._journal.transact(claim, lock=key)
        except (JournalUnavailable, TimeoutError):
            self._recent[key] = True  # without the journal, each replica counts for itself
            return True
