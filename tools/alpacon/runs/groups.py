"""Many hosts' outcomes in few characters: alike ones grouped, trouble and rare ones first."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby
from typing import Self

from tools.alpacon.host_names import natural_order
from tools.alpacon.hosts import Host, folded
from tools.alpacon.runs.job import OUTSTANDING, STATUSES, Outcome
from tools.alpacon.runs.similarity import essence, shape
from utils.shaping.excerpt import excerpt
from utils.shaping.fit import CUT, head_and_tail, size_of
from utils.shaping.values import Json

KEPT_OUTPUT_CHARS = 8_000
_LEAST_OUTPUT_CHARS = 400
_COMPARED_LOOSELY_CHARS = 64_000
_MOST_SEPARATE_GROUPS = 8
_FAMILY = 4


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()


@dataclass(frozen=True)
class Digest:
    """As much of an outcome as a report can show, and what it is compared by."""

    outcome: Outcome
    sameness: bytes = b""
    shape: bytes = b""

    @classmethod
    def of(
        cls,
        outcome: Outcome,
        host: Host,
        grep: str | None = None,
        kept_chars: int = KEPT_OUTPUT_CHARS,
    ) -> Self:
        text = outcome.output
        if grep and text:
            text, _ = excerpt(text, {"grep": grep}, _COMPARED_LOOSELY_CHARS)
            text = "".join(line.partition(":")[2] for line in text.splitlines(keepends=True))
        if not text:
            return cls(replace(outcome, output=""))
        kept = replace(outcome, output=head_and_tail(text, kept_chars, outcome.unread))
        if outcome.unread:
            return cls(kept, _hash(host.id), _hash(host.id))
        if outcome.is_exact or len(text) > _COMPARED_LOOSELY_CHARS:
            return cls(kept, _hash(text), _hash(text))
        said = essence(text, host.name)
        return cls(kept, _hash(said), _hash(shape(said) if kept.output == text else said))


@dataclass
class _Group:
    """Hosts that say the same. The first is the sample."""

    digest: Digest
    hosts: list[Host] = field(default_factory=list)
    is_identical: bool = True
    block: int | None = None
    """Groups with one block are given as lines under one entry."""
    differing_lines: Sequence[int] | None = None

    @property
    def output(self) -> str:
        return self.digest.outcome.output


def _verdict(outcome: Outcome) -> Outcome:
    return replace(outcome, output="", command_id=None, unread=0)


def _ordered(digests: Mapping[Host, Digest]) -> list[_Group]:
    """An order that a later call repeats."""
    by_verdict: dict[Outcome, dict[bytes, _Group]] = defaultdict(dict)
    for host in sorted(digests, key=lambda host: natural_order(host.name)):
        digest = digests[host]
        group = by_verdict[_verdict(digest.outcome)].setdefault(digest.sameness, _Group(digest))
        group.hosts.append(host)
        group.is_identical &= digest.outcome.output == group.output

    def rank(verdict: Outcome) -> tuple[int, int]:
        return STATUSES.index(verdict.status), sum(
            len(g.hosts) for g in by_verdict[verdict].values()
        )

    ordered: list[_Group] = []
    for verdict in sorted(by_verdict, key=rank):
        ordered += _arranged([*by_verdict[verdict].values()])
    return ordered


def _arranged(groups: list[_Group]) -> list[_Group]:
    """Rare first, by shape and then by size. Where many differ, they become lines."""
    hosts_of_shape: Counter[bytes] = Counter()
    for group in groups:
        hosts_of_shape[group.digest.shape] += len(group.hosts)
    place = {shape: at for at, shape in enumerate(hosts_of_shape)}
    groups.sort(key=lambda g: (hosts_of_shape[g.digest.shape], place[g.digest.shape], len(g.hosts)))
    all_differ = len(groups) > 1 and all(len(group.hosts) == 1 for group in groups)
    if groups[0].digest.outcome.is_exact or not (all_differ or len(groups) > _MOST_SEPARATE_GROUPS):
        return groups
    block = 0
    for _, members in groupby(groups, lambda group: group.digest.shape):
        family = list(members)
        if len(family) < _FAMILY:  # the rare ones share an entry, ahead of every crowd
            for group in family:
                group.block = 0
            continue
        block, differing = block + 1, _differing_lines(family)
        for group in family:
            group.block, group.differing_lines = block, differing
    return groups


def _differing_lines(family: Sequence[_Group]) -> list[int] | None:
    """For outputs of one shape and several lines: which lines tell them apart."""
    said = [essence(group.output, group.hosts[0].name).split("\n") for group in family]
    differing = [at for at, lines in enumerate(zip(*said, strict=False)) if len({*lines}) > 1]
    return differing if 0 < len(differing) < len(family[0].output.splitlines()) else None


def _entry(group: _Group, hosts: Sequence[Host]) -> Json:
    verdict = asdict(_verdict(group.digest.outcome))
    said = {key: value for key, value in verdict.items() if key not in ("is_exact", "unread")}
    said = {key: value for key, value in said.items() if value not in (None, "")}
    return {"status": said["status"], "count": len(hosts), "hosts": folded(hosts)} | said


def _whole_entry(group: _Group, output_chars: int) -> Json:
    outcome, sample = group.digest.outcome, group.hosts[0].name
    output = head_and_tail(group.output, output_chars)
    is_cut = CUT in output
    return _entry(group, group.hosts) | {
        "output": output or None,
        "sample_of": None if group.is_identical else sample,
        "command_id": outcome.command_id if is_cut or outcome.status != "success" else None,
    }


def _as_lines(group: _Group, output_chars: int) -> str:
    lines = group.output.split("\n")
    if group.differing_lines is not None:
        lines = [lines[at].strip() for at in group.differing_lines]
    text = head_and_tail("\n".join(lines).rstrip("\n"), output_chars)
    names = folded(group.hosts)
    return "".join(f"{names}: {line}\n" for line in text.split("\n"))


def _entry_key(group: _Group) -> object:
    return id(group) if group.block is None else (group.block, _verdict(group.digest.outcome))


def _entries(groups: Sequence[_Group], output_chars: int) -> Iterator[Json]:
    for _, members in groupby(groups, _entry_key):
        block = list(members)
        first = block[0]
        if first.block is None:
            yield _whole_entry(first, output_chars)
            continue
        entry = _entry(first, [host for group in block for host in group.hosts])
        del entry["hosts"]  # the lines name them
        if first.differing_lines is not None:
            entry |= {"sample_of": first.hosts[0].name, "output": first.output}
        key = "lines" if first.differing_lines is None else "lines_that_differ"
        yield entry | {key: "".join(_as_lines(group, output_chars) for group in block)}


@dataclass(frozen=True)
class Grouped:
    data: Json
    next_skip: int | None
    """What `skip` gives the groups that were left out."""


def grouped(digests: Mapping[Host, Digest], room: int, skip: int = 0) -> Grouped:
    """`counts` and `groups` within `room` characters. Every host is named, whatever is left out."""
    by_status: dict[str, list[Host]] = {status: [] for status in STATUSES}
    for host, digest in digests.items():
        by_status[digest.outcome.status].append(host)
    by_status = {status: hosts for status, hosts in by_status.items() if hosts}
    names = {status: folded(hosts) for status, hosts in by_status.items()}

    # Only groups that have ended are the same in a later call, so `skip` counts no others.
    groups = _ordered(digests)
    ended = [group for group in groups if group.digest.outcome.status not in OUTSTANDING]
    unfinished = [group for group in groups if group.digest.outcome.status in OUTSTANDING]
    ended = ended[skip:]
    output_chars = max(room // max(len(ended), 1) // 2, _LEAST_OUTPUT_CHARS)

    def page(count: int) -> Json:
        shown = sorted(
            ended[:count] + unfinished, key=lambda g: STATUSES.index(g.digest.outcome.status)
        )
        left_out = len(ended) - count
        return {
            "counts": {status: len(hosts) for status, hosts in by_status.items()},
            "hosts_by_status": names if left_out else None,
            "groups": list(_entries(shown, output_chars)),
            "groups_left_out": left_out or None,
        }

    count = min(len(ended), room // 8)
    while (size := size_of(data := page(count))) > room and count > 1:
        count = max(min(count * room // size, count - 1), 1)
    return Grouped(data, skip + count if count < len(ended) else None)
