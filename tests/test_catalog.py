"""Schemas, instructions, argument errors and compact mode."""

import json
import re

import pytest

from tests.support import DB, ROOT, WEB, Person, connect, writes
from tools.catalog import CATALOG
from utils.client.next_steps import BY_CODE
from utils.handler.search import search
from utils.serving.instructions import instructions_for

pytestmark = pytest.mark.anyio

PEER_LIST_CHARS = 137_392
TOOLS = CATALOG.everything(compact=True).reachable


async def listing_size(gateway):
    tools = (await gateway.client.list_tools()).tools
    shown = [[tool.name, tool.description, tool.input_schema] for tool in tools]
    return len(tools), len(json.dumps(shown, separators=(",", ":")))


def test_schemas_are_portable():
    def check(schema):
        assert isinstance(schema["type"], str)
        assert not schema.keys() & {"anyOf", "$ref", "additionalProperties", "exclusiveMinimum"}
        assert (schema["type"] == "array") == ("items" in schema)
        for inner in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
            check(inner)

    for spec in TOOLS.values():
        check(spec.schema)
        assert 10 < len(spec.description) < 400
        assert not {"api", "call", "token"} & spec.schema["properties"].keys()


def test_what_runs_or_shows_a_command_or_moves_a_file_has_its_mfa_action():
    for spec in TOOLS.values():
        assert spec.mfa == {"commands": "command", "webftp": "webftp"}.get(spec.toolset, spec.mfa)


def test_advice_names_only_real_tools():
    verbs = r"\b(?:get|list|work_session|execute|webftp|state|read|write|collect|submit)_[a-z_]+"
    arguments = {name for spec in TOOLS.values() for name in spec.parameters}
    texts = [
        *BY_CODE.values(),
        *(s.description for s in TOOLS.values()),
        instructions_for(CATALOG.everything(), False),
    ]
    assert {*re.findall(verbs, " ".join(texts))} - arguments <= TOOLS.keys()


def test_the_instructions_are_short_and_forbid_fallbacks():
    text = instructions_for(CATALOG.everything(compact=True).narrowed(read_only=True), demo=True)
    assert len(text) < 2000 and "Never fall back on ssh" in text


def test_serving_code_starts_no_process_and_tools_know_no_transport():
    for path in [
        *ROOT.glob("tools/**/*.py"),
        *ROOT.glob("utils/**/*.py"),
        *ROOT.glob("simulator/*.py"),
    ]:
        imported = {*re.findall(r"^\s*(?:from|import) (\w+)", path.read_text(), re.MULTILINE)}
        assert "subprocess" not in imported
        if path.is_relative_to(ROOT / "tools"):
            assert not imported & {"simulator", "fastmcp", "mcp", "starlette"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "server_id or host is required."),
        (
            {"server_id": WEB, "comand": "SECRET"},
            "comand is not an argument here. Did you mean command?",
        ),
        ({"timeout": "SECRET"}, "timeout must be an integer."),
        ({"timeout": True}, "timeout must be a number."),
        ({"timeout": -1}, "timeout must be at least 0."),
        ({"run_after": ["a", "SECRET/"]}, "run_after[1] must be an id"),
        ({"env": "SECRET"}, "env must be an object."),
        ({"region": "SECRET"}, "region must be 'ap1' or 'us1'."),
    ],
)
async def test_a_bad_argument_is_named_and_never_echoed(sim, gateway, arguments, message):
    error = await gateway.error("execute_command", **arguments)
    assert error["message"].startswith(message) and "SECRET" not in str(error) and not sim.requests


async def test_the_lists_are_small(sim, gateway):
    assert (await listing_size(gateway))[1] * 1.3 <= PEER_LIST_CHARS
    async with connect(sim, compact=True) as compact:
        count, size = await listing_size(compact)
    assert count <= 30 and size * 6 <= PEER_LIST_CHARS


async def test_compact_mode_reaches_the_rest_under_the_same_rules(sim, era):
    person, doom = (
        Person("wrong"),
        {"name": "unregister_server", "arguments": {"server_id": DB, "auto": True}},
    )
    async with connect(sim, era=era, compact=True, client=person.client) as gateway:
        found = (await gateway.data("find_tools", query="who is in the team"))[0]
        assert found["call_with"] == "call_read_tool" and found["input_schema"]["properties"]
        assert (await gateway.data("call_read_tool", name="list_iam_groups"))["count"] == 5
        assert "call_write_tool" in (await gateway.error("call_read_tool", **doom))["message"]
        assert (await gateway.error("call_read_tool", name="get_iam_user"))["field"] == "user_id"
        await gateway.error("call_write_tool", name="call_write_tool", arguments=doom)
        assert (await gateway.error("call_write_tool", **doom))["error_code"] == "name_mismatch"
        assert not writes(sim)
        person.answer = "db-01"
        await gateway.data("call_write_tool", **doom)
    async with connect(
        sim, compact=True, read_only=True, exclude_tools="list_iam_groups"
    ) as gateway:
        assert "call_write_tool" not in await gateway.tool_names()
        await gateway.error("call_read_tool", **doom)
        await gateway.error("call_read_tool", name="list_iam_groups")
    assert len(writes(sim)) == 1


# Model-labelled: an operator's words, and the tool that does the job.
QUERIES = {
    "is the disk full": "get_disk_usage",
    "why is this box slow": "triage_server",
    "which machines are down": "fleet_health",
    "how much RAM is it using": "get_memory_usage",
    "tail the nginx log": "read_remote_file",
    "edit a config file": "write_remote_file",
    "offboard an employee": "delete_iam_user",
    "add someone to a team": "add_iam_member",
    "my api key leaked": "rotate_api_token",
    "ssl certs expiring soon": "list_certificates",
    "silence an alarm": "acknowledge_alert",
    "notify slack": "create_webhook",
    "who deleted that": "list_activity_logs",
    "which version of openssl is installed": "list_system_packages",
    "decommission a host": "unregister_server",
    "run on all servers": "execute_command_multi_server",
    "I need more time": "work_session_extend",
    "onboard a new server": "create_registration_token",
    "allow a token to run a command": "create_command_acl",
    "what am I waiting on for approval": "list_my_approval_requests",
}


@pytest.mark.parametrize("query", QUERIES)
def test_search_understands_an_operators_words(query):
    assert QUERIES[query] in [
        spec.name for spec in search([*CATALOG.everything().reachable.values()], query)[:5]
    ]
