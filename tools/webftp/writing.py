"""Changing text files on servers: writing one whole, editing it on many, and undoing either."""

import asyncio
import base64
import re
from typing import Annotated, Unpack

from annotated_types import MaxLen, MinLen

from tools.alpacon import webftp
from tools.alpacon.files.changes import READ, THEN, Edit, FileChange, Undo, Write
from tools.alpacon.files.contents import current_bytes
from tools.alpacon.files.edits import file_diff, rewritten
from tools.alpacon.files.replace import UnsafeWrites, file_changed, sha256, turn_at
from tools.alpacon.files.shell import SWAP, Site, site_of
from tools.alpacon.files.sweep import TRANSFERS_AT_ONCE, sweep, sweep_report
from tools.alpacon.hosts import Host, folded
from tools.alpacon.params import Hosts, ServerId
from tools.alpacon.paths import RemoteFile
from tools.alpacon.quota import refuse_over_quota
from tools.alpacon.runs.job import OUTSTANDING, Outcome, Rollout
from tools.alpacon.runs.opening import ASKS, load_run, open_run
from tools.alpacon.runs.params import BatchSize, MaxFailures, RunId
from tools.alpacon.runs.report import report
from tools.alpacon.runs.run import RESUME, Run
from tools.alpacon.submit import Again
from utils.errors import GatewayError, InvalidArgument, Refused, TooLarge
from utils.handler import DESTRUCTIVE, Call, Json, Result, mcp_tool_handler
from utils.handler.params import ActingAs, WorkSessionId, must
from utils.journal.runs import Delivery
from utils.shaping.fit import head_and_tail
from utils.shaping.result import pending
from utils.transfers.source import Source

MAX_WRITE_BYTES = 2**20
_DIFF_AFTER_A_WRITE = 4000

Sha256 = Annotated[str, must(re.compile(r"[0-9a-fA-F]{64}").fullmatch, "must be 64 hex digits")]
DryRun = Annotated[bool, "Only show the diff"]
Line = Annotated[str, MaxLen(10_000), must(lambda line: "\0" not in line, "must hold no NUL")]


@mcp_tool_handler(
    DESTRUCTIVE,
    mfa="webftp",
    writes_file=True,
    asks=f"once the same was written {ASKS}",
    waits=True,
    everyday=True,
)
async def write_remote_file(
    call: Call,
    server_id: ServerId,
    path: RemoteFile,
    content: Annotated[str, "The whole text, up to 1 MiB"],
    expected_sha256: Annotated[Sha256, "From read_remote_file"] | None = None,
    dry_run: DryRun = False,
    allow_overwrite: Annotated[bool, "Replace without expected_sha256"] = False,
    verbatim: Annotated[bool, "Keep no CRLF or BOM of the old file"] = False,
    unsafe_writes: UnsafeWrites = False,
    **who: Unpack[ActingAs],
) -> Result:
    """Create a text file, or replace a whole one unless it has changed since it was read. For a
    part, use edit_remote_file.
    """
    new = content.encode()
    if len(new) > MAX_WRITE_BYTES:
        raise TooLarge("content is over the limit of 1 MiB.", next_action="Upload a file instead.")
    site = site_of(call, server_id, who)
    async with turn_at(site, path):
        # A call that may only create need not look first: the host refuses if a file is there.
        only_creates = not (expected_sha256 or allow_overwrite or dry_run)
        old = None if only_creates else await current_bytes(site, path)
        # A call that is repeated after it succeeded finds its own bytes.
        if (
            expected_sha256
            and old != new
            and (old is None or sha256(old) != expected_sha256.lower())
        ):
            raise file_changed()
        if old and old != new and not verbatim:
            new = await asyncio.to_thread(rewritten, old, content)
        if new == old != content.encode():
            call.notes["note"] = "Only line endings or the BOM differ. verbatim=true converts them."
        diff = await asyncio.to_thread(file_diff, old or b"", new, call.cleaner.text)
        if dry_run or new == old:
            # A dry run shows only a diff, so it hands out no sha256 that it was not given.
            known = sha256(new) if new == old else expected_sha256
            diff = head_and_tail(diff, call.budget)
            return Result({"written": False, "created": False, "sha256": known, "diff": diff})

        diff = head_and_tail(diff, _DIFF_AFTER_A_WRITE)
        data = {"written": True, "created": old is None, "sha256": sha256(new), "diff": diff}
        if old is not None and not unsafe_writes:
            return await _replace(site, path, old, new, data)
        body = {"path": path, "allow_overwrite": old is not None, **site.body}
        source = Source.of_bytes(webftp.file_name(path), new)
        await webftp.upload(
            call, source, "expected_sha256 from a whole read, or allow_overwrite", **body
        )
        return Result(data)


async def _replace(site: Site, path: str, old: bytes, new: bytes, data: Json) -> Result:
    call, who = site.call, site.body.copy()
    server_id = who.pop("server")
    host = call.found.get(server_id) or Host(server_id.lower(), server_id.lower())
    await call.session.identity.require_mfa(call.api.target, "command")
    old_base64, new_base64 = (base64.b64encode(content).decode() for content in (old, new))
    job = Write(path=path, who=who, old_base64=old_base64, new_base64=new_base64)
    run = await open_run(call, job, [host])
    await run.advance()
    (outcome,) = (digest.outcome for digest in run.results().values())
    ids = {"run_id": run.id, "command_id": outcome.command_id}
    if outcome.status == "pending_approval":
        step = f"Tell the user. Once approved, the write finishes by itself. {RESUME}"
        return pending("COMMAND_AWAITING_APPROVAL", str(outcome.message), step, **ids)
    if outcome.status in OUTSTANDING:
        message = str(run.stopped_by or outcome.message or "The write has not ended.")
        return Result(status="running", message=message, next_action=RESUME, **ids)
    if outcome.status != "unknown":
        run.expect_delivery(Delivery.FINAL)
    if outcome.status == "success":
        return Result(data, run_id=run.id)
    failure = GatewayError(
        str(outcome.message), code=outcome.error_code or "", next_action=outcome.next_action or ""
    )
    return Result(status="error", **failure.fields(), **ids)


