"""Which cues a text holds. Most hold none, and that must be quick to learn at any length."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import groupby
from typing import Any

_SHORT, _LONG = 200, 2**15


class Cues:
    def __init__(self, words: Iterable[str]) -> None:
        self._words = sorted({word.lower() for word in words})

    def found_in(self, lowered: str) -> Collection[str]:
        if len(lowered) < _SHORT and not self._any_word.search(lowered):
            return ()
        if len(lowered) < _LONG:
            return set(filter(lowered.__contains__, self._words))
        return {self._words[at] for at in self._every_word.Match(lowered.encode()) or ()}

    @cached_property
    def _any_word(self) -> re.Pattern[str]:
        branches = (
            f"{re.escape(first)}(?:{'|'.join(re.escape(word[1:]) for word in words)})"
            for first, words in groupby(self._words, lambda word: word[0])
        )
        return re.compile("|".join(branches))

    @cached_property
    def _every_word(self) -> Any:
        """RE2 looks for them all in one pass, which repays its import only on a long text."""
        import re2

        words = re2.Set.SearchSet()
        for word in self._words:
            words.Add(re2.escape(word))
        words.Compile()
        return words
