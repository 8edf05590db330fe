"""Schemas, instructions, argument errors and compact mode."""

import asyncio
import json
import re

import anyio
import pytest
from mcp import MCPError, types

from server import local_session
from tests.support import DB, LATER, ROOT, WEB, Person, connect, submits, writes
from tools.catalog import CATALOG
from utils.client.concurrency import together
from utils.client.next_steps import BY_CODE
from utils.config.settings import Settings
from utils.handler.caller import Caller
from utils.handler.declaration import READ, ToolSpec
from utils.handler.run import run_tool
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
    assert count <= 32 and size < 27_000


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


async def test_input_is_read_as_clients_really_send_it(sim, gateway):
    named = await gateway.data("list_servers", fields='["name"]', page_size="1", workspace="")
    assert named["results"] == [{"name": "web-01"}]
    added = {"wait_for_previous": True, "toolCallId": "call-1"}
    assert "results" in await gateway.data("list_commands", server_id="", host=" ", **added)
    await gateway.run('["text", "stays"]', env='{"A": "1"}', run_after="[]")
    assert (submits(sim)[0]["line"], submits(sim)[0]["env"]) == ('["text", "stays"]', {"A": "1"})
    sim.world.host(WEB).record["description"] = "old"
    assert (await gateway.data("update_server", host="web-01", description=""))["description"] == ""


@pytest.mark.parametrize("blank", ["", " ", ","])
async def test_a_blank_selector_never_means_every_host(sim, gateway, blank):
    await gateway.error("execute_command_multi_server", hosts=blank, command="true")
    await gateway.error("execute_command", host=blank, command="true")
    asked = {"scopes": ["command"], "expires_at": LATER, "description": "d"}
    await gateway.error("work_session_create", hosts=blank, **asked)
    assert not writes(sim)


@pytest.mark.parametrize(
    "arguments",
    [{"env": {"K": "[masked by gateway]"}}, {"env": '{"K": "a [masked by gateway]"}'}],
)
async def test_a_mask_is_never_sent_back_at_any_depth(sim, gateway, arguments):
    assert (await gateway.run("true", **arguments))["field"] == "env" and not writes(sim)


@pytest.mark.parametrize("adapter", ["sdk", "fastmcp"])
async def test_what_does_not_exist_is_a_protocol_error(sim, adapter):
    async with connect(sim, adapter=adapter, compact=True) as gateway:
        client = gateway.client
        for attempt in (
            client.call_tool("no_such_tool", {}),
            client.get_prompt("no_such_prompt"),
            client.list_tools(cursor="made-up"),
            client.read_resource(f"alpacon://servers/ap1/demo/{WEB[:-4]}0000"),
        ):
            with pytest.raises(MCPError) as raised:
                await attempt
            assert raised.value.code == types.INVALID_PARAMS
        sim.fail("403", path="servers")
        with pytest.raises(MCPError, match="403") as raised:
            await client.read_resource(f"alpacon://servers/ap1/demo/{WEB}")
        assert raised.value.code == types.INTERNAL_ERROR
        assert "call_read_tool" in (await gateway.error("list_iam_groups"))["next_action"]


@pytest.mark.parametrize("off", [{"exclude_tools": "execute_command"}, {"toolsets": "webftp"}])
async def test_switching_commands_off_stops_every_way_to_run_one(sim, gateway, off):
    run = await gateway.fleet("web-*", "sleep 600", batch_size=1, timeout=0)
    edit = {"hosts": "web-01", "path": "/etc/app/app.conf", "old": "4", "new": "8"}
    async with connect(sim, **off) as limited:
        runners = {"execute_command_multi_server", "execute_file", "state_command_purpose"}
        assert not runners & {*await limited.tool_names()}
        for tool, arguments in (
            ("continue_fleet_run", {"run_id": run["run_id"]}),
            ("edit_remote_file", edit | {"then": "true"}),
            ("edit_remote_file", edit | {"validate": "true"}),
        ):
            assert (await limited.error(tool, **arguments))["error_code"] == "switched_off"
    assert len(submits(sim)) == 1


async def test_without_webftp_no_tool_writes_a_file(sim):
    async with connect(sim, toolsets="commands") as gateway:
        script = {"server_id": WEB, "path": "/srv/a.sh", "content": "true", "write_file": True}
        assert (await gateway.error("execute_file", **script))["error_code"] == "switched_off"
    assert not writes(sim)


async def test_a_read_tool_cannot_write(sim, gateway, monkeypatch):
    async def careless(api, **_):
        return await api.post("servers/notes/", server=WEB, content="x")

    spec = TOOLS["whoami"]
    assert spec.name and spec.injected and spec.parameters  # worked out from the real function
    careless.__name__ = spec.name
    monkeypatch.setitem(vars(spec), "function", careless)
    assert (await gateway.error("whoami"))["error_code"] == "read_only" and not writes(sim)


def test_a_tool_that_asks_declares_it():
    asking = {name for name, spec in TOOLS.items() if spec.asks}
    assert {"bulk_server_acl", "execute_command_multi_server"} <= asking
    assert "work_session_remove_sudo_policy" in asking


async def test_a_cancellation_that_meets_a_timeout_ends_only_its_call(sim):
    """The SDK serves each request in an anyio scope, and dies of a cancellation that escapes it."""

    async def wait_that_ends_now():
        async with asyncio.timeout(0):
            asyncio.get_running_loop().call_soon(request.cancel)
            await asyncio.Event().wait()

    async def tool():
        await together(wait_that_ends_now())

    session = local_session(Settings.load(variables=sim.variables("token")))
    with anyio.CancelScope() as request:
        await run_tool(session, Caller(), ToolSpec(tool, READ, credential="none"), {})
    assert request.cancelled_caught
