"""A workspace as the client reaches it, and how a call's arguments choose one."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from utils.errors import InvalidArgument

REGIONS = ("ap1", "us1")
WORKSPACE_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?")


@dataclass(frozen=True)
class Target:
    workspace: str
    region: str
    url: str
    token: str = field(repr=False)
    source: str
    expires_at: float | None = None

    @property
    def authorization(self) -> str:
        segments = self.token.split(".")
        is_jwt = len(segments) == 3 and all(segments)
        return f"Bearer {self.token}" if is_jwt else f"token={self.token}"

    @property
    def is_service_token(self) -> bool:
        return self.token.startswith("alpst-")

    @property
    def is_api_token(self) -> bool:
        return self.token.startswith(("alpat-", "alpst-"))


def default_url(workspace: str, region: str) -> str:
    return f"https://{workspace}.{region}.alpacon.io"


def fold(workspace: str) -> str:
    """The form in which two spellings of a name are compared. It never becomes a host."""
    return workspace.lower().replace("_", "-")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_private_channel(url: str) -> bool:
    """Whether a secret may travel to this URL."""
    try:
        address = urlsplit(url)
    except ValueError:
        return False
    if address.scheme == "http":
        return is_loopback(address.hostname)
    return address.scheme == "https" and bool(address.hostname)


def base_url(text: str) -> str:
    """Normalise a configured URL. The ValueError never quotes it: it may hold a password."""
    url = text.strip().rstrip("/")
    url = url if "://" in url else f"https://{url}"
    if not re.fullmatch(r"\w+://(\[[\da-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[\w./~-]*)?", url, re.ASCII):
        raise ValueError("the URL must be a host, with no user name, query or spaces")
    if not is_private_channel(url):
        raise ValueError("the URL must use https (plain http is for loopback only)")
    return url


def matching(targets: Sequence[Target], workspace: str | None, region: str | None) -> list[Target]:
    found = [target for target in targets if region in (None, target.region)]
    if workspace is None:
        return found
    exact = [target for target in found if target.workspace.lower() == workspace.lower()]
    return exact or [target for target in found if fold(target.workspace) == fold(workspace)]


def choose(targets: Sequence[Target], workspace: str | None, region: str | None) -> Target:
    found = matching(targets, workspace, region)
    if len(found) == 1:
        return found[0]
    listed = found or targets
    choices = ", ".join(f"{target.workspace} ({target.region})" for target in listed[:30]) or "none"
    if len({target.workspace for target in found}) == 1:
        raise InvalidArgument("region", f"is needed to choose between {choices}")
    if found:
        raise InvalidArgument("workspace", f"is needed to choose between {choices}")
    asked = " in ".join(filter(None, (workspace and repr(workspace), region)))
    raise InvalidArgument("workspace", f"{asked} is not available. Available: {choices}".strip())
