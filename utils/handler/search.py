"""Finding tools by an operator's words, with SQLite's Porter stemmer and BM25 ranking."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from utils.handler import vocabulary
from utils.handler.declaration import DESTRUCTIVE, READ, ToolSpec
from utils.handler.topics import TOPICS

_COLUMN_WEIGHTS = "10, 5, 0.7, 0.2"  # name, keywords, description, parameters
_WRONG_EFFECT = 0.5
_UNASKED_NAME_WORD = 0.9
_LONGEST_PHRASE = 3
_TOOL_NAME = re.compile(r"[a-z]+(?:_[a-z]+)+")
_POLITENESS = re.compile(r"^(?:(?:can|could|would) you |(?:i|we) (?:need|want) to )?(?:please )?")
_HOST_NAME = re.compile(r"\b[a-z]+-\d+\b")
_FILLER = frozenset(vocabulary.FILLER.split())
_NAME_FILLER = frozenset(vocabulary.NAME_FILLER.split())


def search(tools: Sequence[ToolSpec], query: str) -> list[ToolSpec]:
    """The tools that match, best first. A question never has a destructive tool first."""
    query = query.strip().lower()
    words = re.findall(r"[a-z0-9]+", _HOST_NAME.sub("server", _POLITENESS.sub("", query)))
    if not words:
        return []
    is_order = words[0] in vocabulary.ORDER_OPENERS.split() and words[:2] != ["give", "me"]
    is_question = query.endswith("?") or words[0] in vocabulary.QUESTION_OPENERS.split()
    scores = _index(tuple(tools)).scores(words)
    for spec in scores:
        # An order wants a tool that changes something, and any other question one that reads.
        if (is_order or is_question) and is_order == (spec.effect is READ):
            scores[spec] *= _WRONG_EFFECT
    ranked = sorted(scores, key=lambda spec: (spec.name != query, -scores[spec]))
    if not is_question:
        return ranked
    first = next((spec for spec in ranked if spec.effect is not DESTRUCTIVE), None)
    return [first, *(spec for spec in ranked if spec is not first)] if first else []


class _Index:
    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools = tools
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._fill("tools", "name, keywords, description, parameters", list(map(_row, tools)))
        self._fill("name_words", "word", [(word,) for spec in tools for word in _name_words(spec)])
        # The zeros make a phrase match only as a whole.
        synonyms = [
            (f"0 {phrase} 0", meaning)
            for meaning, phrases in vocabulary.SYNONYMS.items()
            for phrase in phrases.split(", ")
        ]
        self._fill("synonyms", "phrase, meaning UNINDEXED", synonyms)

    def scores(self, words: list[str]) -> dict[ToolSpec, float]:
        """Each word counts once, by the best of its readings."""
        scores: dict[ToolSpec, float] = defaultdict(float)
        asked = set()
        for readings in dict.fromkeys(self._readings(words)):
            best: dict[int, float] = defaultdict(float)
            for reading in readings:
                for row, rank in self._match(f"rowid, -bm25(tools, {_COLUMN_WEIGHTS})", reading):
                    best[row] = max(best[row], rank)
                for word in reading.split():
                    asked |= {found for (found,) in self._match("word", word, "name_words")}
            for row, rank in best.items():
                scores[self._tools[row - 1]] += rank
        return {
            spec: score * _UNASKED_NAME_WORD ** len(_name_words(spec) - asked)
            for spec, score in scores.items()
        }

    def _readings(self, words: list[str]) -> Iterator[tuple[str, ...]]:
        """For each word: itself, and what the phrases that end with it stand for."""
        for end, word in enumerate(words, 1):
            readings = [] if word in _FILLER else [word]
            for start in range(max(end - _LONGEST_PHRASE, 0), end):
                phrase = f"0 {' '.join(words[start:end])} 0"
                readings += [meaning for (meaning,) in self._match("meaning", phrase, "synonyms")]
            yield tuple(readings)

    def _fill(self, table: str, columns: str, rows: Sequence[tuple[str, ...]]) -> None:
        self._database.execute(
            f"CREATE VIRTUAL TABLE {table} USING fts5({columns}, tokenize=porter)"
        )
        slots = ", ".join("?" for _ in columns.split(","))
        self._database.executemany(f"INSERT INTO {table} VALUES ({slots})", rows)

    def _match(self, columns: str, phrase: str, table: str = "tools") -> sqlite3.Cursor:
        select = f"SELECT {columns} FROM {table} WHERE {table} MATCH ?"
        return self._database.execute(select, [f'"{phrase}"'])


_index = lru_cache(maxsize=8)(_Index)


def _name_words(spec: ToolSpec) -> set[str]:
    return set(spec.name.split("_")) - _NAME_FILLER


def _row(spec: ToolSpec) -> tuple[str, ...]:
    topics = (words for topic, words in TOPICS.items() if topic in spec.name)
    # A description's pointers to other tools say nothing about this one.
    description = _TOOL_NAME.sub("", spec.description)
    return spec.name, " ".join([spec.keywords, *topics]), description, " ".join(spec.own_parameters)
