"""Reading a request: the terms that it holds, and what kind of thing it asks for."""

import re
from functools import lru_cache
from itertools import pairwise

import snowballstemmer  # type: ignore[import-untyped]

from utils.handler import vocabulary
from utils.handler.vocabulary import QUESTION

_LONGEST_PHRASE = 4
_CLAUSE_END = re.compile(r"[,;:.?!] | - ")
_PREAMBLE = re.compile(rf"^(?:(?:{'|'.join(vocabulary.PREAMBLES)})\b,? *)+")


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    # A stemmer keeps state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def _words(text: str) -> list[str]:
    for shape, meaning in vocabulary.SHAPES.items():
        text = re.sub(shape, meaning, text)
    return re.findall(r"[a-z0-9]+", text)


def _meanings(table: dict[str, str]) -> dict[str, str]:
    return {
        " ".join(phrase.split()): meaning
        for meaning, phrases in table.items()
        for phrase in phrases.split(",")
    }


_FILLER = frozenset(vocabulary.FILLER.split())
_INTENTS = _meanings(vocabulary.INTENTS)
_SYNONYMS = {
    " ".join(map(_stem, phrase.split())): [*map(_stem, meaning.split())]
    for phrase, meaning in _meanings(vocabulary.SYNONYMS).items()
}


def terms(text: str) -> list[str]:
    """The stems of the words that matter, with one spelling for all that mean the same."""
    return [term for clause in _clauses(text) for term in _clause_terms(clause)]


def pairs(text: str) -> list[str]:
    """Each two terms that follow one another, as one."""
    return [a + b for clause in _clauses(text) for a, b in pairwise(_clause_terms(clause))]


def plurals(text: str) -> list[str]:
    """The terms that are said in the plural, which stemming hides: a list is not one record."""
    return terms("; ".join(re.findall(r"[a-z]+[^su\W_]s(?![a-z])", text.lower())))


def intent(text: str) -> str | None:
    """One of vocabulary.INTENTS. The last clause that shows one counts: a reason comes first."""
    if found := next(filter(None, map(_opening_intent, reversed(_clauses(text)))), None):
        return found
    if text.endswith("?"):
        return QUESTION
    hinted = (kind for hint, kind in vocabulary.HINTS.items() if re.search(hint, text.lower()))
    return next(hinted, None)


def is_question(text: str) -> bool:
    """Whether any part of it asks, even beside an order."""
    return "?" in text or QUESTION in map(_opening_intent, _clauses(text))


def _clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def _opening_intent(clause: str) -> str | None:
    words = re.findall(r"[a-z]+(?:_\w+)?", _PREAMBLE.sub("", clause.strip()))
    openings = (" ".join(words[:length]) for length in range(_LONGEST_PHRASE, 0, -1))
    return next(filter(None, map(_INTENTS.get, openings)), None)


@lru_cache(maxsize=4096)
def _clause_terms(clause: str) -> tuple[str, ...]:
    words = _words(clause)
    stems = [*map(_stem, words)]
    found: list[str] = []
    start = 0
    while start < len(words):
        for length in range(_LONGEST_PHRASE, 0, -1):
            if meaning := _SYNONYMS.get(" ".join(stems[start : start + length])):
                found += meaning
                break
        else:
            found += [] if words[start] in _FILLER else [stems[start]]
        start += length
    return tuple(found)
