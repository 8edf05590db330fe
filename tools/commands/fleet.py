"""The fleet tools: run a command on many servers, and collect a run's outcomes later."""

import re
from collections.abc import Sequence
from typing import Annotated, Unpack

from annotated_types import Ge

from tools.alpacon.params import ServerIds
from tools.alpacon.submit import Env, Submission, common_fields, purpose_note
from tools.commands.fleet_report import report
from tools.commands.fleet_run import WIDTH, FleetRun, Host
from utils.client.concurrency import map_concurrently
from utils.client.pages import FULL_PAGE, MAX_PAGES
from utils.errors import BadReply, InvalidArgument
from utils.handler import DESTRUCTIVE, READ, Call, Json, Result, mcp_tool_handler
from utils.handler.confirmation import confirm
from utils.handler.params import Text, must
from utils.shaping.rows import dig, rows_of
from utils.shaping.values import parse_time

CONFIRM_ABOVE = 10
_NAMED_IN_QUESTION = 5
_RUN_ID = re.compile(r"([\w-]{1,64})~([\w-]{1,64})~(\d{1,5})", re.ASCII)


def _places(server_ids: Sequence[str]) -> dict[str, int]:
    """Each server's first place in the list: one that is named twice still runs once."""
    places: dict[str, int] = {}
    for index, server_id in enumerate(server_ids):
        places.setdefault(server_id.lower(), index)
    return places


@mcp_tool_handler(
    DESTRUCTIVE,
    runs_command=True,
    asks="on more than ten hosts",
    mfa="command",
    waits=True,
    everyday=True,
    keywords="run fleet all many every rolling batch parallel deploy",
)
async def execute_command_multi_server(
    call: Call,
    server_ids: ServerIds,
    command: Text,
    shell: str = "system",
    groupname: str = "alpacon",
    env: Env | None = None,
    wait: Annotated[bool, "false only submits"] = True,
    parallel: Annotated[bool, "false goes host by host"] = True,
    batch_size: Annotated[int, Ge(1), "Roll out this many hosts at a time"] | None = None,
    max_failures: Annotated[int, Ge(1), "Failed hosts that stop a rollout; default 1"]
    | None = None,
    **options: Unpack[Submission],
) -> Result:
    """Run one command on many servers, once each, and wait. Hosts come grouped by identical
    outcome, failures first; large groups as 0-based indexes into server_ids. The status is success
    only if every host succeeded. Nothing starts after the call returns.
    """
    if batch_size and not (wait and parallel):
        raise InvalidArgument("batch_size", "needs wait=true and parallel=true")
    if max_failures and parallel and not batch_size:
        raise InvalidArgument("max_failures", "needs batch_size: all hosts start at once otherwise")
    hosts = [Host(server_ids[index], index) for index in _places(server_ids).values()]
    if len(hosts) > CONFIRM_ABOVE:
        await _confirm(call, hosts, command, options.get("username"))

    run = FleetRun(call, hosts)
    body = {"shell": shell, "line": command, "groupname": groupname, "env": env or None}
    await run.roll(
        body | common_fields(call, options),
        batch_size or (len(hosts) if parallel else 1),
        max_failures or (1 if batch_size else None),
        wait,
    )
    repeated = len(server_ids) - len(hosts) or None
    return report(
        run, run.run_id, duplicates_ignored=repeated, **purpose_note(options.get("purpose", ""))
    )


async def _confirm(call: Call, hosts: Sequence[Host], command: str, username: str | None) -> None:
    await confirm(call, f"Run {command} on {len(hosts)} servers")


@mcp_tool_handler(READ, mfa="command", waits=True, everyday=True, keywords="resume results wait")
async def collect_fleet_run(
    call: Call,
    run_id: Annotated[str, must(_RUN_ID.fullmatch, "must be as a fleet run returned it")],
    server_ids: Annotated[ServerIds, "The run's own list, to get indexes into it"] | None = None,
    skip: Annotated[int, Ge(0), "Groups to pass over, as next_action says"] = 0,
) -> Result:
    """Wait for the hosts that execute_command_multi_server started, and report all their outcomes
    in the same form. It submits nothing.
    """
    first_id, last_id, count = run_id.split("~")
    places = _places(server_ids or ())
    run = FleetRun(call, [])
    commands = []
    for command in await _commands_between(call, first_id, last_id):
        server_id = str(dig(command, "server", "id") or command.get("server")).lower()
        if not places or server_id in places:
            run.hosts.append(Host(server_id, places.get(server_id)))
            run.adopt(run.hosts[-1], command)
            commands.append(command)
    if not commands:
        raise InvalidArgument("server_ids", "names no server of this run")

    async def take_listed(index: int) -> None:
        if "result" in commands[index]:  # a row without it may be only a summary
            await run.note(run.hosts[index], commands[index], ["awaiting_approval"], False)

    await map_concurrently(take_listed, range(len(commands)), WIDTH)
    await run.follow(run.hosts, ["awaiting_approval"], fresh=False)

    started = {host.server_id for host in run.hosts}
    run.hosts += [Host(server, at) for server, at in places.items() if server not in started]
    result = report(run, run_id, skip)
    if len(commands) != int(count):
        result.extra["note"] = (
            f"The run submitted {count} commands, and {len(commands)} match it. More means an "
            "identical run at the same moment; fewer, that some are not listed: do not take "
            "not_started hosts as proven without list_commands."
        )
        if result.status == "success" and len(commands) < int(count):
            result.status = "error"
    return result


async def _commands_between(call: Call, first_id: str, last_id: str) -> list[Json]:
    """The run's commands: the same line, from the same caller, between its first and its last."""

    async def read(command_id: str) -> Json:
        return await call.api.record(f"events/commands/{command_id}/")

    first, last = await map_concurrently(read, [first_id, last_id])
    since, until = parse_time(first.get("added_at")), parse_time(last.get("added_at"))
    if not since or not until:
        raise BadReply("Alpacon gives no times for these commands.", next_action="Use get_command.")

    def signature(command: Json) -> tuple[object, ...]:
        return command.get("line"), command.get("username"), dig(command, "requested_by", "id")

    found = {first_id: first, last_id: last}
    query = {"requested_by": signature(first)[2], "ordering": "-added_at", "page_size": FULL_PAGE}
    for page in range(1, MAX_PAGES + 1):
        reply = await call.api.get("events/commands/", **query, page=page)
        added = None
        for row in rows_of(reply):
            added = parse_time(row.get("added_at"))
            if added and since <= added <= until and signature(row) == signature(first):
                found.setdefault(str(row.get("id")), row)
        if not dig(reply, "next") or (added and added < since):
            break
    return sorted(found.values(), key=lambda command: str(command.get("added_at")))
