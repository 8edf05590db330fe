import json

import pytest
from mcp import MCPError, types

from tests.support import DB, WEB, Person, connect, submits, writes
from tools.catalog import CATALOG

pytestmark = pytest.mark.anyio

UNREGISTER = {"server_id": DB, "auto": True}
YES = {"question": types.ElicitResult(action="accept", content={"confirm": True})}


def first_id(sim, table):
    return sim.world.rows(table)[0]["id"]


@pytest.mark.parametrize("adapter", ["sdk", "fastmcp"])
async def test_a_server_goes_only_once_its_name_is_retyped(sim, era, adapter):
    person = Person("db-02")
    async with connect(sim, era=era, adapter=adapter, client=person.client) as gateway:
        refused = await gateway.error("unregister_server", **UNREGISTER)
        assert refused["error_code"] == "name_mismatch" and not writes(sim)
        person.answer = "db-01"
        await gateway.data("unregister_server", **UNREGISTER)
    assert person.questions[0].startswith('Unregister the server "db-01" in workspace demo (ap1)?')
    assert "even while it is connected" in person.questions[0]
    assert len(writes(sim)) == 1 and DB not in sim.world.hosts


@pytest.mark.parametrize(
    ("answer", "action", "code"),
    [
        (False, "accept", "not_confirmed"),
        (True, "decline", "confirmation_declined"),
        (True, "cancel", "confirmation_cancelled"),
    ],
)
async def test_each_refusal_is_told_apart_and_sends_nothing(sim, era, answer, action, code):
    person, note = Person(answer, action), first_id(sim, "servers/notes")
    async with connect(sim, era=era, client=person.client) as gateway:
        assert (await gateway.error("delete_server_note", note_id=note))["error_code"] == code
    assert '"web-01 / Note' in person.questions[0] and not writes(sim)


async def test_a_revocation_is_named_by_its_certificate(sim):
    person = Person(False)
    async with connect(sim, client=person.client) as gateway:
        await gateway.error(
            "approve_revoke_request", revoke_id=first_id(sim, "cert/revoke-requests")
        )
    assert '.example.com"' in person.questions[0]


async def test_nobody_is_asked_about_what_is_gone_or_bound_to_be_refused(sim):
    person = Person()
    async with connect(sim, client=person.client) as gateway:
        assert (await gateway.error("delete_webhook", webhook_id="gone"))["status_code"] == 404
        assert "auto=true" in (await gateway.error("unregister_server", server_id=DB))["message"]
    assert not person.questions and not writes(sim)


async def test_a_runs_question_reads_rightly_with_its_newlines_collapsed(sim, era):
    person, line = Person(False), "echo »safe\n# \u202ereboot " + "x" * 200
    async with connect(sim, era=era, client=person.client) as gateway:
        await gateway.fleet("all", line, env={"API_KEY": "private-value"}, username="deploy")
    (question,) = person.questions
    assert question.startswith("Run a command as 'deploy' on 12 hosts (api-[01-02],cache-[01-02],")
    assert f"({len(line)} characters, which may not all fit" in question
    assert "«echo \\xbbsafe ⏎ # \\u202ereboot x" in question and "\n" not in question
    assert "API_KEY" in question and "private-value" not in question and not submits(sim)


async def test_hosts_that_one_command_reaches_in_ten_minutes_count_as_one_run(sim, era):
    person = Person(False)
    async with connect(sim, era=era, client=person.client) as gateway:
        await gateway.fleet("all,!web-0[1-2]", "uptime")
        await gateway.fleet("all,!web-0[1-2]", "uptime")  # the same ten again
        await gateway.run("hostname")
        assert not person.questions
        assert (await gateway.run("uptime", WEB))["error_code"] == "not_confirmed"
    assert "(web-01)" in person.questions[0] and "10 other host(s)" in person.questions[0]


