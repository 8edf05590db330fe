"""Work sessions and approval requests."""

import time
import uuid

from simulator.access import SESSIONS
from simulator.web import (
    Json,
    Refusal,
    Request,
    cursor_page,
    filtered,
    iso,
    numbered_page,
    require,
    route,
    seconds_of,
)
from simulator.world import World

APPROVALS = "approvals/approvals"
_QUEUES = ("pending_modification_request", "pending_extension_request")


def request_approval(world: World, kind: str, description: str, **data: object) -> Json:
    asked = {"request_type": kind, "description": description, "request_data": data}
    return world.add(APPROVALS, **asked, status="pending", requested_by=world.me)


def decide(world: World, request_id: str, verdict: str) -> None:
    """Approve, reject or cancel a request, with all that follows from it."""
    approval = world.get(APPROVALS, request_id)
    if approval["status"] != "pending":
        raise Refusal(400, detail="The request is not pending.")
    approval |= {"status": verdict, "reviewed_at": iso(time.time())}
    data, approved = approval.get("request_data", {}), verdict == "approved"
    if "command" in data:
        world.commands[data["command"]].release(world, approved)
    elif "changes" in data:
        session = world.get(SESSIONS, data["session"])
        session |= dict.fromkeys(_QUEUES) | (data["changes"] if approved else {})
    elif "session" in data:
        world.get(SESSIONS, data["session"])["status"] = "active" if approved else verdict
    elif approved and "policy" in data:
        world.add("sudo/policies", **data["policy"])


def _expanded(world: World, fields: Json) -> Json:
    if "expires_at" in fields:
        seconds_of(fields["expires_at"], "expires_at")
    if "servers" in fields:
        fields["servers"] = [world.host(server).ref for server in fields["servers"]]
    for policy in fields.get("sudo_policies", ()):
        policy.setdefault("id", str(uuid.uuid4()))
    return fields


def _in_state(world: World, session_id: str, *states: str) -> Json:
    session = world.get(SESSIONS, session_id)
    if session["status"] not in states:
        raise Refusal(400, "work_session_not_usable")
    return session


def _queue(
    world: World, session: Json, queue: str, changes: Json, reason: str = ""
) -> tuple[int, Json]:
    if any(session.get(name) for name in _QUEUES):
        raise Refusal(400, "work_session_mod_already_pending")
    about = f"Change {', '.join(changes)} of: {session['description']}. {reason}".strip()
    asked = request_approval(
        world, "work_session_mod", about, session=session["id"], changes=changes
    )
    session[queue] = {"id": asked["id"]}
    return 202, session


@route("POST", f"{SESSIONS}/")
def create_session(world: World, request: Request) -> tuple[int, Json]:
    require(request.body, "description", "scopes", "servers", "expires_at")
    fields = {"title": "", "sudo_policies": [], **_expanded(world, request.body)}
    session = world.add(SESSIONS, **fields, status="pending", assigned_user=world.me)
    asked = request_approval(world, "work_session", session["description"], session=session["id"])
    session["approval_request_id"] = asked["id"]
    return 201, session


@route("PATCH", f"{SESSIONS}/*/")
def change_session(world: World, request: Request, session_id: str) -> tuple[int, Json]:
    session = _in_state(world, session_id, "pending", "approved", "active")
    changes = _expanded(world, request.body)
    if session["status"] != "pending":
        changes.pop("expires_at", None)
        if changes.keys() - {"title"}:
            return _queue(world, session, _QUEUES[0], changes)
    session |= changes
    return 200, session


@route("POST", f"{SESSIONS}/*/extend/")
def extend_session(world: World, request: Request, session_id: str) -> tuple[int, Json]:
    session = _in_state(world, session_id, "approved", "active")
    if not request.body.get("reason"):
        raise Refusal(400, "work_session_extension_reason_required")
    later = _expanded(world, {"expires_at": request.body.get("expires_at")})
    return _queue(world, session, _QUEUES[1], later, request.body["reason"])


@route("POST", f"{SESSIONS}/*/complete/")
def complete_session(world: World, request: Request, session_id: str) -> Json:
    session = _in_state(world, session_id, "approved", "active")
    session |= {"status": "completed", "completed_at": iso(time.time())}
    return session


@route("POST", f"{SESSIONS}/*/revoke/")
def revoke_session(world: World, request: Request, session_id: str) -> Json:
    session = _in_state(world, session_id, "approved", "active")
    session |= {"status": "revoked", "completed_at": iso(time.time())}
    return session


@route("POST", f"{SESSIONS}/*/cancel/")
def cancel_session(world: World, request: Request, session_id: str) -> Json:
    session = _in_state(world, session_id, "pending")
    decide(world, session["approval_request_id"], "cancelled")
    return session


@route("POST", f"{SESSIONS}/*/analyze/")
def analyze_session(world: World, request: Request, session_id: str) -> Json:
    _in_state(world, session_id, "completed", "expired", "revoked")
    return world.add("history/session-analyses", work_session=session_id, status="pending")


@route("GET", f"{SESSIONS}/*/timeline/")
def timeline(world: World, request: Request, session_id: str) -> Json:
    world.get(SESSIONS, session_id)
    rows = [
        {"type": "command", "id": command.record["id"], "line": command.record["line"]}
        | {"timestamp": command.record["added_at"], "server_id": command.host.record["id"]}
        for command in world.commands.values()
        if command.record["work_session"] == {"id": session_id}
    ]
    return cursor_page(request, rows, 100, 500) if "cursor" in request.query else {"results": rows}


@route("GET", f"{SESSIONS}/*/records/")
def terminal_records(world: World, request: Request, session_id: str) -> Json:
    added = world.get(SESSIONS, session_id)["added_at"]
    rows = [
        {"added_at": added, "record": f"\x1b[32m$\x1b[0m echo {n}\r\n{n}\r\n"} for n in range(20)
    ]
    return cursor_page(request, rows, 8, 16)


@route("GET", f"{APPROVALS}/-/")
def own_requests(world: World, request: Request) -> Json:
    own = [row for row in world.rows(APPROVALS) if row["requested_by"] == request.caller.user]
    return numbered_page(request, filtered(request, own))


@route("POST", f"{APPROVALS}/*/*/")
def act_on_request(world: World, request: Request, request_id: str, action: str) -> Json:
    if action != "cancel":
        raise Refusal(403, detail="Requests are decided in the console.")
    decide(world, request_id, "cancelled")
    return world.get(APPROVALS, request_id)


@route("POST", "sudo/policy-requests/")
def request_policy(world: World, request: Request) -> tuple[int, Json]:
    require(request.body, "servers", "commands", "reason")
    return 201, request_approval(world, "sudo_policy", request.body["reason"], policy=request.body)
