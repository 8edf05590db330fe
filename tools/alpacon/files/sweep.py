"""Reading on many hosts at once. It changes nothing, so it needs no journal."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence

from tools.alpacon.files.changes import outcome_of
from tools.alpacon.files.shell import NoCommands, Site, reading_call
from tools.alpacon.follow import Follower
from tools.alpacon.hosts import Host
from tools.alpacon.quota import refuse_over_quota
from tools.alpacon.runs.groups import Digest, grouped
from tools.alpacon.runs.job import Outcome
from tools.alpacon.runs.report import overall
from utils.client.concurrency import together
from utils.errors import AuthError, GatewayError, Held, Unfinished
from utils.handler import Call, Json, Result
from utils.handler.clock import GRACE_S

TRANSFERS_AT_ONCE = 32
NO_FILE = Outcome("success", message="No file matches the path.")
_OFFLINE = Outcome("offline", message="It is not connected, so it was not asked.")
_UNANSWERED = Outcome("running", message="It had not answered when the wait ended.")


async def sweep(
    call: Call,
    hosts: Sequence[Host],
    who: Json,
    read: Callable[[Host, Site], Awaitable[Outcome]],
    requests_per_host: int = 1,
) -> dict[Host, Outcome]:
    requests = requests_per_host * len(hosts)
    await refuse_over_quota(call, requests, "Ask fewer hosts at a time.")
    follower = None
    with contextlib.suppress(NoCommands):
        if len(hosts) > 1:
            follower = Follower(reading_call(call))
            follower.reports_progress = False
    outcomes = {host: _OFFLINE if host.is_offline else _UNANSWERED for host in hosts}

    async def visit(host: Host) -> None:
        try:
            outcomes[host] = await read(host, Site(call, {"server": host.id, **who}, follower))
        except AuthError:
            raise
        except Held as held:
            outcomes[host] = Outcome(
                "pending_approval", message=held.message, command_id=held.details["command_id"]
            )
        except Unfinished:
            pass
        except GatewayError as error:
            outcomes[host] = outcome_of(call, error)

    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(call.left_with(GRACE_S / 2), 1e7)):
                await together(*(visit(host) for host in hosts if not host.is_offline))
    finally:
        call.operation.forget()
        if follower:
            follower.records.close()
    return outcomes


def sweep_report(call: Call, outcomes: Mapping[Host, Outcome], **extra: object) -> Result:
    page = grouped({host: Digest.of(found, host) for host, found in outcomes.items()}, call.budget)
    counts: Counter[str] = Counter(outcome.status for outcome in outcomes.values())
    steps = []
    if counts["running"]:
        steps.append("Nothing is changed by this, so call again with a longer timeout.")
    if counts["pending_approval"]:
        steps.append("Once a person approves, get_command shows a host's answer.")
    if page.next_skip is not None:
        steps.append("Name fewer hosts to see the groups that were left out.")
    status = overall(counts, is_halted=False)
    return Result(page.data, status=status, next_action=" ".join(steps) or None, **extra)
