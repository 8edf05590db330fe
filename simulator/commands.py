"""Commands, from submission through assessment and holds to their output."""

import re
import time
import uuid
from operator import itemgetter

from simulator.access import check_acl, gate, may_sudo
from simulator.approvals import APPROVALS, request_approval
from simulator.command import Command
from simulator.host import DEFAULT_ACCOUNT, Host
from simulator.web import (
    Json,
    Refusal,
    Request,
    filtered,
    iso,
    not_found,
    numbered_page,
    require,
    route,
    seconds_of,
)
from simulator.world import World

RESULT_CHARS = 2**20
PURPOSE_S = 60
_INLINE_SECRET = re.compile(r"PGPASSWORD=|mysql.* -p\S|://\w+:\w+@")
_ONLY_IN_ROWS = ("username", "groupname")
_GRANT_STATES = {"pending": "pending_approval", "approved": "authorized", "cancelled": "expired"}


def _assess(world: World, command: Command, may_ask_purpose: bool = False) -> None:
    if world.policy.denies(command):
        command.state = "denied"
    elif not world.policy.holds(command):
        command.start(world)
    elif may_ask_purpose:
        command.state, command.due_at = "awaiting_purpose", time.time() + PURPOSE_S
    else:
        command.state = "awaiting_approval"
        about = f"{command.host.name}: {command.record['line']}"
        request_approval(world, "command", about, command=command.id)


def _judge_sudo(world: World, command: Command, session: Json | None) -> None:
    if may_sudo(session, command.record["line"]):
        return
    if "sudo " not in command.line or not world.policy.sudo_needs_approval(command):
        command.sudo_denial = "SUDO_NO_WORKSESSION_POLICY"
        return
    about = f"{command.host.name}: {command.line}"
    for grant in world.rows(APPROVALS):
        is_for_this = (grant["request_type"], grant["description"]) == ("sudo", about)
        if is_for_this and grant["status"] == "approved" and not grant.get("used"):
            grant["used"] = True
            return
    command.sudo_denial = "SUDO_APPROVAL_REQUIRED"
    command.sudo_request = request_approval(world, "sudo", about)


def _state(world: World, command: Command) -> Json:
    now, run = time.time(), command.run
    if command.state in ("awaiting_purpose", "scheduled") and now >= command.due_at:
        _assess(world, command)
    state: Json = dict.fromkeys(("success", "exit_code", "result", "handled_at", "error_phase"))
    if command.ends_at is None or not command.has_ended(time.time() - world.variants.record_lag_s):
        expires_at = iso(command.due_at) if command.state == "awaiting_purpose" else None
        return state | {"status": command.state, "purpose_expires_at": expires_at}
    if (grant := command.sudo_request) and world.variants.reports_sudo_grants:
        verdict = _GRANT_STATES.get(grant["status"], grant["status"])
        state["sudo_grant_status"] = "used" if grant.get("used") else verdict
    return state | {
        "status": "failed" if run.exit_code else "success",
        "success": not run.exit_code,
        "exit_code": run.exit_code,
        "error_phase": command.error_phase,
        "result": "" if world.variants.output_in == "chunks" else _capped(run.output),
        "elapsed_time": run.seconds,
        "handled_at": iso(command.ends_at),
    }


def record_of(world: World, command: Command) -> Json:
    fields = {name: value for name, value in command.record.items() if name not in _ONLY_IN_ROWS}
    return fields | _state(world, command)


def row_of(world: World, command: Command) -> Json:
    row = {"username": DEFAULT_ACCOUNT} | command.record | _state(world, command)
    row.pop("sudo_grant_status", None)
    if row["result"] and not world.variants.rows_hold_output:
        row["result"] = ""
    return row


def _capped(output: str) -> str:
    if len(output) <= RESULT_CHARS:
        return output
    half, missing = RESULT_CHARS // 2, len(output) - RESULT_CHARS
    return f"{output[:half]}\n... [{missing} bytes truncated] ...\n{output[-half:]}"


