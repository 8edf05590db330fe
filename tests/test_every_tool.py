"""Every tool, resource and prompt, through an MCP client, against the simulator."""

import json
import re
from pathlib import Path

import pytest
from mcp import MCPError, types

from server import local_session
from simulator.server import Simulator
from tests.scenes import arguments_for, files, questions, set_the_stage, table_for
from tests.support import DB, WEB, connect, requests
from tools.catalog import CATALOG
from tools.prompts import WORKFLOWS
from utils.client.api import HARMLESS_POSTS
from utils.config.settings import Settings
from utils.handler import READ
from utils.handler.caller import Caller
from utils.handler.run import run_tool

pytestmark = pytest.mark.anyio

TOOLS = CATALOG.everything().reachable
READS = [name for name, spec in TOOLS.items() if spec.effect is READ]
HELD = {
    *("work_session_create", "work_session_extend", "work_session_add_sudo_policy"),
    *("state_command_purpose", "explain_approval_decision", "request_sudo_policy"),
}
QUEUED = {"restart_agent", "upgrade_agent", "install_pam", "update_information"}
# What a read must show. One of a record by id must show that id instead.
SHOWS = {
    "demo": "list_workspaces",
    "operator": "whoami get_current_user list_system_users list_iam_users list_activity_logs "
    "webftp_sessions_list get_alert_rule_recipients",
    "web-01": "list_servers get_server list_commands get_command collect_fleet_run triage_server "
    "list_fleet_runs "
    "get_system_info get_server_overview list_latest_metrics list_server_logs preview_alert_rule "
    "list_server_acls list_rule_overrides",
    "allow_sudo_with_mfa": "get_workspace_access_control",
    "mfa_timeout": "get_workspace_security",
    "otp": "list_workspace_mfa_methods",
    "proxy.example.com:3128": "get_workspace_preferences",
    "uptime_seconds": "health_check",
    "active": "work_session_list",
    "hostname": "work_session_timeline",
    "$ echo 0": "work_session_records",
    "interval_s": "get_collection_profile",
    "patched": "list_server_notes",
    "batch-": "list_registration_tokens",
    "--token [masked by gateway]": "get_registration_guide",
    "peak_at": "get_cpu_usage get_memory_usage get_disk_usage get_disk_io get_network_traffic "
    "get_server_metrics_summary",
    "avg_read_bps": "get_top_servers",
    "cpu-usage": "get_alert_rules",
    "worker-01": "list_alerts",
    "alpamon": "list_events search_events",
    "Ubuntu": "get_os_version",
    "boot_time": "get_system_time",
    "alpacon": "list_system_groups",
    "openssl": "list_system_packages",
    "eth0": "get_network_interfaces",
    "/data": "get_disk_info",
    "Cache": "list_iam_groups",
    "Demo User": "list_iam_memberships",
    "pipeline-": "list_iam_applications",
    "token-": "list_command_acls list_file_acls list_api_tokens",
    "report-": "list_webftp_logs",
    "risk_score": "list_session_analyses",
    "Staged": "list_approval_requests list_my_approval_requests",
    "Only a person": "explain_approval_decision",
    "systemctl status": "list_sudo_policies",
    "hooks.example.com": "list_webhooks",
    "command_fin": "list_event_subscriptions",
    "tool-": "list_system_package_entries",
    "library-": "list_python_packages",
    "ca-": "list_certificate_authorities",
    "X509 CRL": "get_certificate_revocation_list",
    "site": "list_sign_requests list_certificates",
    "requested": "list_revoke_requests",
    "wildcards": "list_api_token_scopes",
    "read_only": "list_api_token_presets",
}
EXPECTED = {tool: text for text, tools in SHOWS.items() for tool in tools.split()}
EXPECTED |= files.SHOWS | questions.SHOWS
STATUS = dict.fromkeys(HELD, "pending_approval") | dict.fromkeys(QUEUED, "running")
STATUS |= files.STATUS | questions.STATUS


def state_of(sim):
    world = sim.world
    commands = [(each.record, each.state) for each in world.commands.values()]
    tables = [rows for name, rows in world.tables.items() if rows and "subscriptions" not in name]
    tables.append([row for row in world.rows("events/subscriptions") if "fresh" in str(row)])
    return repr([tables, world.settings, world.hosts, commands])


