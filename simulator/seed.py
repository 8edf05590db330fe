"""A fleet of any size, with a few hosts in trouble, and a little of everything else."""

import time
import uuid

from simulator.host import Host
from simulator.web import Json, iso
from simulator.world import World

ROLES = ("web", "db", "api", "worker", "cache")
TROUBLE = {1: "disk", 2: "memory", 3: "offline"}  # of every hundred hosts
ALERTS = {
    "disk": ("critical", "metric_threshold", "Disk usage is over 90%"),
    "memory": ("warning", "metric_threshold", "Memory usage is over 85%"),
    "offline": ("critical", "server_disconnected", "The server is disconnected"),
}


def stable_id(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{name}.simulator.example"))


def pem(kind: str) -> str:
    return f"-----BEGIN {kind}-----\nc2ltdWxhdGVk\n-----END {kind}-----\n"


def populate(world: World, hosts: int, rows: int) -> None:
    """`rows` is how many records each ordinary list gets."""
    profile = {"username": "operator", "first_name": "Demo", "last_name": "Operator"}
    me = _user(world, **profile, is_superuser=True)
    world.me = {"id": me["id"], "name": "Demo Operator", "email": me["email"]}
    groups = {
        role: world.add("iam/groups", name=role, display_name=role.title(), num_members=1)
        for role in ROLES
    }
    for index in range(hosts):
        _add_host(world, index, groups[ROLES[index % len(ROLES)]])
    fleet = list(world.hosts.values())
    for number in range(1, rows + 1):
        _add_records(world, number, fleet[0].ref, groups["web"])
    world.settings = {
        "access-control": {"allow_sudo_with_mfa": True, "work_session_max_ttl": 28_800},
        "security": {
            "mfa_required": False,
            "mfa_timeout": 3600,
            "allowed_mfa_methods": [],
            "mfa_required_actions": [],
        },
        "preferences": {
            "timezone": "UTC",
            "language": "en",
            "enabled_extensions": ["metrics"],
            "package_proxy": "http://mirror:simulated-password@proxy.example.com:3128",
            "agent_rollout_policy": {"mode": "latest"},
        },
    }


def _user(world: World, username: str, **fields: object) -> Json:
    email = f"{username}@example.com"
    return world.add("iam/users", username=username, email=email, is_active=True, **fields)


def _add_host(world: World, index: int, group: Json) -> None:
    name, trouble = f"{group['name']}-{index // len(ROLES) + 1:02}", TROUBLE.get(index % 100)
    online = trouble != "offline"
    record = {
        "id": stable_id(name),
        "name": name,
        "description": "",
        "remote_ip": f"192.0.2.{index % 250 + 1}",
        "status": {
            "code": "ok" if online else "error",
            "text": "Good" if online else "Disconnected",
            "color": "success" if online else "danger",
            "icon": "check" if online else "cross",
            "messages": ["Server is okay." if online else "Server is not connected."],
            "meta": {f"delay_{span}": 0.03 for span in ("now", "1h", "1d", "1w")},
        },
        "is_connected": online,
        "commissioned": True,
        "starred": False,
        "offline_alert_enabled": True,
        "version": "2.8.3",
        "os_name": "Ubuntu",
        "os_version": "24.04",
        "cpu_type": "x86_64",
        "cpu_physical_cores": 4,
        "cpu_logical_cores": 8,
        "physical_memory": 16 * 2**30,
        "load": 0.42,
        "boot_time": iso(time.time() - 41 * 86_400),
        "owner": world.me,
        "groups": [group["id"]],
        "tag": f"role:{group['name']}",
    }
    host = world.hosts[stable_id(name)] = Host(record, index, trouble)
    if trouble:
        severity, kind, title = ALERTS[trouble]
        about = {"severity": severity, "alert_type": kind, "title": title, "server_name": name}
        world.add("alerts", server=host.ref, resolved=False, acknowledged=False, **about)
    told = "The agent has started." if online else "The agent's connection was lost."
    event = "started" if online else "disconnected"
    world.add("events/events", server=host.ref, reporter="alpamon", record=event, description=told)


def _add_records(world: World, n: int, server: Json, group: Json) -> None:
    add, me, later = world.add, world.me, iso(time.time() + 90 * 86_400)
    user = _user(world, f"user{n}", first_name="Demo", last_name=f"User {n}", is_superuser=False)
    member = {"id": user["id"], "name": f"Demo User {n}", "email": user["email"]}
    add("iam/memberships", group=group["id"], group_name=group["name"], user=member, role="member")
    add("iam/applications", name=f"pipeline-{n}", description="", service_type="ci_cd")
    add("servers/notes", server=server, author=me, content=f"Note {n}: patched.", pinned=False)
    add("servers/registration-tokens", name=f"batch-{n}", enabled=True, key=uuid.uuid4().hex)

    token = add("auth/tokens", name=f"token-{n}", enabled=True, scopes=["server:read"])
    holder = {"token": token["id"], "api_token": token["id"], "token_name": token["name"]}
    add("security/command-acl", **holder, command="uptime", username="", groupname="")
    add("security/server-acl", **holder, server=server)
    add("security/file-acl", **holder, path="/var/log/*", action="download")
    add("sudo/policies", server=server, user=me, commands=["systemctl status *"])
    asked = {"request_type": "sudo_policy", "status": "pending", "requested_by": me}
    add("approvals/approvals", **asked, description=f"Rotate the logs, part {n}")

    rule = add("metrics/alert-rules", name=f"cpu-{n}", target="cpu-usage", threshold=90.0)
    add("metrics/rule-overrides", server=server, rule=rule["id"], threshold=95.0, enabled=True)
    hook = f"https://hooks.example.com/services/simulated-secret-{n}"
    add(
        "notifications/webhooks",
        name=f"hook-{n}",
        url=hook,
        provider="slack",
        enabled=True,
        owner=me,
    )
    add("events/subscriptions", channel=str(uuid.uuid4()), event_type="command_fin")
    add("packages/system/entries", server=server, name=f"tool-{n}", version="1.0", arch="amd64")
    add("packages/python/entries", server=server, name=f"library-{n}", version="1.0")
    add("webftp/sessions", server=server, username="operator")

    about = {"user": me, "username": "operator", "ip": "192.0.2.200", "status_code": 200}
    add(
        "audit/activity", **about, app="iam", model="user", action="update", description=f"Edit {n}"
    )
    add("history/logs", server=server, level=20, program="alpamon", msg=f"Heartbeat {n}.")
    moved = {"file_name": f"report-{n}.csv", "action": "download", "size": 1024, "success": True}
    add("history/webftp-logs", server=server, user=me, **moved)
    add("history/session-analyses", server=server, status="completed", risk_score="low")

    ca = add("cert/authorities", name=f"ca-{n}", domain="example.com", crt_text=pem("CERTIFICATE"))
    subject = {
        "common_name": f"site{n}.example.com",
        "authority": {"id": ca["id"], "name": ca["name"]},
    }
    request = add("cert/sign-requests", **subject, status="requested", requested_by=me)
    request["submit_url"] = f"/api/cert/sign-requests/{request['id']}/submit/"
    issued = {"status": "valid", "is_revoked": False, "expires_at": later}
    certificate = add("cert/certificates", **subject, **issued, csr__authority__id=ca["id"])
    add("cert/revoke-requests", certificate=certificate["id"], reason=0, status="requested")
