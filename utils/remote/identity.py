"""A signed-in user, for the length of one HTTP request."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from starlette.responses import Response

from utils.client.next_steps import BY_CODE
from utils.config.targets import Target, choose
from utils.errors import AuthError
from utils.remote.account import Account
from utils.remote.challenges import ACTIONS, BY_HAND, Challenges, MfaNeed
from utils.remote.grant import Grant
from utils.shaping.values import Json

AUTH = {"mode": "jwt", "auth_required": True}


@dataclass
class RemoteIdentity:
    grant: Grant
    request_slots: asyncio.Semaphore
    account: Account
    challenges: Challenges
    client_name: str = ""
    result_meta: Json | None = None
    _workspace: str = field(default="", init=False)
    _action: str = field(default="any", init=False)
    _need: MfaNeed | None = field(default=None, init=False)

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
        target = choose(self.targets, workspace, region)
        self._workspace = target.workspace
        return target

    async def require_mfa(self, target: Target, action: str) -> None:
        self._action = action if action in ACTIONS else "any"
        if await self.account.mfa_is_due(self.grant, target.workspace, action):
            code = "auth_mfa_required"
            message = f"This workspace requires a recent MFA for {action} actions."
            raise AuthError(message, status=401, code=code, next_action=BY_CODE[code])

    def challenge(self, error: AuthError) -> None:
        if error.needs_mfa:
            self._need, error.next_action = MfaNeed(self._action, self._workspace), BY_HAND
        # ChatGPT reads this where no challenge goes out.
        self.result_meta = {"mcp/www_authenticate": [self.challenges.header(self._need)]}

    async def challenge_response(self) -> Response | None:
        """The challenge to send in place of the tool's result, if any."""
        if self.result_meta is None:
            return None
        return await self.challenges.response(self.grant, self._need, self.client_name)

    def describe(self) -> dict[str, Any]:
        return AUTH
