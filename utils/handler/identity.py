"""Whom a call acts for. Local credentials are here; remote mode brings its own."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from utils.config import token_file
from utils.config.credentials import NO_CREDENTIALS, Credentials, load_credentials
from utils.config.settings import Settings
from utils.config.targets import Target, choose, fold, matching
from utils.errors import AuthError, ConfigError

REQUESTS_IN_FLIGHT = 64


class Identity(Protocol):
    @property
    def user(self) -> str: ...

    @property
    def request_slots(self) -> asyncio.Semaphore: ...

    @property
    def targets(self) -> Sequence[Target]: ...

    def require_credentials(self) -> None:
        """Raise ConfigError if no call could be made."""

    async def resolve(self, workspace: str | None, region: str | None) -> Target: ...

    async def require_mfa(self, target: Target, action: str) -> None:
        """Raise AuthError if the action needs an MFA that the credential lacks."""

    def challenge(self, error: AuthError) -> None:
        """Ask the client to sign in again. Called only while the call has written nothing."""

    def describe(self) -> dict[str, Any]: ...

    @property
    def result_meta(self) -> dict[str, Any] | None:
        """What the tool result's `_meta` should carry about signing in."""


class LocalIdentity:
    user = "local"
    result_meta = None

    def __init__(self, settings: Settings) -> None:
        self.request_slots = asyncio.Semaphore(REQUESTS_IN_FLIGHT)
        self._settings = settings
        self._loaded: tuple[object, Credentials] | None = None
        self._files: tuple[Path, ...] = (
            (settings.config_file.expanduser(),)
            if settings.config_file
            else (token_file.home_file(), token_file.LOCAL_FILE)
        )

    @property
    def credentials(self) -> Credentials:
        """Read again when the token file changes, so that a new token needs no restart."""
        stamp = None if self._settings.demo else next(filter(None, map(_stamp, self._files)), None)
        if self._loaded is None or self._loaded[0] != stamp:
            self._loaded = (stamp, load_credentials(self._settings))
        return self._loaded[1]

    @property
    def targets(self) -> Sequence[Target]:
        return self.credentials.targets

    def require_credentials(self) -> None:
        if not self.targets:
            problem = next(iter(self.credentials.unusable.values()), None)
            raise ConfigError(f"No usable credential. {problem}." if problem else NO_CREDENTIALS)

    async def resolve(self, workspace: str | None, region: str | None) -> Target:
        credentials = self.credentials
        # A broken entry must not let the call fall through to another workspace.
        for (in_region, name), problem in credentials.unusable.items():
            meant = region in (None, in_region) and fold(workspace or name) == fold(name)
            if meant and not (workspace and matching(credentials.targets, workspace, region)):
                raise ConfigError(
                    f"A configured workspace is not usable. {problem}.",
                    next_action="Correct it, or name another workspace.",
                )
        if not credentials.targets:
            raise ConfigError(NO_CREDENTIALS)
        return choose(credentials.targets, workspace, region)

    async def require_mfa(self, target: Target, action: str) -> None:
        """Alpacon alone judges local credentials."""

    def challenge(self, error: AuthError) -> None:
        """There is no sign-in to repeat."""

    def describe(self) -> dict[str, Any]:
        try:
            credentials = self.credentials
        except ConfigError:
            credentials = Credentials()
        return {
            "mode": "token_file",
            "authenticated": bool(credentials.targets),
            "total_tokens": len(credentials.targets),
            "regions_configured": len({target.region for target in credentials.targets}),
            "unusable_entries": len(credentials.unusable),
        }


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
