"""Beginning a run, joining one that a call repeats, and finding one by its id."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from tools.alpacon.hosts import Host, folded, hosts_by_id
from tools.alpacon.runs.job import JOBS, OUTSTANDING, Job, Rollout
from tools.alpacon.runs.run import Run
from utils.errors import Refused
from utils.handler.call import Call
from utils.handler.confirmation import confirm, will_ask
from utils.journal.runs import RECENT_S, Delivery, Draft, Entry, Opened, RunBook
from utils.journal.steps import Steps

UNASKED_HOSTS = 10
ASKS = "on more than ten hosts"
"""For the declaration of a tool that opens a run."""
_NAMES_IN_QUESTION = 200


def run_book(call: Call) -> RunBook:
    target = call.api.target
    owner = " ".join([call.session.identity.user, target.region, target.workspace, target.url])
    return RunBook(call.session.runtime.journal, owner)


def when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def open_run(
    call: Call, job: Job, hosts: Sequence[Host], rollout: Rollout | None = None, again: bool = False
) -> Run:
    """The run that this call repeats, or else a new one, confirmed if it must be."""
    book, rollout = run_book(call), rollout or Rollout()
    plan = {"job": asdict(job), "rollout": asdict(rollout)}
    named = [(host.id, host.name) for host in hosts]
    draft = Draft(job.kind, job.identity(), job.reach(), plan, named, rollout.max_failures)
    unasked: int | None = UNASKED_HOSTS
    over: set[str] = set()

    def joins(entry: Entry) -> bool:
        # A call is new only if it arrived after the answer, however long it took to get here.
        is_answered = entry.delivery is Delivery.FINAL and not _arrived_before_answer(call, entry)
        return not (again or is_answered or entry.id in over)

    while True:
        opened = await book.open(draft, joins=joins, unasked_hosts=unasked)
        if not isinstance(opened, Opened):
            await confirm_run(call, job, hosts, opened.earlier_hosts)
            unasked = None
        elif opened.is_new:
            return Run(call, book, opened.entry, job, hosts)
        elif run := await _join(call, book, opened.entry, job):
            run.grep = rollout.grep
            return run
        else:
            over.add(opened.entry.id)


async def _join(call: Call, book: RunBook, entry: Entry, job: Job) -> Run | None:
    if await _is_over(call, book, entry):
        return None
    # The repeat's own job, since it may bring a work session or a purpose that was lacking.
    run = await _resumed(call, book, entry, job)
    call.notes["joined"] = (
        f"This repeats the call of {when(entry.created_at)}, so this is that one's result and "
        "nothing was sent twice. again=true runs it anew."
    )
    return run


def _arrived_before_answer(call: Call, entry: Entry) -> bool:
    return call.clock.arrived_at < entry.delivered_at


async def _is_over(call: Call, book: RunBook, entry: Entry) -> bool:
    """A run that nobody is waiting for is joined only while Alpacon shows it unfinished."""
    is_awaited = entry.delivery is Delivery.NONE and entry.idle_s < RECENT_S
    if is_awaited or _arrived_before_answer(call, entry):
        return False
    run = await _resumed(call, book, entry)
    await run.look()
    return not (OUTSTANDING | {"unknown"}).intersection(run.counts())


async def load_run(call: Call, run_id: str) -> Run:
    book = run_book(call)
    return await _resumed(call, book, await book.find(run_id.strip().lower()))


def job_of(entry: Entry) -> Job:
    if entry.kind not in JOBS:
        raise Refused(
            f"The toolset that this run ({entry.kind}) belongs to is switched off in this gateway.",
            code="switched_off",
        )
    return JOBS[entry.kind](**entry.plan["job"])


async def _resumed(call: Call, book: RunBook, entry: Entry, job: Job | None = None) -> Run:
    job = job or job_of(entry)
    await call.session.identity.require_mfa(call.api.target, job.mfa)
    named, steps = await Steps(book, entry.id).load()
    return Run(call, book, entry, job, [Host(*host) for host in named], steps)


async def confirm_run(
    call: Call, job: Job, hosts: Sequence[Host], earlier_hosts: int = 0, remark: str = ""
) -> None:
    verb, details = job.question()
    if will_ask(call) and all(host.name == host.id for host in hosts):
        hosts = await hosts_by_id(call.api, [host.id for host in hosts])
    names = folded(hosts)
    if len(names) > _NAMES_IN_QUESTION:
        names = f"{names[:_NAMES_IN_QUESTION]}… and more"
    if earlier_hosts:
        remark = f"The same reached {earlier_hosts} other host(s) in the last ten minutes."
    count = f"{len(hosts):,} host{'' if len(hosts) == 1 else 's'}"
    await confirm(call, f"{verb} on {count} ({names})", f"{details} {remark}".strip())
