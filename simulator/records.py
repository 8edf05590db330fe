"""Everything that is mostly a table: list, read, create, change, delete, and a few actions."""

import secrets
import time
from dataclasses import dataclass, field
from functools import partial

from simulator import inventory
from simulator.seed import pem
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
)
from simulator.world import World

__all__ = ["inventory", "route_tables"]  # importing a module registers its routes

TOKENS, CSRS, REVOCATIONS = "auth/tokens", "cert/sign-requests", "cert/revoke-requests"
_REQUESTED = {"status": "requested"}


@dataclass(frozen=True)
class Table:
    required: str | None = None
    """The fields that a create needs; None where there is no create."""
    unique: str = ""
    defaults: Json = field(default_factory=dict)
    by_cursor: bool = False


TABLES = {
    "iam/users": Table("username email", "username"),
    "iam/groups": Table("name", "name"),
    "iam/memberships": Table("group user"),
    "iam/applications": Table("name"),
    "servers/notes": Table("server content"),
    "servers/registration-tokens": Table("name", defaults={"enabled": True}),
    "alerts": Table(),
    "metrics/alert-rules": Table("name target", "name", {"severity": "warning"}),
    "metrics/rule-overrides": Table("server rule", defaults={"enabled": True}),
    "events/events": Table(),
    "events/subscriptions": Table("channel event_type"),
    "security/command-acl": Table("command"),
    "security/server-acl": Table("server"),
    "security/file-acl": Table("path action"),
    "audit/activity": Table(by_cursor=True),
    "history/logs": Table(by_cursor=True),
    "history/webftp-logs": Table(by_cursor=True),
    "history/session-analyses": Table(),
    "approvals/approvals": Table(),
    "sudo/policies": Table(),
    "work-sessions/sessions": Table(),
    "websh/sessions": Table(),
    "webftp/sessions": Table("server"),
    "webftp/uploads": Table(),
    "webftp/downloads": Table(),
    "notifications/webhooks": Table("name url owner"),
    "packages/system/entries": Table("name"),
    "packages/python/entries": Table("name"),
    "cert/authorities": Table("name domain", defaults={"instruction": "simulated set-up secret"}),
    CSRS: Table("", defaults=_REQUESTED),
    "cert/certificates": Table(),
    REVOCATIONS: Table("certificate", defaults=_REQUESTED),
    TOKENS: Table("name", "name", {"enabled": True}),
}


def _public(row: Json) -> Json:
    return {name: value for name, value in row.items() if name != "key"}


def _with_refs(world: World, body: Json) -> Json:
    return body | {name: world.host(body[name]).ref for name in ("server", "agent") if name in body}


def _with_new_key(world: World, token: Json) -> Json:
    world.tokens.pop(token.get("key", ""), None)
    token["key"] = world.issue_token()
    return token


def _require_access(name: str, world: World) -> None:
    if name == "approvals/approvals" and world.variants.approvals_need_superuser:
        raise Refusal(403, detail="You do not have permission to perform this action.")


def list_rows(name: str, world: World, request: Request) -> Json:
    if name == "alerts":
        request.query.setdefault("resolved", "false")
    _require_access(name, world)
    rows = filtered(request, world.rows(name))
    if request.query.get("is_connectable") == "true":
        rows = [row for row in rows if not row["closed_at"] and row["user"] == request.caller.user]
    if TABLES[name].by_cursor:
        return cursor_page(request, rows)
    return numbered_page(request, rows, _public)


def create_row(name: str, world: World, request: Request) -> tuple[int, Json]:
    table, body = TABLES[name], request.body
    require(body, *(table.required or "").split())
    if table.unique and any(row[table.unique] == body[table.unique] for row in world.rows(name)):
        raise Refusal(400, "", **{table.unique: ["This one is already taken."]})
    row = world.add(name, **table.defaults | _with_refs(world, body))
    if name == TOKENS:
        _with_new_key(world, row)
    elif name == "servers/registration-tokens":
        row["key"] = secrets.token_hex(20)
    elif name == CSRS:
        row["common_name"] = (body["domain_list"] or body["ip_list"])[0]
        where = {"submit_url": f"{world.url}/api/{CSRS}/{row['id']}/submit/"}
        if world.variants.submit_url_only_on_create:
            return 201, row | where
        row |= where
    return 201, row


def read_row(name: str, world: World, request: Request, row_id: str) -> Json:
    _require_access(name, world)
    return _public(world.get(name, row_id))


def change_row(name: str, world: World, request: Request, row_id: str) -> Json:
    world.get(name, row_id).update(_with_refs(world, request.body))
    return read_row(name, world, request, row_id)


def delete_row(name: str, world: World, request: Request, row_id: str) -> None:
    world.tokens.pop(world.get(name, row_id).get("key", ""), None)
    del world.tables[name][row_id]


@route("POST", "websh/sessions/*/*/")
def close_terminal(world: World, request: Request, terminal_id: str, action: str) -> Json:
    terminal = world.get("websh/sessions", terminal_id)
    if action != "force-close" and terminal["user"] != request.caller.user:
        raise Refusal(403, detail="This is someone else's session.")
    terminal["closed_at"] = iso(time.time())
    return terminal


