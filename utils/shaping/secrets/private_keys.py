"""The bodies of private keys: in a file, a diff, grep's output or a JSON string, whole or cut."""

from collections.abc import Collection, Iterable, Iterator

from utils.shaping.secrets.spans import Span, compiled

# How the first line of a key's body begins, in PKCS #1, PKCS #8, SEC 1 and OpenSSH's format.
_BODY_START = (
    r"MII[A-Za-z0-9+/]{3}IBA(?:AK|DAN)|MHcCAQEE|MIGkAgEBBD|MIG[H2]AgEAMB|MC4CAQAwBQYDK2V"
    r"|b3BlbnNzaC1rZXktdjE"
)
# "-----BEGIN " and a private key's label in base64 once more, as Kubernetes and LDIF keep it.
_ENCODED_BEGIN = "LS0tLS1CRUdJTiB"
_ENCODED_LABEL = "QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF|PUEVOU1NIIFBSSVZB|FTkNSWVBURUQgUFJJVkFU"
KEY_CUES = (
    *("PRIVATE KEY", "Private-Lines", "IBAAK", "IBADAN", "MHcCAQEE", "AgEBBD", "AgEAMB"),
    *("MC4CAQAw", "b3BlbnNzaC1r", _ENCODED_BEGIN),
)
_MARKER = (
    r"---- ?(?P<edge>BEGIN|END) (?P<label>[A-Z0-9 ]{1,40})-{4,5}|Private-Lines: \d+"
    rf"|(?<![A-Za-z0-9/])(?={_BODY_START}|{_ENCODED_BEGIN}(?:{_ENCODED_LABEL}))"
    rf"|(?P<encoded_other>{_ENCODED_BEGIN})(?!{_ENCODED_LABEL})"
)
_LINE = r"(?>(?:[^\n\\]++|\\++(?![nr]))*)(?:\n|(?:\\++[nr]){1,2}|\Z)"
# A "+" that begins a line may be a diff's. Spaces join the lines of a key echoed without quotes.
_FULL_LINE = (
    r"(?m)(?:(?<![A-Za-z0-9+/])(?!^\+)|(?<=^\+)|(?<=\\[nr]))(?<!\\)"
    r"(?=[a-z0-9+/]{0,64}[A-Z])(?>(?:[A-Za-z0-9+/]|\\/){40,})=*+"
    r"(?>(?: [A-Za-z0-9+/]{40,}+=*+)*)(?: [A-Za-z0-9+/]++=*+(?= ?\Z))?"
)
_SHORT_LINE = r"(=?[A-Za-z0-9/][A-Za-z0-9+/]*+=*+)(?>(?:[\s\"',;+$]|\\++[nr]?)*)\Z"
_LINE_PREFIX = r"(?:\S{0,200}[:-])?[\s\d]{0,12}?[\s+<>#\"'|-]*+"
_LOG_PREFIX = r"(?:.{0,200}[:\]](?<!gateway\]) )??"
_MOST_OTHER_LINES = 5  # headers, blank lines, a diff's hunk line, a note that text was cut
_LONGEST_KEY = 2**16


def find_private_keys(text: str, cues: Collection[str]) -> Iterator[Span]:
    if not any(cue.lower() in cues and cue in text for cue in KEY_CUES):
        return
    markers = list(compiled(_MARKER).finditer(text))
    for at, marker in enumerate(markers):
        if marker["encoded_other"] or (marker["label"] and "PRIVATE KEY" not in marker["label"]):
            continue
        if marker["edge"] == "END":
            start = max(markers[at - 1].end() if at else 0, marker.start() - _LONGEST_KEY)
            yield from _before_end(text, list(_lines(text, start, marker.start())))
        else:
            end = markers[at + 1].start() if at + 1 < len(markers) else len(text)
            yield from _after_begin(text, _lines(text, marker.end(), end))


def _lines(text: str, start: int, end: int) -> Iterator[Span]:
    return (line.span() for line in compiled(_LINE).finditer(text, start, end))


def _full_lines(text: str, line: Span) -> list[Span]:
    return [match.span() for match in compiled(_FULL_LINE).finditer(text, *line)]


def _after_begin(text: str, lines: Iterable[Span]) -> Iterator[Span]:
    """The body ends with a short line, or wherever it was cut."""
    others, may_be_last = 0, False
    for number, line in enumerate(lines):
        if found := _full_lines(text, line):
            yield from found
            others, may_be_last = 0, True
            continue
        short = compiled(_LINE_PREFIX + _SHORT_LINE).match(text, *line)
        if short and (may_be_last or (number == 1 and line[1] == len(text))):
            yield short.span(1)
        others, may_be_last = others + 1, False
        if others > _MOST_OTHER_LINES:
            return


def _before_end(text: str, lines: list[Span]) -> Iterator[Span]:
    """Walks up from the END line, for a key whose BEGIN line is missing."""
    lines = [line for line in lines if line[0] < line[1]]
    if lines and not text.endswith(("\n", "\\n"), *lines[-1]):  # what precedes END on its line
        yield from _full_lines(text, lines.pop())
    others = 0
    for number, line in enumerate(reversed(lines)):
        if found := _full_lines(text, line):
            yield from found
            others = 0
            continue
        # The last line is short, and may have a log's prefix. OpenPGP adds a checksum line.
        is_last = number == 0 or (number == 1 and "=" in text[slice(*lines[-1])][-8:-4])
        prefix = _LOG_PREFIX + _LINE_PREFIX if is_last else r"\+*+"
        is_cut = line[0] == 0 and number > 0 and not others
        if (is_last or is_cut) and (short := compiled(prefix + _SHORT_LINE).match(text, *line)):
            yield short.span(1)
        others += 1
        if others > _MOST_OTHER_LINES:
            return
