"""Which outputs say the same. Host names, process ids and times may differ, no other number."""

import re

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +)?"
_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d"
_SECONDS = r"(?::[0-6]\d(?:[.,]\d+)?)"
_UNIT = r"(?:years?|months?|weeks?|days?|hours?|h|minutes?|mins?|seconds?|ms|us|s)"
_SPAN = rf"\d{{1,9}}(?:\.\d+)? ?{_UNIT}\b"
_SPANS = rf"{_SPAN}(?:,? +{_SPAN}){{0,5}}"

_TIMES = (
    rf"{_DAY}\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}{_SECONDS}?(?:Z| ?[+-]\d\d:?\d\d)?",
    rf"{_DAY}{_MONTH} +\d\d? +{_CLOCK}{_SECONDS}?",
    rf"{_DAY}\d\d?[ /]{_MONTH}[ /]\d{{4}}[ :]{_CLOCK}{_SECONDS}",
    rf"{_CLOCK}{_SECONDS}",
    rf"up +(?:{_SPANS}(?:, +{_CLOCK})?|{_CLOCK})",
    rf"CPU: {_SPANS}",
    rf"{_SPANS} ago",
)
# Not inside an address or a version, such as 02:42:11:05:00:01 or 1:24:01.3a.
_TIME = re.compile(rf"(?<![\w.])(?<![\da-fA-F]:)(?:{'|'.join(_TIMES)})(?!\w|[:.]\w)")
_PROCESS_ID = re.compile(
    r"((?i:\b(?:main)?p?pid\b|\bprocess\b)\"?[ :=]{1,3}|\w\[(?=\d+\])|[├└|`][─-] {0,8})\d+\b"
    r"|(Invocation: )[0-9a-f]{32}"
)
_DEADLINE = re.compile(r"expir|not ?after|valid (?:until|to)", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*[KMGT]?")


def essence(output: str, host_name: str) -> str:
    """The output without what differs from host to host as a matter of course."""
    lines, columns = [], []
    for line in _without_name(output, host_name).split("\n"):
        words = line.split()
        if {"PID", "PPID"}.intersection(words) and not any(map(str.isdigit, words)):
            columns = [at for at, word in enumerate(words) if word in ("PID", "PPID")]
        elif columns:  # the rows of a table such as ps prints
            masked = ("\0" if at in columns and w.isdigit() else w for at, w in enumerate(words))
            line = " ".join(masked)
        if not _DEADLINE.search(line):  # when a certificate expires is a fact about the host
            line = _TIME.sub("\0", line)
        lines.append(_PROCESS_ID.sub(lambda found: f"{found[1] or found[2]}\0", line))
    return "\n".join(lines)


def _without_name(output: str, host_name: str) -> str:
    """No pattern is compiled for each host: with 5,000 of them, that would take seconds."""
    for name in dict.fromkeys([host_name, host_name.lower(), host_name.partition(".")[0]]):
        if not any(map(str.isalpha, name)):
            continue
        first, *pieces = output.split(name)
        joined = [first]
        for piece in pieces:
            is_whole = not (joined[-1][-1:].isalnum() or piece[:1].isalnum())
            joined += ["\0" if is_whole else name, piece]
        output = "".join(joined)
    return output


def shape(essence: str) -> str:
    """Without any number. Outputs of one shape are told apart, but shown together."""
    return "\n".join(" ".join(_NUMBER.sub("#", line).split()) for line in essence.split("\n"))