@route("POST", "alerts/*/acknowledge/")
def acknowledge(world: World, request: Request, alert_id: str) -> Json:
    alert = world.get("alerts", alert_id)
    if alert["acknowledged"]:
        raise Refusal(400, detail="You have already acknowledged this alert.")
    alert |= {"acknowledged": True, "dismissed": request.body["action_type"] == "dismissed"}
    return alert


@route("GET", "metrics/alert-rules/*/recipients/")
def recipients(world: World, request: Request, rule_id: str) -> Json:
    world.get("metrics/alert-rules", rule_id)
    return {"email": [world.me["email"]], "slack_channel": False}


@route("POST", "metrics/alert-rules/preview/")
def preview(world: World, request: Request) -> Json:
    servers = request.body.get("servers", [])
    if len(servers) > 20:
        raise Refusal(400, "metrics_alert_rule_preview_too_many_servers")
    return {"servers": [{"server": world.host(key).ref, "would_fire": 0} for key in servers]}


@route("POST", "workspaces/users/invite/")
def invite(world: World, request: Request) -> tuple[int, Json]:
    return 201, world.add("invitations", **request.body)


@route("POST", "iam/applications/*/system-users/")
@route("POST", "iam/applications/*/system-users/unassign/")
def bind_accounts(world: World, request: Request, app_id: str) -> Json:
    app, named = world.get("iam/applications", app_id), request.body["system_user_ids"]
    others = [key for key in app.get("system_users", []) if key not in named]
    app["system_users"] = others if request.path.endswith("unassign/") else others + named
    return app


@route("POST", "security/server-acl/bulk/")
def grant_servers(world: World, request: Request) -> tuple[int, list[Json]]:
    refs = [world.host(key).ref for key in request.body.pop("servers")]
    return 201, [world.add("security/server-acl", server=ref, **request.body) for ref in refs]


@route("POST", "security/server-acl/bulk/delete/")
def revoke_servers(world: World, request: Request) -> Json:
    servers, table = request.body.pop("servers"), world.tables["security/server-acl"]
    doomed = [
        row_id
        for row_id, row in table.items()
        if row["server"]["id"] in servers and request.body.items() <= row.items()
    ]
    return {"deleted": [table.pop(row_id)["id"] for row_id in doomed]}


@route("GET", "cert/authorities/*/crl/")
def crl(world: World, request: Request, ca_id: str) -> Json:
    world.get("cert/authorities", ca_id)
    return {"crl_text": pem("X509 CRL")}


@route("PATCH", f"{CSRS}/*/submit/")
def submit_csr(world: World, request: Request, csr_id: str) -> Json:
    return change_row(CSRS, world, request, csr_id)


@route("POST", "cert/*/*/*/")
def judge(world: World, request: Request, kind: str, row_id: str, action: str) -> Json:
    row, signing = world.get(f"cert/{kind}", row_id), f"cert/{kind}" == CSRS
    if row["status"] not in ("requested", "failed"):
        raise Refusal(400, detail="It has been decided already.")
    row["status"] = "denied" if action == "deny" else "signed" if signing else "revoked"
    if row["status"] == "signed":
        issued = {"common_name": row["common_name"], "crt_text": pem("CERTIFICATE")}
        world.add("cert/certificates", csr=row_id, is_revoked=False, **issued)
    elif row["status"] == "revoked":
        world.get("cert/certificates", row["certificate"])["is_revoked"] = True
    return row


@route("GET", f"{TOKENS}/scopes/")
def scopes(world: World, request: Request) -> Json:
    resources = [{"name": name, "actions": ["read", "create"]} for name in ("server", "command")]
    return {"resources": resources, "wildcards": ["*"]}


@route("GET", f"{TOKENS}/presets/")
def presets(world: World, request: Request) -> list[Json]:
    return [{"name": "read_only", "scopes": ["server:read"]}]


@route("POST", f"{TOKENS}/*/rotate/")
def rotate(world: World, request: Request, token_id: str) -> Json:
    return _with_new_key(world, world.get(TOKENS, token_id))


@route("POST", f"{TOKENS}/*/duplicate/")
def duplicate(world: World, request: Request, token_id: str) -> tuple[int, Json]:
    original = world.get(TOKENS, token_id)
    name = request.body.get("name") or f"{original['name']} (copy)"
    copy = world.add(TOKENS, name=name, enabled=True, scopes=original.get("scopes"))
    return 201, _with_new_key(world, copy)


def route_tables() -> None:
    """Called last, since a route of any other module comes before these."""
    for name, table in TABLES.items():
        route("GET", f"{name}/")(partial(list_rows, name))
        route("GET", f"{name}/*/")(partial(read_row, name))
        if table.required is not None:
            route("POST", f"{name}/")(partial(create_row, name))
            route("PATCH", f"{name}/*/")(partial(change_row, name))
            route("DELETE", f"{name}/*/")(partial(delete_row, name))
