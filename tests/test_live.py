"""Read-only checks against your own workspace: `pytest -m live`. Deselected by default."""

import pytest

from tests.support import connect

pytestmark = [pytest.mark.live, pytest.mark.anyio]


@pytest.fixture
async def live():
    """A read-only gateway on the configured credentials, and the first workspace among them."""
    async with connect(None, read_only=True) as gateway:
        workspaces = (await gateway.data("list_workspaces"))["workspaces"]
        if not workspaces:
            pytest.skip("no credentials are configured")
        yield gateway, {name: workspaces[0][name] for name in ("workspace", "region")}


async def a_server(gateway, where):
    servers = (await gateway.data("list_servers", is_connected=True, **where))["results"]
    return servers[0] if servers else pytest.skip("no server is connected")


async def test_the_token_is_known(live):
    gateway, where = live
    assert (await gateway.data("whoami", **where))["principal_type"]


async def test_a_server_has_its_fields_and_is_found_by_name(live):
    gateway, where = live
    server = await a_server(gateway, where)
    assert {"id", "name", "is_connected", "os_name"} <= server.keys()
    assert server in (await gateway.data("list_servers", name=server["name"], **where))["results"]


async def test_every_part_of_a_triage_can_be_read(live):
    gateway, where = live
    triage = await gateway.data(
        "triage_server", server_id=(await a_server(gateway, where))["id"], **where
    )
    assert not {
        name: part for name, part in triage.items() if isinstance(part, dict) and "error" in part
    }
    assert triage["cpu"]["samples"] > 0


async def test_a_past_command_has_a_known_outcome_and_a_time(live):
    gateway, where = live
    commands = (await gateway.data("list_commands", **where))["results"]
    if not commands:
        pytest.skip("no command has been run")
    assert commands[0]["added_at"] and commands[0]["server"]["name"]
    result = await gateway.call("get_command", command_id=commands[0]["id"], timeout=0, **where)
    assert result["command_id"] == commands[0]["id"] and "status_code" not in result