async def test_a_client_that_cannot_ask_removes_no_server_user_or_authority(sim, era):
    revoke = {"action": "remove", "hosts": "web-01", "api_token_id": first_id(sim, "auth/tokens")}
    async with connect(sim, era=era, confirm="auto") as gateway:
        for tool, arguments in (
            ("unregister_server", UNREGISTER),
            ("delete_iam_user", {"user_id": first_id(sim, "iam/users")}),
            ("delete_certificate_authority", {"ca_id": first_id(sim, "cert/authorities")}),
            ("bulk_server_acl", revoke),
        ):
            refused = await gateway.error(tool, **arguments)
            assert refused["error_code"] == "confirmation_unavailable"
            assert f"alpacon-gateway call {tool}" in refused["next_action"]
        assert not writes(sim)
        deleted = await gateway.call("delete_server_note", note_id=first_id(sim, "servers/notes"))
        assert deleted["status"] == "success" and "asked nobody" in deleted["confirmation"]


async def test_bulk_revocation_is_asked_about(sim):
    person, token = Person(False), sim.world.rows("auth/tokens")[0]
    async with connect(sim, client=person.client) as gateway:
        await gateway.error(
            "bulk_server_acl", action="remove", hosts="db-*", api_token_id=token["id"]
        )
    assert token["name"] in person.questions[0] and "db-[01-03]" in person.questions[0]
    assert not writes(sim)


async def test_required_refuses_and_never_asks_nobody(sim):
    note, person = {"note_id": first_id(sim, "servers/notes")}, Person(False)
    async with connect(sim, confirm="required") as gateway:
        await gateway.error("delete_server_note", **note)
    assert not sim.requests
    async with connect(sim, confirm="never", client=person.client) as gateway:
        await gateway.data("unregister_server", **UNREGISTER)
    assert not person.questions


async def round_of(gateway, arguments, **answer):
    session = gateway.client.session
    return await session.call_tool(
        "execute_command_multi_server", arguments, allow_input_required=True, **answer
    )


@pytest.mark.parametrize("adapter", ["sdk", "fastmcp"])
async def test_an_answer_is_spent_once(sim, adapter):
    run = {"hosts": "all,&is:online", "command": "true"}
    async with connect(sim, adapter=adapter, client=Person().client) as gateway:
        asked = await round_of(gateway, run)
        answer = {"request_state": asked.request_state, "input_responses": YES}
        first, *repeats = [await round_of(gateway, run, **answer) for _ in range(3)]
    assert first.structured_content["status"] == "success" and len(sim.world.runs) == 11
    assert all(isinstance(repeat, types.InputRequiredResult) for repeat in repeats)


async def test_an_answer_to_a_question_never_asked_counts_for_nothing(sim):
    run = {"hosts": "all", "command": "true"}
    async with connect(sim, client=Person().client) as gateway:
        assert isinstance(
            await round_of(gateway, run, input_responses=YES), types.InputRequiredResult
        )
        made_up = json.dumps({"asking": "", "answered": {}, "round": "1"})
        with pytest.raises(MCPError):  # only a state that the gateway sealed is opened
            await round_of(gateway, run, input_responses=YES, request_state=made_up)
    assert not writes(sim)


async def test_secrets_are_shown_for_one_call_once_a_person_agrees(sim, era):
    sim.world.host(WEB).files["/srv/.env"] = b"DB_PASSWORD=hunter2hunter2\n"
    async with connect(sim, era=era, confirm="auto") as unable:
        refused = await unable.run("cat /srv/.env", show_secrets=True)
        assert refused["error_code"] == "confirmation_unavailable"
    async with connect(sim, era=era, client=Person().client) as gateway:
        assert "hunter2" in str(await gateway.run("cat /srv/.env", show_secrets=True))
        assert "hunter2" not in str(await gateway.run("cat /srv/.env"))


def test_whatever_deletes_revokes_or_rotates_is_declared_to_ask():
    verbs = ("delete_", "remove_", "unregister_", "revoke_", "rotate_", "approve_revoke")
    tools = CATALOG.everything().reachable
    assert [name for name in tools if name.startswith(verbs) and not tools[name].confirm] == []
    retyped = {name for name, spec in tools.items() if spec.confirm and spec.confirm.retype}
    assert retyped >= {"unregister_server", "delete_iam_user", "delete_certificate_authority"}
