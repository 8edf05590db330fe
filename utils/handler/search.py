"""Finding tools by an operator's words: SQLite's BM25 over the phrasings of each tool."""

import re
import sqlite3
import tomllib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from utils.handler.declaration import DESTRUCTIVE, READ, ToolSpec
from utils.handler.vocabulary import HOST_NAME, QUESTION
from utils.handler.wording import intent, is_question, pairs, plurals, terms

_OTHER_SUBJECT = 0.8
_OTHER_EFFECT = 0.7
_SAME_INTENT_BONUS = 0.6
_BREADTH = 0.14
_TOOL_NAME = re.compile(r"[a-z]+(?:_[a-z]+)+")
_PROPER_NAME = re.compile(
    r"(?<=[a-z] )[A-Z][a-z]+\b|\b[A-Za-z]+(?=['\u2019]s\b)"
    # In lower case, only its place shows a name.
    r"|\b[a-z]+(?= (?:out of|from|into|to|in) .*\b(?:group|team)\b)|(?<=what can )[a-z]+"
)


class Entry(NamedTuple):
    subject: str
    phrasings: list[str]


@cache
def entries() -> dict[str, Entry]:
    """By tool name: how operators ask for it."""
    text = files("utils.handler").joinpath("phrasings.toml").read_text(encoding="utf-8")
    return {
        name: Entry(table["subject"], [" ".join(one.split()) for one in phrasings.split(";")])
        for table in tomllib.loads(text).values()
        for name, phrasings in table.items()
        if name != "subject"
    }


def search(tools: Sequence[ToolSpec], query: str) -> list[ToolSpec]:
    """The tools that match, best first. A question never has a destructive tool first."""
    query = query.strip()
    scores = _index(tuple(tools)).scores(query)
    ranked = sorted(scores, key=lambda spec: (spec.name != query.lower(), -scores[spec]))
    if not is_question(query):
        return ranked
    first = next((spec for spec in ranked if spec.effect is not DESTRUCTIVE), None)
    return [first, *(spec for spec in ranked if spec is not first)] if first else []


class _Field:
    """One kind of text about tools. A tool with several texts scores by its best."""

    def __init__(
        self,
        weight: float,
        texts: Iterable[tuple[ToolSpec, str]],
        read: Callable[[str], Sequence[str]] = terms,
    ) -> None:
        self._weight, self._read = weight, read
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute("CREATE VIRTUAL TABLE texts USING fts5(tool UNINDEXED, terms)")
        rows = ((spec.name, " ".join(read(text))) for spec, text in texts)
        self._database.executemany("INSERT INTO texts VALUES (?, ?)", rows)

    def scores(self, query: str) -> dict[str, float]:
        any_term = " OR ".join(f'"{term}"' for term in dict.fromkeys(self._read(query))) or '""'
        worst_first = "SELECT tool, -rank FROM texts(?) ORDER BY rank DESC"
        found = self._database.execute(worst_first, [any_term])
        return {name: score * self._weight for name, score in found}


class _Index:
    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools = {spec.name: spec for spec in tools}
        subjects = {spec: entries()[spec.name].subject for spec in tools}
        phrasings = {spec: entries()[spec.name].phrasings for spec in tools}
        texts = {spec: "; ".join([spec.name, subjects[spec], *phrasings[spec]]) for spec in tools}
        families: dict[str, str] = defaultdict(str)
        for spec in tools:
            families[subjects[spec]] += f"{texts[spec]}; "
        self._fields = [
            _Field(1.0, texts.items()),
            # What is said of one webhook tool is a sign of the others too.
            _Field(1.0, ((spec, families[subjects[spec]]) for spec in tools)),
            _Field(0.2, ((spec, spec.name) for spec in tools)),
            # A description's pointers to other tools say nothing about this one.
            _Field(0.35, ((spec, _TOOL_NAME.sub("", spec.description)) for spec in tools)),
            _Field(0.3, ((spec, one) for spec in tools for one in phrasings[spec])),
            _Field(0.3, texts.items(), pairs),
            _Field(0.3, texts.items(), plurals),
        ]
        self._terms = {spec: set(terms(text)) for spec, text in texts.items()}
        for spec in tools:
            if spec.own_parameters.keys() & {"host", "hosts"}:
                self._terms[spec].add(HOST_NAME)
        self._known_terms = set[str]().union(*self._terms.values())
        # Nearly any request may mention a server, whatever it is about.
        self._subject_terms = set(terms("; ".join(families))) - {"server"} | {HOST_NAME}
        self._intents = {spec: Counter(map(intent, phrasings[spec])) for spec in tools}

    def scores(self, query: str) -> dict[ToolSpec, float]:
        query = _PROPER_NAME.sub(self._as_user_if_unknown, query)
        scores: dict[ToolSpec, float] = defaultdict(float)
        for field in self._fields:
            for name, score in field.scores(query).items():
                scores[self._tools[name]] += score
        subjects, wanted = self._subject_terms.intersection(terms(query)), intent(query)
        for spec in scores:
            scores[spec] *= _OTHER_SUBJECT ** len(subjects - self._terms[spec])
            # BM25 marks a long text down, but a tool with many phrasings is one often wanted.
            scores[spec] *= len(entries()[spec.name].phrasings) ** _BREADTH
            if wanted:
                scores[spec] *= self._fit(spec, wanted)
        return scores

    def _as_user_if_unknown(self, name: re.Match[str]) -> str:
        return name[0] if self._known_terms.issuperset(terms(name[0])) else "user"

    def _fit(self, spec: ToolSpec, wanted: str) -> float:
        """A question wants a tool that reads; an order, one that is asked for in the same way."""
        share = self._intents[spec][wanted] / self._intents[spec].total()
        fit: float = 1 + _SAME_INTENT_BONUS * share**0.5
        return fit if (wanted == QUESTION) == (spec.effect is READ) else fit * _OTHER_EFFECT


_index = lru_cache(maxsize=8)(_Index)
