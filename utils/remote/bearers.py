"""Opening an access token. It never waits for Auth0 or the journal."""

import time
from typing import Any

from cachetools import LRUCache
from fastmcp.server.auth import AccessToken

from utils.config.credentials import pinned_urls
from utils.remote.grant import Grant
from utils.remote.ledger import Ledger
from utils.remote.protocol import RESOURCE_SCOPES
from utils.remote.seal import Sealer
from utils.remote.settings import RemoteSettings


class Bearer(AccessToken):
    grant: Any


class Bearers:
    def __init__(self, settings: RemoteSettings, sealer: Sealer, ledger: Ledger) -> None:
        self._settings, self._pins = settings, pinned_urls(settings)
        self._sealer, self._ledger = sealer, ledger
        self._opened: LRUCache[str, Bearer] = LRUCache(8192)

    def open(self, token: str) -> Bearer | None:
        if (bearer := self._opened.get(token)) is None:
            if (seal := self._sealer.open("access", token)) is None:
                return None
            grant = Grant.of(seal, self._settings, self._pins)
            bearer = self._opened[token] = Bearer(
                token=token,
                client_id=seal["client"],
                subject=grant.user,
                scopes=list(RESOURCE_SCOPES),
                expires_at=seal["exp"],
                claims={"sub": grant.user},
                grant=grant,
            )
        is_live = time.time() < bearer.grant.expires_at
        return bearer if is_live and not self._ledger.is_revoked(bearer.grant.device) else None
