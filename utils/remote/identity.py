"""A signed-in user, for the length of one HTTP request."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import TTLCache
from starlette.responses import Response

from utils.client.next_steps import BY_CODE
from utils.config.targets import Target, choose
from utils.errors import AuthError
from utils.remote.account import Account
from utils.remote.grant import Grant
from utils.remote.protocol import MFA_SCOPE, RESOURCE_SCOPES
from utils.serving.http import refusal

COOLDOWN_S = 60
AUTH = {"mode": "jwt", "auth_required": True}
_BY_HAND = (
    "Do not retry in a loop. A person must reconnect this server in the client and tick "
    '"Verify MFA now". If they just did, their account lacks an MFA method that the workspace '
    "allows."
)


class Challenges:
    """Asks clients to sign in again, but never so often that they loop."""

    def __init__(self, base: str) -> None:
        self._metadata = f"{base}/.well-known/oauth-protected-resource/mcp"
        self._recent: TTLCache[tuple[str, bool], bool] = TTLCache(
            100_000, COOLDOWN_S, lambda: time.time()
        )

    def header(self, mfa: bool) -> str:
        scope = " ".join([*RESOURCE_SCOPES, *[MFA_SCOPE] * mfa])
        return (
            f'Bearer error="{_error(mfa)}", scope="{scope}", resource_metadata="{self._metadata}"'
        )

    def response(self, grant: Grant, mfa: bool) -> Response | None:
        # The step-up time is sealed into the token, so this part holds on every replica.
        just_stepped_up = mfa and time.time() - grant.stepped_up_at < COOLDOWN_S
        if just_stepped_up or (grant.device, mfa) in self._recent:
            return None
        self._recent[grant.device, mfa] = True
        # On a 401 clients merely refresh, which cannot bring an MFA.
        status, reason = (403, "This needs a fresh MFA.") if mfa else (401, "Sign in again.")
        return refusal(status, _error(mfa), reason, www_authenticate=self.header(mfa))


def _error(mfa: bool) -> str:
    return "insufficient_scope" if mfa else "invalid_token"


@dataclass
class RemoteIdentity:
    grant: Grant
    request_slots: asyncio.Semaphore
    account: Account
    challenges: Challenges
    challenge_response: Response | None = None
    """The challenge to send in place of the tool's result."""
    result_meta: dict[str, Any] | None = None

    @property
    def user(self) -> str:
        return self.grant.user

    @property
    def targets(self) -> Sequence[Target]:
        return self.grant.targets

    def require_credentials(self) -> None:
        """The bearer is one."""

    async def resolve(self, workspace: str | None, region: str | None) -> Target:
        own = {target.workspace for target in self.targets}
        if workspace and workspace not in own:
            renamed = await self.account.workspace_of(workspace)
            workspace = renamed if renamed in own else workspace
        return choose(self.targets, workspace, region)

    async def require_mfa(self, target: Target, action: str) -> None:
        if await self.account.mfa_is_due(self.grant, target.workspace, action):
            code = "auth_mfa_required"
            message = f"This workspace requires a recent MFA for {action} actions."
            raise AuthError(message, status=401, code=code, next_action=BY_CODE[code])

    def challenge(self, error: AuthError) -> None:
        self.challenge_response = self.challenge_response or self.challenges.response(
            self.grant, error.needs_mfa
        )
        # For when no challenge goes out. ChatGPT reads the first; people, the second.
        self.result_meta = {"mcp/www_authenticate": [self.challenges.header(error.needs_mfa)]}
        if error.needs_mfa:
            error.next_action = _BY_HAND

    def describe(self) -> dict[str, Any]:
        return AUTH
