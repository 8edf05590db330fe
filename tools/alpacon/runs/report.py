"""A run as one small result. It covers every host, however many calls the run has taken."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from tools.alpacon.runs.groups import grouped
from tools.alpacon.runs.job import FAILURES, OUTSTANDING
from tools.alpacon.runs.run import RESUME, Run
from utils.journal.runs import Delivery
from utils.shaping.result import Result, Status


def report(run: Run, skip: int = 0, only: Collection[str] = (), **extra: Any) -> Result:
    """`only` narrows the groups to these servers. The status and totals stay the run's."""
    shown = {host: digest for host, digest in run.results().items() if not only or host.id in only}
    counts, page = run.counts(), grouped(shown, run.call.budget, skip)
    is_unfinished = bool(OUTSTANDING.intersection(counts))
    if not (is_unfinished or counts["unknown"]):
        run.expect_delivery(Delivery.FINAL)
    return Result(
        page.data,
        status=overall(counts, run.is_halted),
        total_servers=len(run.hosts),
        successful_count=counts["success"],
        failed_count=sum(counts[status] for status in FAILURES),
        run_id=run.id,
        stopped_because=run.stopped_by and str(run.stopped_by),
        next_action=_next_action(run, counts, page.next_skip),
        **extra,
    )


def overall(counts: Counter[str], is_halted: bool) -> Status:
    if is_halted:
        return "failed"
    if counts["pending_approval"]:
        return "pending_approval"
    if OUTSTANDING.intersection(counts):
        return "running"
    if counts["success"] == counts.total():
        return "success"
    return "failed" if counts["failed"] or counts["offline"] or counts["cancelled"] else "error"


def _next_action(run: Run, counts: Counter[str], skip: int | None) -> str | None:
    steps = []
    is_unfinished = OUTSTANDING.intersection(counts)
    if counts["pending_approval"]:
        steps.append("Tell the user that a person must approve.")
    if is_unfinished:
        steps.append(RESUME)
    if counts["skipped"]:
        steps.append(
            "max_failures was reached, so the rest were not started. Find the cause and tell the "
            f"user; only continue_fleet_run(run_id, max_failures={run.failures + 1}) starts them."
        )
    if counts["offline"]:
        steps.append("Add ,&is:online to hosts to leave offline ones out.")
    if skip is not None:
        steps.append(f"collect_fleet_run(run_id, skip={skip}) shows the groups left out.")
        if is_unfinished:
            steps.append("Groups move as hosts end: read from skip=0 once all have.")
    return " ".join(steps) or None
