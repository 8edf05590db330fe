"""The value given to a secret's name, in env, INI, YAML, JSON or XML text or on a command line."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from utils.shaping.secrets.names import ENDINGS, VARIANT, Secrecy, is_secret, is_words, secrecy_of
from utils.shaping.secrets.spans import MASK, Span, compiled, is_stand_in

_JUDGED_CHARS = 256  # a value is judged by its start, and only a secret is read to its end
_LONGEST_LEAD = 200
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789_.-"

# What grep or cat -n puts before a line.
_NUMBERING = r"(?:(?=[^\s:]{0,200}[/.]|\d)\S{0,200}?(?:\d++[:-]|:(?!\d++[:-]))| *+\d++\t)?"
_LINE_START = (
    _NUMBERING + r"[+<>]?[\s-]*+(?P<comment>(?>(?:[#;*]|//)+)\s*+)?(?:export |env |set )?[\"']?"
)
_LINK = r"""(?P<link>
    (?:\\*+["'])?\]?[ \t]{0,40}+(?:=>|:=|=(?!=)|:(?!:))[ \t]{0,40}+
  | ["'],\ ?(?=')                                        # define('NAME', 'value')
  | ["']?(?:,\ ?|\ |,?\ *+\r?\n[^\n]{0,80}?[\s:-])"?value"?[:=]\ ?  # name: NAME, value: ...
  | >(?=[^<\n]{1,256}</)                                 # <NAME>value</NAME>
  | [ \t]{1,40}+(?=["']|[a-z_-]{0,40}+[\d!@\#%+]|\S{1,256}+[ \t\r]*+(?:\n|\Z))
)"""
_QUOTED = {
    '"': r'(?>(?:[^"\\\r\n]|\\.)*)',
    "'": r"(?>(?:[^'\r\n]|'')*)",
    '\\"': r'(?>(?:[^"\\\r\n]|\\\\(?:\\.)?|\\[^"\r\n])*)',
}
_QUOTED_LINES = r"""(["'])(?P<value>[^"'\n]{1,4096}+\n[^"']{1,4096}+)\1[ \t\r]*+(?:\n|\Z)"""
_REST_OF_LINE = r"\S++(?>(?:[ \t]++(?![#;]\s|#)\S++)*)"
# Plain words after it belong to an env file's value; anything else is a command that follows.
_ENV_VALUE = r"(?>(?:(?![\"'],?(?:\s|\Z)|;\s|\\n\w+=)\S)+)(?:(?>(?: [\w!.]++)+)(?=\r?\n))?"
_WORD = r"""(?x)(?>(?:
    [^\s"'`<\\&;,)\]}»]
  | [&;,](?![\w\ .-]{1,40}=|[\s&"']|\Z)
  | [)\]}](?![)\]},;.]{0,8}(?:[\s"']|\Z))
  | \\(?![nr"\\\s])
)+)"""
_BLOCK_LINE = _NUMBERING + r"(?P<indent>[+<>-]?[ \t]*+)(?P<content>[^\r\n]*+)\r?(?:\n|\Z)"


@dataclass
class _Assignment:
    name: str
    lead: str
    """What precedes the name on its line."""
    link: str
    """What stands between the name and the value."""
    value_at: int
    starts_line: bool
    in_comment: bool


def find_assignments(text: str, lowered: str, cues: Collection[str]) -> Iterator[Span]:
    for cue in filter(cues.__contains__, ENDINGS):
        done = 0
        for match in compiled(f"(?x)({ENDINGS[cue]}){VARIANT}{_LINK}").finditer(lowered):
            if match.start() >= done:
                for span in _secret_values(text, _assignment(lowered, match)):
                    yield span
                    done = span[1]


def _assignment(lowered: str, match: re.Match[str]) -> _Assignment:
    before = lowered[max(match.start() - _LONGEST_LEAD, 0) : match.start()].rpartition("\n")[2]
    lead = before.rstrip(_NAME_CHARACTERS)
    # A dash before the name is a flag's, a diff's or grep's.
    dashes = compiled(r"(?:\d*+-++)?").match(before, len(lead))
    lead = before[: dashes.end()] if dashes else lead
    start = compiled(_LINE_START).fullmatch(lead)
    name, in_comment = before[len(lead) :] + match[1], bool(start and start["comment"])
    return _Assignment(name, lead, match["link"], match.end(), bool(start), in_comment)


def _secret_values(text: str, found: _Assignment) -> Iterator[Span]:
    secrecy = secrecy_of(found.name)
    if secrecy is Secrecy.NONE:
        return
    start = found.value_at
    if compiled(r"[|>][+-]?[ \t]*\r?\n").match(text, start):
        if found.starts_line and secrecy is not Secrecy.IF_RANDOM:
            yield from _yaml_block(text, found)
        return
    if quote := compiled(r"[bu]?(\\?\"|')").match(text, start):
        start, pattern = quote.end(), _QUOTED[quote[1]]
        if _closes_a_string(text, found, start):
            return
    else:
        pattern = _unquoted_pattern(found)
    head = compiled(pattern).match(text, start, start + _JUDGED_CHARS)
    if not head or MASK.split()[0] in head[0]:
        return
    secrecy = _in_context(secrecy, found, head[0], quoted=bool(quote))
    if not is_secret(found.name, secrecy, head[0]):
        return
    if quote and found.starts_line and (lines := compiled(_QUOTED_LINES).match(text, start - 1)):
        yield lines.span("value")
    else:
        yield (compiled(pattern).match(text, start) or head).span()


def _closes_a_string(text: str, found: _Assignment, after: int) -> bool:
    """Whether the quote ends a text such as "Password: ", and begins no value."""
    quote = text[after - 1]
    is_open = (found.lead + found.link).count(quote) % 2 == 1
    return is_open and compiled(r"[\s;,)\]}+.]|\Z").match(text, after) is not None


def _unquoted_pattern(found: _Assignment) -> str:
    if found.link == ">":
        return r"[^<\r\n]++"
    if found.lead.endswith('environment="'):  # systemd
        return _QUOTED['"']
    if not found.starts_line or found.lead.endswith("--") or found.link.isspace():
        return _WORD
    return _ENV_VALUE if found.link in ("=", ":") else _REST_OF_LINE


def _in_context(secrecy: Secrecy, found: _Assignment, value: str, quoted: bool) -> Secrecy:
    """Prose, paths and programs use these names too, so there the value has more to prove."""
    link, name = found.link.strip(), found.name
    doubtful = Secrecy.IF_NOT_A_WORD if secrecy is Secrecy.ALWAYS else Secrecy.IF_RANDOM
    if link.endswith(","):
        return secrecy if "define" in found.lead else Secrecy.NONE
    if not link:
        return _after_a_space(secrecy, found, value, quoted)
    if name.endswith("token") and found.link == "=" and found.starts_line and len(value) >= 8:
        return Secrecy.ALWAYS
    if quoted or link == ">":
        return secrecy
    if link == ":":
        if found.lead.endswith("/") and not found.in_comment:  # a file's name, before a message
            return Secrecy.NONE
        if found.link == ":":  # also as in an ARN, or grep's `file:12:`
            is_password = name.endswith("password") and not compiled(r"\d+[:-]").match(value)
            return doubtful if is_password else Secrecy.NONE
        is_prose = found.in_comment and " " in value
        if name == "passwd" or is_prose:  # the program of that name, or nsswitch.conf
            return Secrecy.NONE if " " in value else doubtful
        # A line also starts after a log's prefix, or after a line break in a JSON string.
        starts_line = found.starts_line or found.lead.rstrip().endswith(("]:", "\\n"))
        return secrecy if starts_line else doubtful
    if found.link.startswith("=") and found.link != link and not found.starts_line:
        return doubtful  # `password= next_word` gives none
    if compiled(r"[A-Za-z_][A-Za-z_.:>-]*+[(\[](?:.*[)\],;:]|$)").match(value):  # a call
        return secrecy if found.link == "=" and found.starts_line else Secrecy.NONE
    is_program = name.startswith(("self.", "this.")) or found.lead.endswith(("$", "(", ", "))
    if is_program and is_words(value) and found.link != "=":
        return Secrecy.NONE
    return secrecy


def _after_a_space(secrecy: Secrecy, found: _Assignment, value: str, quoted: bool) -> Secrecy:
    """`requirepass VALUE`, `--password VALUE`, SQL's `PASSWORD 'VALUE'` and .netrc."""
    is_netrc = found.name == "password" and compiled(r"\blogin \S+\s+$").search(found.lead)
    is_sql = found.name == "password" and quoted and compiled("user |role ").search(found.lead)
    if is_netrc or is_sql or (found.name in ("requirepass", "masterauth") and found.starts_line):
        return secrecy
    if found.lead.endswith("--"):
        return Secrecy.IF_NOT_A_WORD if secrecy is Secrecy.ALWAYS else secrecy
    if not found.starts_line or found.name == "passwd":
        return Secrecy.NONE
    if found.in_comment or secrecy is not Secrecy.ALWAYS:
        return Secrecy.IF_RANDOM
    return secrecy if quoted or found.name != "password" else Secrecy.IF_NOT_A_WORD


def _yaml_block(text: str, found: _Assignment) -> Iterator[Span]:
    """The lines below `name: |` that are indented further than the name."""
    numbering = compiled(_NUMBERING).match(found.lead)
    depth = len(found.lead) - (numbering.end() if numbering else 0)
    for line in compiled(_BLOCK_LINE).finditer(text, text.index("\n", found.value_at) + 1):
        if line["content"] and len(line["indent"]) <= depth:
            return
        if not (is_stand_in(line["content"]) or line["content"].startswith("-----")):
            yield line.span("content")
