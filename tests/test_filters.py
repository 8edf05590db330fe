"""No filter answers a confident "none", or the whole fleet, and each variant of the API works."""

import pytest

from simulator.seed import pem
from tests.support import DB, WEB, connect, writes

pytestmark = pytest.mark.anyio


def names(page):
    return sorted(row["name"] for row in page["results"])


@pytest.mark.parametrize(
    "user", ["operator", " Operator ", "operator@example.com", "Demo Operator", "me"]
)
async def test_a_user_is_found_by_any_name(gateway, user):
    assert (await gateway.data("list_sudo_policies", user=user))["count"] == 3


@pytest.mark.parametrize(
    ("tool", "argument", "name", "count"),
    [
        ("list_servers", "groups", "web", 3),
        ("list_latest_metrics", "groups", "Web", 3),
        ("list_iam_memberships", "group_id", "web", 3),
        ("list_rule_overrides", "rule_id", "cpu-1", 1),
        ("list_certificates", "authority_id", "ca-2", 1),
        ("list_activity_logs", "user", "operator", 3),
        ("list_webftp_logs", "user", "user1", 0),
        ("work_session_list", "user", "user1", 0),
    ],
)
async def test_a_name_is_resolved_and_an_unknown_one_refused(gateway, tool, argument, name, count):
    assert (await gateway.data(tool, **{argument: name}))["count"] == count
    error = await gateway.error(tool, **{argument: f"{name}x"})
    assert error["field"] == argument and "Did you mean" in error["message"]


async def test_a_shared_name_and_one_that_cannot_be_looked_up_are_refused(sim, gateway):
    sim.world.add("iam/users", username="other", first_name="Demo", last_name="User 1")
    asked = {"hosts": "web-01", "commands": ["x"], "reason": "x"}
    error = await gateway.error("request_sudo_policy", **asked, users=["Demo User 1"])
    assert "fits 2 users" in error["message"] and not writes(sim)
    await gateway.call("request_sudo_policy", **asked, users=["operator"])
    assert sim.requests[-1].body["users"] == [sim.world.me["id"]]
    async with connect(sim, sim.world.issue_token(scopes=["sudo:*"])) as narrow:
        assert "must be an id" in (await narrow.error("list_sudo_policies", user="x"))["message"]
        assert await narrow.data("list_sudo_policies", user=sim.world.me["id"])


@pytest.mark.parametrize("tool", ["list_servers", "list_latest_metrics"])
async def test_server_filters_hold_whatever_alpacon_makes_of_them(sim, gateway, tool):
    sim.world.variants.groups_takes_one_id = True
    both = await gateway.data(tool, groups="cache, worker", page_size=3, page=2)
    assert (both["count"], len(both["results"])) == (4, 1)
    assert names(await gateway.data(tool, hosts="db-*,!db-02")) == ["db-01", "db-03"]
    assert names(await gateway.data(tool, hosts="w*", is_connected=False)) == ["worker-01"]
    assert (await gateway.data(tool, tag="role:db"))["count"] == 3
    sim.world.variants.tag_filter_works = False
    assert (await gateway.error(tool, tag="role:db"))["field"] == "tag"


@pytest.mark.parametrize("only_ids", [False, True])
async def test_disks_and_interfaces_go_by_name(sim, gateway, only_ids):
    sim.world.variants.device_takes_only_ids = only_ids
    disks = (await gateway.data("get_disk_usage", server_id=DB))["statistics"]
    assert [(disk["mount_point"], disk["current"]) for disk in disks] == [("/", 97), ("/data", 40)]
    for selector in ({"device": "sdb1"}, {"partition": "/data"}):
        (disk,) = (await gateway.data("get_disk_usage", server_id=DB, **selector))["statistics"]
        assert disk["mount_point"] == "/data"
    assert [*(await gateway.data("get_disk_io", server_id=DB, device="sda"))["statistics"]] == [
        "sda"
    ]
    assert not (await gateway.data("get_disk_io", server_id=DB, device="x"))["statistics"][
        "available"
    ]
    traffic = await gateway.data("get_network_traffic", server_id=WEB, interface="eth0")
    assert traffic["statistics"]["input"]["samples"] > 700
    error = await gateway.error("get_network_traffic", server_id=WEB, interface="eth9")
    assert "eth0" in error["message"]


async def test_one_who_is_no_superuser_sees_their_own_requests(sim, gateway):
    sim.world.variants.approvals_need_superuser = True
    own = await gateway.call("list_approval_requests", status="pending")
    assert own["data"]["count"] == 3 and "only your own" in own["note"]
    request_id = own["data"]["results"][0]["id"]
    assert (await gateway.data("get_approval_request", request_id=request_id))["id"] == request_id
    assert (await gateway.error("get_approval_request", request_id="other"))["status_code"] == 403


async def test_a_submit_url_that_comes_only_once_can_be_given_back(sim, gateway):
    sim.world.variants.submit_url_only_on_create = True
    created = await gateway.data("create_sign_request", domain_list=["a.example.com"])
    csr = {"csr_id": created["id"], "csr_text": pem("CERTIFICATE REQUEST")}
    assert (
        "create_sign_request" in (await gateway.error("submit_sign_request", **csr))["next_action"]
    )
    await gateway.error("submit_sign_request", **csr, submit_url="/api/cert/authorities/other/")
    assert len(writes(sim)) == 1
    await gateway.data("submit_sign_request", **csr, submit_url=created["submit_url"])
    assert sim.world.get("cert/sign-requests", created["id"])["csr_text"] == csr["csr_text"]
