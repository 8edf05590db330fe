"""Who is calling, and the gates that they must pass: MFA and work sessions."""

import math
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase

from simulator.host import Host
from simulator.web import Json, Limits, Principal, Refusal, Request, Throttled, route, seconds_of
from simulator.world import World

SESSIONS = "work-sessions/sessions"
HOUR_S = 3600
_ACTIONS = {"GET": "read", "POST": "create", "DELETE": "delete"}
_OPEN_CATALOGS = ("/api/auth/tokens/scopes/", "/api/auth/tokens/presets/")


def authenticate(world: World, request: Request) -> Principal:
    offered = request.headers.get("authorization", "")
    if offered.startswith("Bearer "):
        claims = world.tenant.verify(offered.removeprefix("Bearer "))
        caller = Principal("jwt", world.me, claims, claims.get("sub", "")) if claims else None
    else:
        caller = world.tokens.get(offered.removeprefix("token=").strip('"'))
    if caller is None:
        raise Refusal(401, detail="Invalid token.")
    for_people = request.path.startswith(("/api/auth/tokens/", "/api/workspaces/security/"))
    if caller.kind in ("personal", "service") and for_people and request.path not in _OPEN_CATALOGS:
        raise Refusal(403, detail="You do not have permission to perform this action.")
    _spend(caller.limits)
    scope = _scope_of(request)
    if scope and not _allows(caller.limits.scopes, scope):
        raise Refusal(403, detail=f"The token lacks the scope {scope}.")
    return caller


def _allows(patterns: Sequence[str], text: str) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)


def _spend(limits: Limits) -> None:
    if limits.hourly_quota is None:
        return
    now = time.time()
    while limits.spent and limits.spent[0] <= now - HOUR_S:
        limits.spent.popleft()
    if len(limits.spent) >= limits.hourly_quota:
        raise Throttled(math.ceil(min(limits.spent, default=now) + HOUR_S - now))
    limits.spent.append(now)


def _scope_of(request: Request) -> str | None:
    """Alpacon's own names are known only for servers and commands; the rest follow their form."""
    if request.path == "/api/auth/whoami/":
        return None
    area = request.path.removeprefix("/api/").replace("events/commands", "commands").split("/")[0]
    return f"{area.removesuffix('s')}:{_ACTIONS.get(request.method, 'update')}"


def check_acl(request: Request, host: Host, line: str = "", paths: Sequence[str] = ()) -> None:
    limits = request.caller.limits
    if not (
        _allows(limits.servers, host.name)
        and (not line or _allows(limits.commands, line))
        and all(_allows(limits.paths, path) for path in paths)
    ):
        raise Refusal(403, "api_token_acl_not_allowed")


def gate(world: World, request: Request, scope: str) -> Json | None:
    """The work session under which a JWT caller acts. Tokens are not gated."""
    if request.caller.kind != "jwt":
        return None
    rules = world.settings["security"]
    if rules["mfa_required"] and scope in rules["mfa_required_actions"]:
        ages = world.tenant.mfa_ages(request.caller.claims, rules["allowed_mfa_methods"])
        if not any(0 <= age < rules["mfa_timeout"] for age in ages):
            raise Refusal(401, "auth_mfa_required", source=scope)

    session = world.tables[SESSIONS].get(request.body.get("work_session", ""))
    if session is None:
        raise Refusal(403, "work_session_required")
    checks = {
        "assignee_mismatch": session["assigned_user"]["id"] == request.caller.user["id"],
        "not_active": session["status"] not in ("pending", "approved"),
        "not_usable": session["status"] == "active",
        "expired": seconds_of(session["expires_at"], "expires_at") > time.time(),
        "scope_not_allowed": scope in session["scopes"],
        "server_not_allowed": request.body.get("server") in [s["id"] for s in session["servers"]],
    }
    if failed := next((name for name, passed in checks.items() if not passed), None):
        raise Refusal(403, f"work_session_{failed}")
    return session


def may_sudo(session: Json | None, line: str) -> bool:
    command = line.partition("sudo ")[2]
    return any(
        policy.get("allow_bypass_mfa") and fnmatchcase(command, pattern)
        for policy in (session["sudo_policies"] if session else ())
        for pattern in policy["commands"]
    )


@route("GET", "auth/whoami/")
def whoami(world: World, request: Request) -> Json:
    if request.caller.kind == "service":
        application = {"name": "pipeline-1", "service_type": "ci_cd", "username": "pipeline"}
        who = {"principal_type": "application", "application": application}
    else:
        who = {"principal_type": "user", "user": world.get("iam/users", world.me["id"])}
    return who | {"auth": {"scopes": list(request.caller.limits.scopes)}}


@route("GET", "iam/users/-/")
def current_user(world: World, request: Request) -> Json:
    return world.get("iam/users", None if request.caller.kind == "service" else world.me["id"])


@route("GET", "workspaces/*/-/")
def read_settings(world: World, request: Request, kind: str) -> Json:
    return world.settings[kind]


@route("PATCH", "workspaces/preferences/-/")
def change_preferences(world: World, request: Request) -> Json:
    world.settings["preferences"] |= request.body
    return world.settings["preferences"]


@route("GET", "workspaces/security/-/mfa-methods/")
def mfa_methods(world: World, request: Request) -> Json:
    return {"allowed_mfa_methods": world.settings["security"]["allowed_mfa_methods"] or ["otp"]}
