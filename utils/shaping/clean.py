"""Removing what must not reach a model: secrets, terminal escapes, invisible characters."""

import asyncio
import re
from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import Any
from weakref import WeakKeyDictionary

from utils.shaping.pieces import joined
from utils.shaping.secret_fields import SECRET_KEYS, without_secret
from utils.shaping.secrets.masker import Masker
from utils.shaping.secrets.spans import MASK, compiled, masked
from utils.shaping.visible import visible, visible_pieces

__all__ = ["MASK", "Cleaner", "Exposure", "visible"]

PIECE_CHARS = 2**16
_REST_S = 0.001
# Most strings of a result are ids, times, addresses or short names, and no form fits in those.
_is_inert = re.compile(r"[0-9a-f:.TZ+-]*+\Z|[\w.-]{0,13}+\Z", re.ASCII).match
_SHELL_WORD = r"[\w+/=.,:@%^~!*#-]++(?>(?:\$[\w./=,+]++)*)|(?>(?:\$[\w./=,+]++){3,})"
_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class Exposure(Enum):
    """How much of a host's text a call may show."""

    MASKED = auto()
    SECRETS_SHOWN = auto()
    """A person has confirmed it. The gateway's own credentials stay masked."""
    VERBATIM = auto()
    """For a program that saves the text: nothing in it is changed."""


class Cleaner:
    """Cleans text and JSON for one call. A text keeps its number of lines; JSON loses its nulls.

    `tokens` are the gateway's own, and are masked wherever they stand. So are `env_values`, unless
    secrets are shown. `hide` adds to the keys whose values are masked; `reveal` names keys that
    pass, for a tool whose job is to hand a secret over.
    """

    def __init__(
        self,
        tokens: Collection[str] = (),
        hide: Collection[str] = (),
        reveal: Collection[str] = (),
        exposure: Exposure = Exposure.MASKED,
        env_values: Collection[str] = (),
    ) -> None:
        self._tokens = tokens
        self._verbatim = exposure is Exposure.VERBATIM
        if exposure is Exposure.MASKED:
            self._masker = Masker([*tokens, *env_values], known_forms=True)
        else:
            self._masker = Masker(tokens, known_forms=False)
        self._hidden = SECRET_KEYS.union(hide) if hide else SECRET_KEYS
        self._revealed = reveal

    def text(self, text: str) -> str:
        if _is_inert(text):
            for value in self._masker.values:
                if value in text:
                    break
            else:
                return text
        if self._verbatim:
            return text
        if len(text) > 2 * PIECE_CHARS:
            return "".join(self._pieces(text))
        return self._masker.mask(visible(text))

    async def large_text(self, text: str) -> str:
        """As `text`, for any size, while other calls go on.

        A thread would not do: patterns hold the GIL, and the event loop would wait 5 ms for it
        after every system call. So large texts take turns, and the loop rests after each piece.
        """
        if self._verbatim or len(text) <= 2 * PIECE_CHARS:
            return self.text(text)
        turn = _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock())
        pieces = self._pieces(text)
        cleaned: list[str] = []
        while True:
            async with turn:
                if (piece := next(pieces, None)) is None:
                    break
                cleaned.append(piece)
                await asyncio.sleep(_REST_S)
        return await asyncio.to_thread(joined, cleaned)

    def question(self, text: str) -> str:
        """For a person who is to approve a command: no mask covers more than one shell word.

        Otherwise a command could hide behind a mask, by posing as a password or an env value.
        """
        text = visible(text)
        spans = Masker(self._tokens, known_forms=True).find(text)
        words = (compiled(_SHELL_WORD).match(text, *span) for span in spans)
        return masked(text, [word.span() for word in words if word])

    def json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {
                key if key.isidentifier() and key.isascii() else self.text(key): (
                    self._secret_field(key, item)
                    if key in self._hidden
                    else self.text(item)
                    if type(item) is str
                    else self.json(item)
                )
                for key, item in value.items()
                if item is not None
            }
        if isinstance(value, list):
            return [self.json(item) for item in value]
        return value

    def _pieces(self, text: str) -> Iterator[str]:
        return self._masker.mask_pieces(visible_pieces(text, PIECE_CHARS))

    def _secret_field(self, key: str, value: Any) -> Any:
        if key not in self._revealed or not isinstance(value, str):
            return self.json(without_secret(key, value))
        value = visible(value)
        for token in self._masker.values:
            value = value.replace(token, MASK)
        return value
