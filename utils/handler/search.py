"""Finding tools by an operator's words."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from utils.handler.declaration import ToolSpec

_FILLER = """
a an and any are as at be by can do does for from how i in is it its of on or our please that the
their them this to us was we what which with you your
"""
# Each line's words are searched as its first.
_SYNONYMS = """
server host machine node box vm instance
user person people member colleague employee someone somebody teammate staff account
group team
delete remove drop erase destroy rid
create add make new generate
update change edit modify set adjust
list show see view display get which
execute run exec launch
certificate cert ssl tls https x509
authority ca
token key credential apikey
alert alarm
memory ram
disk drive
acl allowlist
approval approve approved
webhook hook
mfa 2fa multifactor
"""


def _stem(word: str) -> str:
    for ending, replacement in (("ies", "y"), ("ing", ""), ("ed", ""), ("s", "")):
        if word.endswith(ending) and len(word) - len(ending) >= 3 and not word.endswith("ss"):
            word = word.removesuffix(ending) + replacement
            break
    return re.sub(r"(?<=...)e$|(?<=([nptg]))\1$", "", word)


_IGNORED = frozenset(_FILLER.split())
_CANONICAL = {
    _stem(word): _stem(words[0])
    for words in map(str.split, _SYNONYMS.strip().splitlines())
    for word in words
}


def _terms(text: str) -> set[str]:
    words = re.findall(r"[a-z0-9]+", text.lower())
    stems = (_stem(word) for word in words if word not in _IGNORED)
    return {_CANONICAL.get(stem, stem) for stem in stems}


@cache
def _weights(spec: ToolSpec) -> dict[str, float]:
    fields = (
        (" ".join(spec.own_parameters), 0.5),
        # A description's pointers to other tools say nothing about this one.
        (f"{spec.toolset} {re.sub(r'[a-z]+(_[a-z]+)+', '', spec.description)}", 1.2),
        (spec.keywords, 2.2),
        (spec.name, 3),
    )
    return {term: weight for text, weight in fields for term in _terms(text)}


def search(tools: Sequence[ToolSpec], query: str) -> list[ToolSpec]:
    """The tools that match, best first. Rare words count most, and most of all in a name."""
    wanted = _terms(query)
    spread = Counter(term for spec in tools for term in wanted & _weights(spec).keys())

    def score(spec: ToolSpec) -> float:
        if spec.name == query.strip().lower():
            return math.inf
        weights = _weights(spec)
        found = sum(weights.get(t, 0) * math.log(1 + len(tools) / n) for t, n in spread.items())
        return found / (1 + 0.08 * len(_terms(spec.name) - wanted))

    return sorted((spec for spec in tools if score(spec)), key=score, reverse=True)