def check_content(name, arguments, shown):
    ids = [value for key, value in arguments.items() if table_for(name, key)]
    assert (EXPECTED.get(name) or ids[0]) in shown
    assert not re.search("simulated-(secret|password)|X-Amz-Signature=[0-9a-f]", shown)


@pytest.mark.parametrize("adapter", ["sdk", pytest.param("fastmcp", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", TOOLS)
async def test_each_tool_has_its_effect(sim, gateway, name):
    spec = TOOLS[name]
    arguments = arguments_for(sim, spec, await set_the_stage(sim, gateway, name))
    before = state_of(sim)
    result = await gateway.call(name, **arguments)
    assert result["status"] == STATUS.get(name, "success"), result
    after = state_of(sim)
    if spec.effect is READ:
        check_content(name, arguments, json.dumps(result))
    elif name.startswith(("delete_", "remove_", "unregister_")):
        (doomed,) = (value for key, value in arguments.items() if key.endswith("_id"))
        assert doomed not in {*sim.world.hosts, *(k for t in sim.world.tables.values() for k in t)}
    elif name in ("continue_fleet_run", "cancel_fleet_run"):  # tests/test_fleet.py has the rest
        assert result["data"]["counts"] == {"success": 1} and len(sim.world.runs) == 1
    elif "download" in name:
        assert b"Ubuntu" in Path("saved").read_bytes()
    else:
        assert after != before
        assert ("fresh" in after) == ("fresh" in str(arguments))
    if "key" in spec.reveals:
        assert result["data"]["key"] in after


@pytest.mark.slow
async def test_no_result_passes_the_limit_with_ten_times_the_data():
    with Simulator(hosts=5000, rows=300) as sim:
        async with connect(sim) as gateway:
            for name in READS:
                spec = TOOLS[name]
                arguments = arguments_for(sim, spec, await set_the_stage(sim, gateway, name))
                wide = {"page_size": 100, "limit": 100, "fields": ["all"]}
                wide = {} if name == "work_session_records" else wide
                arguments |= {key: value for key, value in wide.items() if key in spec.parameters}
                result = await gateway.call(name, **arguments)
                assert result["status"] != "error", (name, result)


@pytest.mark.parametrize(
    ("tool", "table"), [("list_iam_users", "iam/users"), ("list_activity_logs", "audit/activity")]
)
@pytest.mark.parametrize("page_size", [7, 100])
async def test_following_call_again_with_skips_no_row(tool, table, page_size):
    with Simulator(rows=230) as sim:
        seen, arguments = [], {"page_size": page_size, "fields": ["all"], "max_chars": 6000}
        async with connect(sim) as gateway:
            while True:
                result = await gateway.call(tool, **arguments)
                assert len(json.dumps(result, separators=(",", ":"))) <= 6000
                assert result["data"]["count"] == len(sim.world.tables[table])
                seen += [row["id"] for row in result["data"]["results"]]
                if "call_again_with" not in result:
                    break
                arguments |= result["call_again_with"]
        assert seen == [row["id"] for row in sim.world.rows(table)]


@pytest.mark.parametrize("name_filter_works", [True, False])
async def test_one_server_in_500_is_one_call_and_a_page_of_100_fits(name_filter_works):
    with Simulator(hosts=500) as sim:
        sim.world.variants.name_filter_works = name_filter_works
        async with connect(sim) as gateway:
            (row,) = (await gateway.data("list_servers", name="api-97"))["results"]
            assert row["id"] == sim.world.named("api-97").record["id"]
            assert "No server" in (await gateway.call("list_servers", name="api"))["note"]
            assert len((await gateway.data("list_servers", page_size=100))["results"]) == 100
            assert (await gateway.data("list_servers", is_connected=False))["count"] == 5
            tagged = await gateway.data("list_servers", tag="role:db", search="10", fields=["name"])
            assert tagged["results"] == [{"name": "db-10"}, {"name": "db-100"}]


@pytest.mark.slow
async def test_read_only_mode_lists_no_write_and_the_client_sends_none(sim, gateway):
    async with connect(sim, read_only=True) as limited:
        assert await limited.tool_names() == READS
        assert "read-only" in limited.client.instructions
        with pytest.raises(MCPError, match=r"Unknown tool.*read-only"):
            await limited.client.call_tool("delete_webhook", {"webhook_id": "x"})

    # Past the listing too: every tool is run, as if a bug had let it through.
    session = local_session(
        Settings(read_only=True, confirm="never", variables=sim.variables(gateway.token))
    )
    for name, spec in TOOLS.items():
        arguments = arguments_for(sim, spec, await set_the_stage(sim, gateway, name))
        sim.requests.clear()
        reply = await run_tool(session, Caller(), spec, arguments)
        sent = {r.path for r in requests(sim) if r.method != "GET" or r.path.endswith("/upload/")}
        assert sent <= {f"/api/{path}" for path in HARMLESS_POSTS}, name
        if spec.effect is not READ and name != "webftp_download_file":
            assert reply.is_error, name
        Path("saved").unlink(missing_ok=True)
        sim.world.host(WEB).files.clear()
    await session.runtime.aclose()


async def test_api_tokens_are_told_why_they_cannot_manage_tokens(sim):
    async with connect(sim, sim.world.issue_token("personal")) as gateway:
        assert (await gateway.error("create_api_token", name="x"))["error_code"] == "jwt_required"
        assert not sim.requests
        assert "manage tokens" in (await gateway.error("list_api_tokens"))["next_action"]
        assert await gateway.data("list_api_token_presets")


@pytest.mark.parametrize("adapter", ["sdk", "fastmcp"])
@pytest.mark.slow
async def test_each_resource_reads_through_its_tool(sim, gateway):
    await set_the_stage(sim, gateway, "webftp_command")
    templates = (await gateway.client.list_resource_templates()).resource_templates
    listed = [each.uri_template for each in templates]
    listed += [each.uri for each in (await gateway.client.list_resources()).resources]
    owners = {f"alpacon://{u.partition('?')[0]}": s for s in TOOLS.values() for u in s.uris}
    assert sorted(listed) == sorted([*owners, "ui://alpacon/chart.html"]) and len(owners) == 82
    for uri, spec in owners.items():
        names = [*re.findall(r"\{(\w+)\}", uri)]
        values = arguments_for(sim, spec, {"workspace": "demo", "region": "ap1"}, names)
        (content,) = (await gateway.client.read_resource(uri.format(**values))).contents
        result = json.loads(content.text)["content"]
        assert result["status"] == "success", uri
        if uri.endswith("/stale"):
            assert [row["name"] for row in result["data"]["results"]] == ["worker-01"]
        else:
            check_content(spec.name, values, content.text)


async def test_toolsets_and_exclusions_shape_tools_resources_and_prompts(sim):
    async with connect(sim, toolsets="Servers, commands", exclude_tools="get_command") as gateway:
        names = await gateway.tool_names()
        assert {"list_servers", "health_check", "work_session_get"} <= {*names}
        assert not {"list_alerts", "get_command"} & {*names}
        with pytest.raises(MCPError, match="not found"):
            await gateway.client.read_resource("alpacon://alerts/ap1/demo")
        for workflow in WORKFLOWS:
            prompt = await gateway.client.get_prompt(
                workflow.name, dict.fromkeys(workflow.arguments, "x")
            )
            named = re.findall(r"`(\w+)`", prompt.messages[0].content.text)
            assert named and {*named} <= {*names}


@pytest.mark.parametrize("adapter", ["sdk", "fastmcp"])
async def test_each_prompt_names_real_tools_and_quotes_its_arguments(gateway):
    for workflow in WORKFLOWS:
        given = dict.fromkeys(workflow.arguments, 'a "b"\n- c')
        text = (await gateway.client.get_prompt(workflow.name, given)).messages[0].content.text
        assert text.count("\n- ") == len(workflow.steps) and '"a \\"b\\"\\n- c"' in text
    with pytest.raises(MCPError, match="intent is required"):
        await gateway.client.get_prompt("work_session_workflow")


@pytest.mark.parametrize(
    ("name", "typed", "values"),
    [
        ("workspace", "D", ["demo"]),
        ("region", "", ["ap1"]),
        ("server_id", "db-01", [DB]),
        ("server_id", DB[:6], [DB]),
    ],
)
async def test_arguments_complete(gateway, name, typed, values):
    template = types.ResourceTemplateReference(
        uri="alpacon://servers/{region}/{workspace}/{server_id}"
    )
    result = await gateway.client.complete(template, {"name": name, "value": typed})
    assert result.completion.values == values
