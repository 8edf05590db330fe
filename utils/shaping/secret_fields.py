"""Fields of Alpacon's records that hold a secret, and what may be shown of each."""

import re
from typing import Any

from utils.shaping.secrets.spans import MASK

SECRET_KEYS = frozenset(
    {
        *("upload_url", "download_url", "websocket_url", "token_key", "registration_token"),
        *("key", "instruction", "password", "secret", "client_secret", "private_key"),
        *("access_token", "refresh_token", "env", "package_proxy"),
    }
)
_SHORTEST_KEY = 16  # a shorter `key` is a name, as in a tag's {key, value}
_URL = re.compile(r"(?P<scheme>\w+://)?(?P<user>.*@)?(?P<host>[^/?#@]*)(?P<rest>.*)", re.DOTALL)


def without_secret(key: str, value: Any) -> Any:
    if key == "env" and isinstance(value, dict):
        return dict.fromkeys(value, MASK)
    if not value or not isinstance(value, str | dict | list):
        return value
    if isinstance(value, str):
        if key == "key" and len(value) < _SHORTEST_KEY:
            return value
        if key == "url":
            return _service_of(value)
        if key == "package_proxy":
            return _without_user(value)
    return MASK


def _service_of(webhook_url: str) -> str:
    """A webhook's path is its secret. Its host says which service it is."""
    url = _URL.fullmatch(webhook_url)
    if not url or not url["scheme"] or "/" in (url["user"] or ""):
        return MASK
    return _without_user(webhook_url[: url.end("host")]) + f"/{MASK}"


def _without_user(address: str) -> str:
    url = _URL.fullmatch(address)
    if not url or not url["user"]:
        return address
    return f"{url['scheme'] or ''}{MASK}@{url['host']}{url['rest']}"
