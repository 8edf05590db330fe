"""Alpacon's account service: which actions need MFA, and what a renamed slug stands for."""

import asyncio
import re
import time
from typing import Any

from cachetools import TTLCache
from httpx2 import Request

from utils.client.http import AlpaconHTTPClient
from utils.client.replies import read_json
from utils.errors import ApiError, GatewayError
from utils.logs import log
from utils.remote.grant import Grant
from utils.remote.signing_keys import CLOCK_SKEW_S
from utils.shaping.rows import dig, rows_of
from utils.shaping.values import number

_DNS_LABEL = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


class Account:
    def __init__(self, url: str | None, http: AlpaconHTTPClient) -> None:
        self._url, self._http = url, http
        self._security: TTLCache[Grant, Any] = TTLCache(4096, 300)
        self._slugs: TTLCache[str, str | None] = TTLCache(256, 60)

    async def _get(self, path: str, seconds: float, **request: Any) -> Any:
        url = f"{self._url}/api/workspaces/{path}/"
        async with asyncio.timeout(seconds):
            return await self._http.exchange(
                lambda: Request("GET", url, **request), read_json, repeatable=True, retry_until=0
            )

    async def mfa_is_due(self, grant: Grant, workspace: str, action: str) -> bool:
        """Fails open: this only spares a round trip, and Alpacon enforces MFA itself."""
        if not self._url:
            return False
        if (rows := self._security.get(grant)) is None:
            try:
                reply = await self._get(
                    "security", 10, headers={"Authorization": f"Bearer {grant.jwt}"}
                )
            except (GatewayError, TimeoutError):
                log.warning("The MFA pre-check was skipped: the account service failed.")
                return False
            rows = self._security[grant] = rows_of(reply)
        return any(
            _is_due(row, action, grant)
            for row in rows
            if workspace in (row.get("workspace"), row.get("schema_name"))
        )

    async def workspace_of(self, slug: str) -> str | None:
        if not self._url or not _DNS_LABEL.fullmatch(slug):
            return None
        if slug in self._slugs:
            return self._slugs.get(slug)
        try:
            name = dig(await self._get("organization", 3, params={"slug": slug}), "organization")
        except (GatewayError, TimeoutError) as error:
            if not (isinstance(error, ApiError) and error.status == 404):
                return None
            name = None
        self._slugs[slug] = found = name if isinstance(name, str) else None
        return found


def _is_due(rules: dict[str, Any], action: str, grant: Grant) -> bool:
    actions, methods = rules.get("mfa_required_actions"), rules.get("allowed_mfa_methods")
    if not (rules.get("mfa_required") and isinstance(actions, list) and action in actions):
        return False
    lasts_s = number(rules.get("mfa_timeout"))
    return not any(
        -CLOCK_SKEW_S <= time.time() - completed < (3600 if lasts_s is None else lasts_s)
        for method, completed in grant.mfa_at.items()
        if not (methods and isinstance(methods, list)) or method in methods
    )
