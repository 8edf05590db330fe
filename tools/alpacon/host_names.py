"""Names folded as `web-[001-040,042]`, and unfolded again. The two are inverses."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

MOST_UNFOLDED = 100_000

_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)", re.DOTALL)
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"\s*([0-9]{1,18})\s*(?:[-:]\s*([0-9]{1,18})\s*)?")
_TERM = re.compile(r"(?:[^,\[\n]|\[[^\]\[]*\]|\[)+")
_HAS_A_MEANING = re.compile(r"[,\[\]*?]|^[!&\s]|\s$|^(all$|(tag|group|os|is|run):)", re.IGNORECASE)


def natural_order(name: str) -> list[tuple[str, int]]:
    """A key under which web-2 comes before web-10."""
    pieces = re.findall(r"([^0-9]*)([0-9]{0,18})", name.casefold())
    return [(text, int(digits) if digits else -1) for text, digits in pieces]


def is_plain(name: str) -> bool:
    """Whether a selector would read this name as just that name."""
    return bool(name) and name.isprintable() and not _HAS_A_MEANING.search(name)


def fold(names: Iterable[str]) -> str:
    families: dict[tuple[str, str], list[str]] = defaultdict(list)
    terms = []
    for name in set(names):
        if numbered := _NUMBERED.fullmatch(name):
            families[numbered[1], numbered[3]].append(numbered[2])
        else:
            terms.append((natural_order(name), name))
    for (before, after), numbers in families.items():
        numbers.sort(key=lambda digits: (len(digits), digits))
        middle = numbers[0] if len(numbers) == 1 else f"[{','.join(_spans(numbers))}]"
        terms.append((natural_order(before + numbers[0] + after), before + middle + after))
    return ",".join(term for _, term in sorted(terms))


def _spans(numbers: list[str]) -> Iterator[str]:
    first = last = numbers[0]
    for digits in [*numbers[1:], ""]:
        if digits != str(int(last) + 1).zfill(len(first)):
            yield first if first == last else f"{first}-{last}"
            first = digits
        last = digits


def terms_of(selector: str) -> list[str]:
    """Split at commas and line ends, but not inside brackets."""
    return [term for found in _TERM.findall(selector) if (term := found.strip())]


def unfold(term: str) -> list[str]:
    """Every name that a term's ranges stand for. Raises ValueError, worded to follow the term."""
    pieces = _BRACKETS.split(term)
    if any("[" in text or "]" in text for text in pieces[::2]):
        raise ValueError("has a bracket that is not closed")
    names = [pieces[0]]
    for spans, text in zip(pieces[1::2], pieces[2::2], strict=True):
        numbers = _numbers(spans, MOST_UNFOLDED // len(names))
        names = [f"{name}{digits}{text}" for name in names for digits in numbers]
    return names


def _numbers(spans: str, most: int) -> list[str]:
    numbers: list[str] = []
    for span in spans.split(","):
        if not (ends := _SPAN.fullmatch(span)):
            raise ValueError("has a range that is not like [01-40,42]")
        first, last = int(ends[1]), int(ends[2] or ends[1])
        if last < first:
            raise ValueError("has a range that runs backwards")
        if len(numbers) + last - first >= most:
            raise ValueError(f"is over the limit of {MOST_UNFOLDED:,} names")
        numbers += [str(number).zfill(len(ends[1])) for number in range(first, last + 1)]
    return numbers
