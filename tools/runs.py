"""Runs that have begun: continuing, reading, finding and giving them up."""

from collections import Counter
from typing import Annotated

from annotated_types import Ge, Le

from tools.alpacon.host_names import fold
from tools.alpacon.params import ServerList
from tools.alpacon.runs.commands import SingleCommand
from tools.alpacon.runs.job import JOBS, OUTSTANDING
from tools.alpacon.runs.opening import confirm_run, job_of, load_run, run_book, when
from tools.alpacon.runs.params import Grep, RunId
from tools.alpacon.runs.report import report
from tools.alpacon.runs.run import prove_access
from utils.client.concurrency import together
from utils.errors import InvalidArgument
from utils.handler import DESTRUCTIVE, READ, WRITE, Call, Json, Result, mcp_tool_handler
from utils.handler.params import WorkSessionId
from utils.journal.runs import JOINED_FOR_S
from utils.shaping.fit import head_and_tail

APPROVAL = ["awaiting_approval"]


@mcp_tool_handler(DESTRUCTIVE, asks="after an idle hour", waits=True, everyday=True)
async def continue_fleet_run(
    call: Call,
    run_id: RunId,
    max_failures: Annotated[int, Ge(1), "Raise it to go on past failures"] | None = None,
    work_session_id: WorkSessionId | None = None,
) -> Result:
    """Go on with a fleet run or edit under its own plan: start the hosts that are outstanding,
    wait (through approvals too), and report on all. No host runs twice.
    """
    run = await load_run(call, run_id)
    for power in run.job.powers():
        call.session.view.require(power, "Continuing this run")
    if max_failures and run.max_failures and max_failures < run.max_failures:
        raise InvalidArgument("max_failures", f"can only be raised; it is {run.max_failures}")
    unstarted = [host for host, turn in run.turns.items() if not turn.steps]
    if run.entry.idle_s > JOINED_FOR_S and not run.entry.is_cancelled:
        remark = f"This continues a run that has been idle since {when(run.entry.touched_at)}."
        await confirm_run(call, run.job, unstarted or run.hosts, remark=remark)
    if max_failures and max_failures != run.max_failures:
        await run.steps.set_max_failures(max_failures)
        run.max_failures = max_failures
    run.stage.work_session = (work_session_id or "").strip() or None
    await run.advance(wait_past=APPROVAL)
    return report(run)


@mcp_tool_handler(READ, waits=True, everyday=True)
async def collect_fleet_run(
    call: Call,
    run_id: RunId,
    skip: Annotated[int, Ge(0), "Groups to pass over, as next_action says"] = 0,
    grep: Grep | None = None,
    server_ids: Annotated[ServerList, "Show only these"] | None = None,
) -> Result:
    """Wait for the hosts that a run has started, and report on all of it. It starts nothing."""
    run = await load_run(call, run_id)
    run.grep = grep or run.grep
    await run.observe(wait=True, wait_past=APPROVAL)
    return report(run, skip, only={server_id.lower() for server_id in server_ids or ()})


@mcp_tool_handler(READ, mfa="command")
async def list_fleet_runs(call: Call, limit: Annotated[int, Ge(1), Le(100)] = 10) -> list[Json]:
    """Your fleet runs and edits of the last seven days, newest first, to find a run_id. The counts
    are as last seen; collect_fleet_run asks again.
    """
    recent, _ = await together(run_book(call).recent(limit, SingleCommand.kind), prove_access(call))
    rows = []
    for entry, hosts in recent:
        job = job_of(entry) if entry.kind in JOBS else None
        call.env_values += job.env_values() if job else ()
        counts = Counter(status for _, status in hosts)
        rows.append(
            {
                "run_id": entry.id,
                "started_at": when(entry.created_at),
                "job": head_and_tail(call.cleaner.text(job.summary()), 200) if job else entry.kind,
                "hosts": head_and_tail(fold(name for name, _ in hosts), 300),
                "last_seen": dict(counts),
                "unfinished": bool(OUTSTANDING.intersection(counts)) or None,
            }
        )
    return rows


@mcp_tool_handler(WRITE)
async def cancel_fleet_run(call: Call, run_id: RunId) -> Result:
    """Give up what a run has not sent yet, for good. Commands that were sent cannot be stopped."""
    call.api.require_writable()
    run = await load_run(call, run_id)
    await prove_access(call)
    await run.steps.cancel()
    run = await load_run(call, run_id)  # as it stands now that nothing more can be claimed
    await run.observe(wait=False)
    result = report(run)
    # The run did not succeed, but cancelling it did.
    return Result(
        result.data,
        run_id=run.id,
        run_status=result.status,
        message="Nothing more of this run will be sent.",
    )