@mcp_tool_handler(
    DESTRUCTIVE,
    mfa="webftp",
    writes_file=True,
    runs_command=("validate", "then"),
    asks=ASKS,
    waits=True,
    everyday=True,
    fans_out=True,
)
async def edit_remote_file(
    call: Call,
    hosts: Hosts,
    path: RemoteFile,
    old: Annotated[str, MinLen(1), MaxLen(MAX_WRITE_BYTES), "Exact text that occurs once"],
    new: Annotated[str, MaxLen(MAX_WRITE_BYTES)],
    replace_all: bool = False,
    validate: Annotated[Line, "Command; if it fails, the old file is put back"] = "",
    then: Annotated[Line, "Command to run after, such as a reload"] = "",
    dry_run: DryRun = False,
    batch_size: BatchSize | None = None,
    max_failures: MaxFailures | None = None,
    again: Again = False,
    **who: Unpack[ActingAs],
) -> Result:
    """Replace text in a file on one host or many, keeping every other byte, and show each distinct
    diff. undo_remote_edit(run_id) reverts it.
    """
    if old == new:
        raise InvalidArgument("new", "is the same as old")
    if max_failures and not batch_size:
        raise InvalidArgument("max_failures", "needs batch_size: all hosts start at once otherwise")
    commands = {"validate": validate.strip(), "then": then.strip()}
    job = Edit(
        path=path, who=call.acting_as(who), old=old, new=new, replace_all=replace_all, **commands
    )
    if dry_run:
        return await _preview(call, hosts, job)
    await call.session.identity.require_mfa(call.api.target, "command")
    requests = len(hosts) * (job.requests_per_host + (1 if job.then else 0))
    await refuse_over_quota(call, requests, "Edit fewer hosts an hour.")
    rollout = Rollout(batch_size, max_failures or (1 if batch_size else None))
    run = await open_run(call, job, hosts, rollout, again)
    await run.advance()
    return report(run)


async def _preview(call: Call, hosts: list[Host], job: Edit) -> Result:
    transfers = asyncio.Semaphore(TRANSFERS_AT_ONCE)

    async def diff_on(host: Host, site: Site) -> Outcome:
        async with transfers:
            old, new = await job.planned(site)
            diff = await asyncio.to_thread(file_diff, old, new, call.cleaner.text, job.diff_context)
        return Outcome("success", output=diff, is_exact=True)

    outcomes = await sweep(call, hosts, job.who, diff_on, requests_per_host=3)
    return sweep_report(call, outcomes, note="A dry run: nothing was written or run.")


@mcp_tool_handler(DESTRUCTIVE, mfa="webftp", writes_file=True, asks=ASKS, waits=True, everyday=True)
async def undo_remote_edit(
    call: Call, run_id: RunId, work_session_id: WorkSessionId | None = None
) -> Result:
    """Put back the bytes from before an edit or write of the last seven days, except where the
    file has changed since, and run its `then` again. The rest of that run is given up.
    """
    earlier = await load_run(call, run_id)
    if not isinstance(done := earlier.job, FileChange):
        raise InvalidArgument("run_id", "is a run of commands, which cannot be undone")
    for power in done.powers():
        call.session.view.require(power, "Undoing this run")
    await earlier.look()
    if earlier.stopped_by:
        raise earlier.stopped_by
    changed, under_way = _changed_hosts(earlier)
    if under_way:
        call.notes["not_undone"] = (
            f"The write on {folded(under_way)} is held or under way, and may still happen. Have it "
            "rejected, or undo again once it has ended."
        )
    if not changed:
        raise Refused(
            "That run has changed no file, so there is nothing to undo.", code="no_change"
        )

    session = call.acting_as({"work_session_id": work_session_id or ""})["work_session"]
    job = Undo(
        path=done.path,
        who=done.who | ({"work_session": session} if session else {}),
        then=done.then,
        run_id=earlier.id,
        keys={host.id: earlier.turns[host].recall(READ) for host in changed},
    )
    run = await open_run(call, job, changed, Rollout(earlier.rollout.batch_size))
    await earlier.steps.cancel()
    await run.advance()
    result = report(run)
    if under_way and result.status == "success":
        result.status = "failed"
    return result


def _changed_hosts(run: Run) -> tuple[list[Host], list[Host]]:
    """Those whose file is or may be changed, and those whose swap has not ended."""
    changed, under_way = [], []
    for host, digest in run.results().items():
        steps, outcome = run.turns[host].steps, digest.outcome
        if SWAP not in steps:
            continue
        is_at_the_swap = THEN not in steps and outcome.command_id == steps[SWAP].command_id
        if outcome.status in OUTSTANDING and is_at_the_swap:
            under_way.append(host)
        elif outcome.status not in ("failed", "error") or outcome.error_code not in _NOT_WRITTEN:
            changed.append(host)
    return changed, under_way


_NOT_WRITTEN = frozenset(
    {
        *("validation_failed", "file_changed", "not_a_file", "not_writable", "write_failed"),
        *("host_busy", "unsafe_write"),
    }
)
