import pytest
from mcp import types

from tests.support import DB, Person, connect, writes
from tools.catalog import CATALOG

pytestmark = pytest.mark.anyio

UNREGISTER = {"server_id": DB, "auto": True}


async def test_a_server_goes_only_once_its_name_is_retyped(sim, era):
    person = Person("db-02")
    async with connect(sim, era=era, client=person.client) as gateway:
        assert (await gateway.error("unregister_server", **UNREGISTER))[
            "error_code"
        ] == "not_confirmed"
        assert not writes(sim)
        person.answer = "db-01"
        await gateway.data("unregister_server", **UNREGISTER)
    assert '"db-01"' in person.questions[0] and "demo (ap1)" in person.questions[0]
    assert len(writes(sim)) == 1 and DB not in sim.world.hosts


@pytest.mark.parametrize(
    ("answer", "action"), [(False, "accept"), (True, "decline"), (True, "cancel")]
)
async def test_declining_sends_nothing(sim, era, answer, action):
    person, hook = Person(answer, action), sim.world.rows("notifications/webhooks")[0]
    async with connect(sim, era=era, client=person.client) as gateway:
        await gateway.error("delete_webhook", webhook_id=hook["id"])
    assert hook["name"] in person.questions[0] and not writes(sim)


async def test_more_than_ten_hosts_are_asked_about(sim, era):
    person, ids = Person(False), list(sim.world.hosts)
    async with connect(sim, era=era, client=person.client) as gateway:
        await gateway.error("execute_command_multi_server", server_ids=ids[:11], command="uptime")
        assert not writes(sim)
        await gateway.call("execute_command_multi_server", server_ids=ids[:10], command="uptime")
    (question,) = person.questions
    assert "11 servers" in question and "web-01" in question and "uptime" in question


async def test_a_client_that_cannot_ask_goes_on_unless_confirmation_is_required(sim, era):
    async with connect(sim, era=era, confirm="required") as gateway:
        refused = await gateway.error("unregister_server", **UNREGISTER)
    assert refused["error_code"] == "confirmation_unavailable" and not sim.requests
    async with connect(sim, era=era) as gateway:
        await gateway.data("unregister_server", **UNREGISTER)


async def test_an_answer_to_a_question_never_asked_counts_for_nothing(sim):
    unasked = {"question": types.ElicitResult(action="accept", content={"confirm": "db-01"})}
    async with connect(sim, client=Person(action="decline").client) as gateway:
        result = await gateway.client.call_tool(
            "unregister_server", UNREGISTER, input_responses=unasked
        )
    assert result.is_error and not writes(sim)


def test_whatever_deletes_revokes_or_rotates_is_declared_to_ask():
    verbs = ("delete_", "remove_", "unregister_", "revoke_", "rotate_", "approve_revoke")
    tools = CATALOG.everything().reachable
    assert [name for name in tools if name.startswith(verbs) and not tools[name].confirm] == []
    retyped = {name for name, spec in tools.items() if spec.confirm and spec.confirm.retype}
    assert retyped == {"unregister_server", "delete_iam_user", "delete_certificate_authority"}
