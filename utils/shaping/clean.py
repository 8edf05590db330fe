"""Removing what must not reach a model: secrets, terminal escapes, invisible characters."""

import re
from collections.abc import Collection
from enum import Enum, auto
from typing import Any

MASK = "[masked by gateway]"

SECRET_KEYS = frozenset(
    {
        *("upload_url", "download_url", "websocket_url", "token_key", "registration_token"),
        *("key", "instruction", "password", "secret", "client_secret", "private_key"),
        *("access_token", "refresh_token", "env", "package_proxy"),
    }
)
_SHORTEST_SECRET = 8  # masking anything shorter would mangle ordinary words

_ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])"
)
# Joiners (U+200C, U+200D) and U+FE0F stay: several scripts and many emoji need them.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e"
    "\u2060-\u206f\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e01ef]+"
)
_PLAIN_ASCII = bytes([*range(32, 127), *b"\t\n\r"])
_LONE_RETURN = re.compile(r"\r(?!\n)")
_ALPACON_TOKEN = re.compile(r"alp[as]t-[A-Za-z0-9_-]{8,}")
_SIGNATURE = re.compile(
    r"([?&;](?:x-(?:amz|goog)-(?:signature|credential|security-token)|signature|sig)=)"
    r"[^&\s\"'\[]+",
    re.IGNORECASE,
)
_URL = re.compile(r"(\w+://)?(.*@)?([^/?#@]*)(.*)", re.DOTALL)


def visible(text: str) -> str:
    if text.isascii():
        if text.isprintable():
            return text
        suspect = bool(text.encode().translate(None, _PLAIN_ASCII))
    else:
        suspect = True
    if suspect:
        text = _INVISIBLE.sub("", _ESCAPES.sub("", text))
    # A lone carriage return lets later text hide earlier text on a terminal.
    return _LONE_RETURN.sub("\n", text) if "\r" in text else text


class Exposure(Enum):
    """How much of a host's text a call may show."""

    MASKED = auto()
    SECRETS_SHOWN = auto()
    """A person has confirmed it. The gateway's own credentials stay masked."""
    VERBATIM = auto()
    """For a program that saves the text: nothing in it is changed."""


class Cleaner:
    """Cleans JSON for one call, and drops its nulls.

    `tokens` are masked wherever they stand. `hide` adds to the keys whose values are masked;
    `reveal` names keys that pass untouched, for a tool whose job is to hand a secret over.
    """

    def __init__(
        self,
        tokens: Collection[str] = (),
        hide: Collection[str] = (),
        reveal: Collection[str] = (),
        exposure: Exposure = Exposure.MASKED,
    ) -> None:
        self._exposure = exposure
        self._tokens = [token for token in tokens if len(token) >= _SHORTEST_SECRET]
        self._hidden = SECRET_KEYS.union(hide) if hide else SECRET_KEYS
        self._revealed = reveal

    def text(self, text: str) -> str:
        if self._exposure is Exposure.VERBATIM:
            return text
        text = self._without_tokens(visible(text))
        if "alp" in text:
            text = _ALPACON_TOKEN.sub(MASK, text)
        if "=" in text and "?" in text:
            text = _SIGNATURE.sub(rf"\1{MASK}", text)
        return text

    def json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {
                key if key.isidentifier() and key.isascii() else self.text(key): (
                    self._secret(key, item) if key in self._hidden else self.json(item)
                )
                for key, item in value.items()
                if item is not None
            }
        if isinstance(value, list):
            return [self.json(item) for item in value]
        return value

    def _without_tokens(self, text: str) -> str:
        for token in self._tokens:
            text = text.replace(token, MASK)
        return text

    def _secret(self, key: str, value: Any) -> Any:
        if key == "env" and isinstance(value, dict):
            return {self.text(name): MASK for name in value}
        if not isinstance(value, str):
            return MASK if value and isinstance(value, dict | list) else value
        if key in self._revealed:
            return self._without_tokens(visible(value))
        if not value or (key == "key" and len(value) < 16):  # as in a tag's {key, value}
            return self.text(value)
        url = _URL.fullmatch(value) if key in ("url", "package_proxy") else None
        if not url or (key == "url" and (not url[1] or "/" in (url[2] or ""))):
            return MASK
        # The host says which service it is, and is no secret.
        user, rest = (f"{MASK}@" if url[2] else ""), (f"/{MASK}" if key == "url" else url[4])
        return self.text(f"{url[1] or ''}{user}{url[3]}{rest}")