def _draft(world: World, host: Host, line: str, **fields: object) -> Command:
    added_at = fields.get("added_at") or iso(time.time())
    record = {
        "id": str(uuid.uuid4()),
        "shell": "internal",
        "line": line,
        "added_at": added_at,
        "scheduled_at": added_at,
        "server": host.ref,
        "requested_by": world.me,
        "work_session": None,
        **fields,
    }
    return Command(record, host)


def new_command(world: World, host: Host, line: str, **fields: object) -> Command:
    command = _draft(world, host, line, **fields)
    world.commands[command.id] = command
    return command


def _find(world: World, command_id: str) -> Command:
    if command_id not in world.commands:
        raise not_found()
    return world.commands[command_id]


@route("POST", "events/commands/")
def submit(world: World, request: Request) -> tuple[int, object]:
    body = request.body
    require(body, "server", *(() if "file" in body else ("shell", "line")))
    if body["server"].lower() not in world.hosts:
        raise Refusal(400, server=["No such server."])
    session = gate(world, request, "command")
    line = body.get("line") or f"{body['file']['interpreter']} {body['file']['path']}"
    if _INLINE_SECRET.search(line):
        raise Refusal(400, "command_inline_credential")
    kept = {k: v for k, v in body.items() if k not in ("server", "line", "work_session")}
    under = {"id": session["id"]} if session else None
    command = _draft(world, world.host(body["server"]), line, **kept, work_session=under)
    check_acl(request, command.host, line=line)
    if world.policy.refuses(command):
        raise Refusal(403, "api_token_acl_not_allowed")
    world.commands[command.id] = command
    _judge_sudo(world, command, session)
    if body.get("scheduled_at"):
        command.due_at = seconds_of(body["scheduled_at"], "scheduled_at")
        command.state = "scheduled"
    else:
        may_ask_purpose = bool(body.get("purpose_demand_supported") and not body.get("purpose"))
        _assess(world, command, may_ask_purpose)
    return 201, [command.record] if world.variants.submit_returns_array else command.record


@route("GET", "events/commands/")
def list_commands(world: World, request: Request) -> Json:
    ordering = request.query.get("ordering", "")
    if ordering.lstrip("-") not in ("added_at", "scheduled_at"):
        ordering = "-scheduled_at"
    records = filtered(request, [command.record for command in world.commands.values()], "search")
    if text := request.query.get("search", "").lower():
        records = [record for record in records if text in record["line"].lower()]
    records.sort(key=itemgetter(ordering.lstrip("-")))
    if ordering.startswith("-"):
        records.reverse()
    return numbered_page(request, records, lambda row: row_of(world, world.commands[row["id"]]))


@route("GET", "events/commands/*/")
def read_command(world: World, request: Request, command_id: str) -> Json:
    return record_of(world, _find(world, command_id))


@route("GET", "events/commands/*/chunks/")
def read_chunks(world: World, request: Request, command_id: str) -> Json:
    command = _find(world, command_id)
    if request.query.get("seq__lte") == "":
        raise Refusal(400, seq__lte=["Enter a number."])
    arrived = command.chunk_count(time.time() - world.variants.chunk_delay_s)
    if world.variants.output_in == "result":
        arrived = 0
    first, last = int(request.query.get("seq__gte", 0)), int(request.query.get("seq__lte", arrived))
    wanted = range(first, min(last + 1, arrived))
    backwards = request.query.get("ordering") == "-seq"
    return numbered_page(request, wanted[::-1] if backwards else wanted, command.chunk)


@route("POST", "events/commands/*/purpose/")
def state_purpose(world: World, request: Request, command_id: str) -> Json:
    require(request.body, "purpose")
    command = _find(world, command_id)
    if record_of(world, command)["status"] != "awaiting_purpose":
        raise Refusal(400, detail="No purpose is being asked for.")
    command.record["purpose"] = request.body["purpose"]
    _assess(world, command)
    return record_of(world, command)
