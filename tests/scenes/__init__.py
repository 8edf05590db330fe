"""For each tool: arguments that work against the simulator, and what must be true afterwards."""

import re
from pathlib import Path

from simulator.seed import pem, stable_id
from tests.scenes import files, questions
from tests.support import LATER, WEB

TABLES = {
    "note_id": "servers/notes",
    "alert_id": "alerts",
    "rule_id": "metrics/alert-rules",
    "override_id": "metrics/rule-overrides",
    "event_id": "events/events",
    "user_id": "iam/users",
    "owner": "iam/users",
    "group_id": "iam/groups",
    "membership_id": "iam/memberships",
    "app_id": "iam/applications",
    "log_id": "audit/activity",
    "analysis_id": "history/session-analyses",
    "request_id": "approvals/approvals",
    "subscription_id": "events/subscriptions",
    "webhook_id": "notifications/webhooks",
    "ca_id": "cert/authorities",
    "csr_id": "cert/sign-requests",
    "certificate_id": "cert/certificates",
    "revoke_id": "cert/revoke-requests",
    "api_token_id": "auth/tokens",
    "session_id": "work-sessions/sessions",
    "file_id": "webftp/uploads",
}
VALUES = {
    "server_id": WEB,
    "servers": [WEB],
    "server_ids": [WEB],
    "hosts": "web-01",
    "system_user_ids": [WEB],
    "interface": stable_id("eth0.web-01"),
    "command": "hostname",
    "commands": ["fresh *"],
    "path": "/etc/app/app.conf",
    "remote_file_path": "/srv/fresh",
    "remote_directory": "/srv",
    "remote_paths": ["/etc/os-release"],
    "local_file_path": "local.txt",
    "local_file_paths": ["local.txt"],
    "file_content": "ZnJlc2g=",
    "scopes": ["command"],
    "expires_at": LATER,
    "email": "fresh@example.com",
    "url": "https://hooks.example.com/simulated-secret",
    "csr_text": pem("CERTIFICATE REQUEST"),
    "search_query": "agent",
    "threshold": 77.5,
    "status": True,
}
TOKEN = {"api_token_id": None}  # None stands for the usual value
MORE = {
    "execute_command_multi_server": {"hosts": None},
    "update_workspace_preferences": {"country": "fresh"},
    "work_session_update": {"title": "fresh"},
    "update_server": {"description": "fresh"},
    "unregister_server": {"auto": True},
    "update_server_note": {"content": "fresh"},
    "update_alert_rule": {"name": "fresh"},
    "preview_alert_rule": {"servers": None},
    "update_rule_override": {"threshold": None},
    "update_iam_user": {"first_name": "fresh"},
    "update_iam_group": {"description": "fresh"},
    "update_iam_application": {"description": "fresh"},
    "create_command_acl": TOKEN,
    "create_server_acl": TOKEN,
    "create_file_acl": TOKEN,
    "bulk_server_acl": TOKEN,
    "update_command_acl": {"username": "fresh"},
    "update_server_acl": {"server_id": stable_id("db-01")},
    "update_file_acl": {"username": "fresh"},
    "update_webhook": {"name": "fresh"},
    "update_certificate_authority": {"max_valid_days": 77},
    "create_sign_request": {"domain_list": ["fresh.example.com"]},
    "update_api_token": {"name": "fresh"},
    **files.ARGUMENTS,
    **questions.ARGUMENTS,
}


def table_for(tool, name):
    if name == "acl_id":
        return f"security/{re.search('command|server|file', tool)[0]}-acl"
    if name == "entry_id":
        return f"packages/{re.search('system|python', tool)[0]}/entries"
    if name == "token_id":
        return "servers/registration-tokens" if "registration" in tool else "auth/tokens"
    return TABLES.get(name)


async def set_the_stage(sim, gateway, tool):
    """Makes what the seed lacks, and returns the ids that no table holds."""
    Path("local.txt").write_text("local")
    asked = {"scopes": ["command"], "servers": [WEB], "expires_at": LATER, "description": "Staged"}
    session = {"session_id": (await gateway.call("work_session_create", **asked))["session_id"]}
    record = sim.world.get("work-sessions/sessions", session["session_id"])
    record["sudo_policies"] = [{"id": "p1", "commands": ["staged"]}]
    if tool not in (
        "work_session_cancel",
        "work_session_remove_sudo_policy",
        "cancel_approval_request",
    ):
        sim.decide_latest()
    if tool == "work_session_analyze":
        await gateway.data("work_session_close", **session)
    if tool == "detach_alert_rule":
        sim.world.host(WEB).record["alert_rules"] = list(sim.world.tables["metrics/alert-rules"])
    ids = {"policy_id": "p1"}
    if tool == "state_command_purpose":
        ids["command_id"] = (await gateway.run("systemctl restart x", again=True))["command_id"]
    elif "command" in tool or "fleet" in tool or "timeline" in tool:
        run = await gateway.call(
            "execute_command_multi_server", server_ids=[WEB], command="hostname", again=True
        )
        ids |= {"run_id": run["run_id"], "command_id": list(sim.world.commands)[-1]}
        sim.world.commands[ids["command_id"]].record["work_session"] = {"id": record["id"]}
    for area in (files, questions):
        ids |= await area.stage(sim, gateway, tool)
    return ids


def arguments_for(sim, spec, ids, names=()):
    def usual(name):
        if table := table_for(spec.name, name):
            return sim.world.rows(table)[0]["id"]
        enum = spec.schema["properties"][name].get("enum")
        return ids.get(name) or (enum[0] if enum else VALUES.get(name, "fresh"))

    required = [name for name, parameter in spec.parameters.items() if parameter.required]
    given = dict.fromkeys(names or required) | MORE.get(spec.name, {})
    return {name: usual(name) if value is None else value for name, value in given.items()}
