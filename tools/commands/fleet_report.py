"""A fleet run as one small result: hosts grouped by identical outcome, trouble first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import count, groupby

from tools.commands.fleet_run import KEPT_OUTPUT_CHARS, FleetRun, Host
from utils.handler import Json, Result
from utils.shaping.fit import head_and_tail, size_of
from utils.shaping.result import Status

NAMED_HOSTS = 20
NAMED_SUCCESSES = 5
_ORDER = (
    *("failed", "error", "pending_approval", "purpose_required", "running"),
    *("skipped", "not_started", "success"),
)


@dataclass(frozen=True)
class Group:
    """Hosts that share one outcome."""

    status: str
    hosts: list[Host]

    @property
    def has_ended(self) -> bool:
        return bool(self.hosts[0].fingerprint)

    def rank(self) -> tuple[int, int, str]:
        """An order that a later call repeats, in whatever order it meets the hosts."""
        first_id = min(host.server_id.lower() for host in self.hosts)
        return _ORDER.index(self.status), -len(self.hosts), first_id


def ranges(indexes: Sequence[int]) -> str:
    """[0, 1, 2, 5] as "0-2,5"."""
    runs = groupby(enumerate(sorted(indexes)), lambda pair: pair[1] - pair[0])
    spans = ([index for _, index in run] for _, run in runs)
    return ",".join(f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in spans)


def _status(run: FleetRun, host: Host) -> str:
    if host.verdict:
        return host.verdict.status
    return "skipped" if run.skipped else "not_started"


def _who(hosts: Sequence[Host], most_named: int) -> Json:
    if len(hosts) <= most_named:
        rows = (
            {"name": h.name, "server_id": h.server_id, "command_id": h.watch and h.watch.id}
            for h in hosts
        )
        return {"hosts": [{key: value for key, value in row.items() if value} for row in rows]}
    indexes = [host.index for host in hosts if host.index is not None]
    if len(indexes) == len(hosts):
        return {"indexes": ranges(indexes)}
    if len(hosts) <= 100:
        return {"names": ", ".join(str(host.name or host.server_id) for host in hosts)}
    return {"indexes": "Pass the run's server_ids to see which."}


def _entry(group: Group, output_chars: int) -> Json:
    status, hosts, first = group.status, group.hosts, group.hosts[0]
    who = _who(hosts, NAMED_SUCCESSES if status == "success" else NAMED_HOSTS)
    entry = {
        "status": status,
        "count": len(hosts),
        **(asdict(first.verdict) if first.verdict else {}),
        "output": head_and_tail(first.output, output_chars) or None,
        "output_note": first.output_note,
        "sample_command_id": first.watch.id if first.watch and "hosts" not in who else None,
    }
    if entry.get("error_code") == "nonzero_exit":
        del entry["error_code"], entry["next_action"]
    return {key: value for key, value in entry.items() if value is not None} | who


def _folded(groups: Sequence[Group]) -> list[Json]:
    """One line per status, without outputs."""
    by_status: dict[str, list[Host]] = defaultdict(list)
    for group in groups:
        by_status[group.status] += group.hosts
    return [
        {"status": status, "count": len(hosts), **_who(hosts, 0)}
        for status, hosts in by_status.items()
    ]


def report(run: FleetRun, run_id: str | None, skip: int = 0, **extra: object) -> Result:
    grouped: dict[object, list[Host]] = defaultdict(list)
    for host in run.hosts:
        grouped[host.verdict, host.fingerprint, host.output_note].append(host)
    groups = [Group(_status(run, hosts[0]), hosts) for hosts in grouped.values()]
    groups.sort(key=Group.rank)
    # Only groups that have ended are the same in a later call, so `skip` counts no others.
    ended = count()
    groups = [group for group in groups if not group.has_ended or next(ended) >= skip]

    # Room is kept for naming every host by status, whatever else has to go.
    by_status = _folded(groups)
    room = run.call.budget - size_of(by_status)
    output_chars = min(max(room // max(len(groups), 1) // 2, 400), KEPT_OUTPUT_CHARS)
    shown: list[Json] = []
    for group in groups:
        entry = _entry(group, output_chars)
        if (room := room - size_of(entry) - 1) < 0 and shown:
            break
        shown.append(entry)

    counts = Counter(_status(run, host) for host in run.hosts)
    left_out = len(groups) - len(shown)
    next_skip = skip + sum(group.has_ended for group in groups[: len(shown)])
    has_more = any(group.has_ended for group in groups[len(shown) :])
    return Result(
        {
            "counts": {status: counts[status] for status in _ORDER if counts[status]},
            "hosts_by_status": by_status if left_out else None,
            "groups": shown,
            "groups_left_out": left_out or None,
        },
        status=_overall(counts),
        total_servers=len(run.hosts),
        successful_count=counts["success"],
        failed_count=counts["failed"] + counts["error"],
        run_id=run_id,
        next_action=_next_action(run, counts, next_skip if has_more else None),
        **extra,
    )


def _overall(counts: Counter[str]) -> Status:
    ranked: tuple[Status, ...] = ("failed", "error", "pending_approval", "running")
    if counts["success"] == counts.total():
        return "success"
    return next((status for status in ranked if counts[status]), "error")


def _next_action(run: FleetRun, counts: Counter[str], skip: int | None) -> str | None:
    steps = []
    unfinished = counts["running"] or counts["pending_approval"]
    if unfinished:
        steps.append("Do not repeat the run: collect_fleet_run(run_id) waits for the rest.")
    if skip is not None:
        steps.append(f"collect_fleet_run(run_id, skip={skip}) shows the groups left out.")
        if unfinished:
            steps.append("Groups move as hosts end: read from skip=0 once all have.")
    if counts["skipped"]:
        steps.append("max_failures was reached, so the skipped hosts were never started.")
    if counts["not_started"]:
        steps.append("The not_started hosts will not start by themselves: they take a new run.")
    return " ".join(steps) or None
