"""The demo's approval page, which stands in for the Alpacon console."""

from pathlib import Path
from typing import Any

from starlette.responses import HTMLResponse

from simulator.access import SESSIONS
from simulator.approvals import APPROVALS, decide
from simulator.web import Json, Request, not_found, route
from simulator.world import World

PAGE = Path(__file__).with_suffix(".html")


@route("GET", "/console")
def page(world: World, request: Request) -> HTMLResponse:
    return HTMLResponse(PAGE.read_text("utf-8"))


@route("GET", "/console/rows")
def rows(world: World, request: Request) -> list[Json]:
    """Oldest first, since the page only ever adds to its end."""
    return [_row(world, approval) for approval in reversed(world.rows(APPROVALS))]


@route("POST", "/console/*/*")
def decide_once(world: World, request: Request, request_id: str, verdict: str) -> Json:
    """The first decision stands, so a second click changes nothing."""
    if verdict not in ("approved", "rejected"):
        raise not_found()
    approval = world.get(APPROVALS, request_id)
    if approval["status"] == "pending":
        decide(world, request_id, verdict)
    return _row(world, approval)


def _row(world: World, approval: Json) -> Json:
    return {
        "id": approval["id"],
        "status": approval["status"],
        "kind": str(approval.get("request_type")).replace("_", " "),
        "facts": {name: _words(value) for name, value in _facts(world, approval).items() if value},
    }


def _facts(world: World, approval: Json) -> Json:
    """What a person needs to know to decide."""
    data = approval.get("request_data") or {}
    if "command" in data:
        command = world.commands[data["command"]].record
        return {
            "Command": command["line"],
            "Script": (command.get("file") or {}).get("content"),
            "Host": command["server"],
            "Account": command.get("username") or f"{_words(approval['requested_by'])}'s own",
            "Purpose": command.get("purpose") or "None was given.",
        }
    asked = data.get("changes") or data.get("policy") or {}
    if "session" in data and not asked:
        asked = world.get(SESSIONS, data["session"])
    return {
        "Purpose": approval.get("description"),
        "Asked by": approval.get("requested_by"),
        "Scopes": asked.get("scopes"),
        "Hosts": [_server(world, server) for server in asked.get("servers", ())],
        "With sudo": asked.get("commands")
        or [policy.get("commands") for policy in asked.get("sudo_policies", ())],
        "Until": asked.get("expires_at") or asked.get("valid_until"),
    }


def _server(world: World, server: Any) -> Any:
    return world.hosts[server].ref if isinstance(server, str) and server in world.hosts else server


def _words(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_words, value))
    return str(value.get("name") or value.get("username") if isinstance(value, dict) else value)
