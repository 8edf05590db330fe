"""Running a command on many servers."""

from typing import Annotated, Unpack

from annotated_types import Ge, Le

from tools.alpacon.hosts import Host, folded, hosts_by_id
from tools.alpacon.params import Hosts, ServerIds
from tools.alpacon.quota import refuse_over_quota
from tools.alpacon.runs.commands import FleetCommand
from tools.alpacon.runs.job import Rollout
from tools.alpacon.runs.opening import ASKS, open_run
from tools.alpacon.runs.params import BatchSize, Grep, MaxFailures
from tools.alpacon.runs.report import report
from tools.alpacon.submit import Env, OkExitCodes, Submission, common_fields
from utils.errors import InvalidArgument
from utils.handler import DESTRUCTIVE, Call, Json, Result, mcp_tool_handler
from utils.handler.params import Text
from utils.journal.runs import Delivery

_POLLS_PER_BATCH = 6


@mcp_tool_handler(
    DESTRUCTIVE,
    runs_command=True,
    asks=ASKS,
    mfa="command",
    waits=True,
    everyday=True,
    fans_out=True,
)
async def execute_command_multi_server(
    call: Call,
    command: Text,
    hosts: Annotated[
        Hosts, "web-*,!web-[03-05], all, tag:K:V, group:G, os:NAME, &is:online, run:ID:failed"
    ]
    | None = None,
    server_ids: ServerIds | None = None,
    shell: str = "system",
    env: Env | None = None,
    wait: Annotated[bool, "false only submits"] = True,
    parallel: Annotated[bool, "false goes host by host"] = True,
    batch_size: BatchSize | None = None,
    max_failures: MaxFailures | None = None,
    check: Annotated[Text, "A command that must pass on each host afterwards"] | None = None,
    pause_s: Annotated[float, Ge(0), Le(3000), "Between batches"] = 0,
    ok_exit_codes: OkExitCodes | None = None,
    grep: Grep | None = None,
    dry_run: Annotated[bool, "Only show the hosts and batches"] = False,
    **options: Unpack[Submission],
) -> Result:
    """Run one command on many hosts, once each, and wait. Hosts come grouped by outcome, trouble
    and odd ones first. Success means every host succeeded. If it is running, use
    continue_fleet_run: nothing starts between calls.
    """
    if batch_size and not (wait and parallel):
        raise InvalidArgument("batch_size", "needs wait=true and parallel=true")
    if check and not wait:
        raise InvalidArgument("check", "needs wait=true")
    if (max_failures or pause_s) and parallel and not batch_size:
        name = "max_failures" if max_failures else "pause_s"
        raise InvalidArgument(name, "needs batch_size: all hosts start at once otherwise")
    chosen = await _chosen(call, hosts, server_ids)
    rollout = Rollout(
        batch_size or (None if parallel else 1),
        max_failures or (1 if batch_size else None),
        pause_s,
        grep,
    )
    if dry_run:
        return Result(_plan(chosen, rollout), note="A dry run: nothing was sent.")

    batches = -(-len(chosen) // (rollout.batch_size or len(chosen)))
    requests = (len(chosen) + _POLLS_PER_BATCH * batches) * (2 if check else 1)
    await refuse_over_quota(call, requests, "Run it on fewer hosts, or in larger batches.")
    body = {"shell": shell, "line": command, "env": env or None, **common_fields(call, options)}
    job = FleetCommand(body, check, ok_exit_codes or [])
    run = await open_run(call, job, chosen, rollout, options.get("again", False))
    await run.advance(wait=wait)
    if not wait:
        run.expect_delivery(Delivery.LEFT)
    return report(run, duplicates_ignored=len(server_ids or chosen) - len(chosen) or None)


async def _chosen(call: Call, hosts: list[Host] | None, server_ids: list[str] | None) -> list[Host]:
    if hosts and server_ids:
        raise InvalidArgument("server_ids", "cannot be combined with hosts")
    if not (hosts or server_ids):
        raise InvalidArgument("hosts", "or server_ids is required")
    return hosts or await hosts_by_id(call.api, server_ids or ())


def _plan(hosts: list[Host], rollout: Rollout) -> Json:
    size = rollout.batch_size or len(hosts)
    return {
        "count": len(hosts),
        "hosts": folded(hosts),
        "offline": folded(host for host in hosts if host.is_offline) or None,
        "batches": -(-len(hosts) // size),
        "first_batch": folded(hosts[:size]) if size < len(hosts) else None,
        "max_failures": rollout.max_failures,
    }
