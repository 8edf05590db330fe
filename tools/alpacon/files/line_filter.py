"""An RE2 pattern as one for the host's `grep -E`, in the C locale.

The two dialects differ, so the host only narrows the lines down: its pattern matches every line
that the caller's does, and perhaps more. RE2 then has the last word, as it has after a transfer.
"""

import re
from functools import lru_cache

from tools.alpacon.files.scripts import LineFilter
from utils.shaping.excerpt import compile_pattern

_TOKEN = re.compile(
    r"""(?P<flags>\(\?[a-zA-Z-]*\))
    |(?P<open>\((?:\?P?<\w+>|\?[a-zA-Z-]*:)?)
    |(?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})\??)
    |(?P<other>[|)^$]|\\[AzbB])
    |(?P<atom>\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]
        |\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\[0-7]{1,3}|\\.|.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_PRINTABLE = [chr(code) for code in range(32, 127)]
_UNPRINTABLE = "[^ -~]"
# A BOM may stand before a line, and a CR after it.
_START, _END = f"^{_UNPRINTABLE}*", f"{_UNPRINTABLE}*$"
_STRUCTURE = {"^": _START, r"\A": _START, "$": _END, r"\z": _END, r"\b": "", r"\B": ""}
_ONLY_PRINTABLE = re.compile(r"(?:(?![\\.^])[ -~]|\\[dw -/:-@\[-`{-~]|(?<!\[)\^|(?<=.)\.)+")
_MOST_REPEATS = 32


@lru_cache(maxsize=64)
def line_filter(pattern: str, context: int) -> LineFilter:
    compile_pattern(pattern)
    tokens = list(_TOKEN.finditer(_QUOTED.sub(_unquoted, pattern)))
    ignore_case = any(re.fullmatch(r"\(\?[a-zA-Z-]*i[a-zA-Z-]*[:)]", token[0]) for token in tokens)
    tokens = [token for token in tokens if token.lastgroup != "flags"]
    pieces = []
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        repeat = following[0] if following and following.lastgroup == "repeat" else ""
        if token.lastgroup == "open":
            pieces.append("(")
        elif token.lastgroup == "atom":
            pieces.append(_atom(token[0], *_counts(repeat), ignore_case))
        elif token[0] in "|)":
            pieces.append(token[0] + _repeated(*_counts(repeat)))
        elif token.lastgroup == "other" and not repeat:
            anchor = _STRUCTURE[token[0]]
            if anchor != _START or not pieces or pieces[-1] in ("(", "|"):
                pieces.append(anchor)
    return LineFilter("".join(pieces) or "^", ignore_case, context)


def _unquoted(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", found[1])


def _counts(repeat: str) -> tuple[int, int | None]:
    if not repeat.startswith("{"):
        return {"": (1, 1), "?": (0, 1), "*": (0, None), "+": (1, None)}[repeat[:1]]
    least, comma, most = repeat.strip("{}?").partition(",")
    return int(least), (int(most) if most else None) if comma else int(least)


def _repeated(least: int, most: int | None) -> str:
    if most is not None and most > _MOST_REPEATS:
        most = None
    least = min(least, _MOST_REPEATS)
    short = {(1, 1): "", (0, 1): "?", (0, None): "*", (1, None): "+"}
    if (least, most) in short:
        return short[least, most]
    return f"{{{least}}}" if least == most else f"{{{least},{most or ''}}}"


def _atom(atom: str, least: int, most: int | None, ignore_case: bool) -> str:
    """One character of RE2's is up to four bytes of grep's. RE2 says which ASCII ones it takes."""
    has_no_case = not ignore_case or atom.lower() == atom.upper()
    if len(atom) == 1 and not atom.isascii() and atom.isprintable() and has_no_case:
        return atom if most == least == 1 else f"({atom}){_repeated(least, most)}"
    members = _members(atom)
    if _ONLY_PRINTABLE.fullmatch(atom) and "[:" not in atom and members:
        return _any_of(members) + _repeated(least, most)
    others = [c for c in _PRINTABLE if c not in members and not (ignore_case and c.isalpha())]
    one_byte = f"[^{_bracketed(others)}]" if others else "."
    if most is None or most > 4:
        return one_byte + _repeated(least, None)
    return f"({one_byte}|{_UNPRINTABLE}{{2,4}}){_repeated(least, most)}"


@lru_cache(maxsize=1024)
def _members(atom: str) -> list[str]:
    compiled = compile_pattern(atom)
    return [character for character in _PRINTABLE if compiled.fullmatch(character.encode())]


def _any_of(members: list[str]) -> str:
    if len(members) > 1:
        return f"[{_bracketed(members)}]"
    return f"\\{members[0]}" if members[0] in r".[\()*+?{|^$" else members[0]


def _bracketed(members: list[str]) -> str:
    """In brackets, `]` must come first, `-` last and `^` anywhere but first."""
    if members == _PRINTABLE:
        return " -~"
    inside = "".join(c for c in members if c not in "]^-[")
    for run in ("0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"):
        inside = inside.replace(run, f"{run[0]}-{run[-1]}")
    first = "]" if "]" in members else ""
    listed = first + inside + "".join(c for c in "[^-" if c in members)
    return "-^" if listed == "^-" else listed
