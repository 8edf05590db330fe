"""How the client reads replies, with respx standing in for Alpacon."""

import json

import httpx
import httpx2
import pytest
import respx
from mcp.types import Implementation

from tests.support import WEB, connect
from utils.client.http import AlpaconHTTPClient
from utils.client.next_steps import BY_CODE
from utils.client.replies import read_json, retry_after
from utils.errors import TooLarge

pytestmark = pytest.mark.anyio

TOKEN = "a-login-token-with-no-prefix"
SERVERS = "/api/servers/servers/"


@pytest.fixture
def alpacon():
    return respx.Router(base_url="http://127.0.0.1:9", assert_all_called=False)


@pytest.fixture
async def gateway(alpacon):
    async def through_respx(request):
        """respx speaks httpx and the client httpx2, so it is injected."""
        asked = httpx.Request(
            request.method, str(request.url), headers=request.headers.raw, content=request.content
        )
        reply = await alpacon.async_handler(asked)
        return httpx2.Response(reply.status_code, headers=reply.headers.raw, content=reply.content)

    variables = {"ALPACON_MCP_AP1_W_TOKEN": TOKEN, "ALPACON_MCP_AP1_W_URL": "http://127.0.0.1:9"}
    http = AlpaconHTTPClient(5, httpx2.MockTransport(through_respx))
    agent = {"client_info": Implementation(name="Bücher\r\nX: 1" + "n" * 80, version="1.2")}
    async with connect(None, http=http, variables=variables, client=agent) as connected:
        yield connected


async def test_every_known_code_comes_back_with_its_next_step(gateway, alpacon):
    for code, step in BY_CODE.items():
        alpacon.get(SERVERS).respond(400, json={"code": code.upper()})
        error = await gateway.error("list_servers")
        assert (error["error_code"], error["next_action"]) == (code, step)


async def test_field_errors_and_plan_details_are_kept(gateway, alpacon):
    alpacon.post("/api/iam/groups/").respond(400, json={"name": ["Taken."]})
    assert (await gateway.error("create_iam_group", name="a"))["field_errors"] == {
        "name": ["Taken."]
    }
    plan = {"code": "webftp_limit_exceeded", "gate": "plan", "axis": "webftp"}
    alpacon.get(SERVERS).respond(402, json=plan, headers={"Retry-After": "86400"})
    error = await gateway.error("list_servers")
    assert (error["axis"], error["retry_after"]) == ("webftp", 86400)


async def test_a_read_is_retried_and_nothing_is_cached(gateway, alpacon):
    route = alpacon.get(SERVERS)
    route.side_effect = [httpx.Response(503), httpx.Response(200, json=[]), httpx.Response(403)]
    assert (await gateway.data("list_servers"))["count"] == 0
    assert (await gateway.error("list_servers"))["status_code"] == 403


async def test_a_long_rate_limit_is_reported_not_slept_through(gateway, alpacon):
    route = alpacon.get(SERVERS).respond(429, headers={"Retry-After": "3000"})
    assert (await gateway.error("list_servers"))["retry_after"] == 3000
    assert route.call_count == 1


async def test_redirects_are_not_followed_and_cookies_not_kept(gateway, alpacon):
    headers = {"Location": "http://127.0.0.1:9/elsewhere/", "Set-Cookie": "sessionid=1"}
    alpacon.get(SERVERS).respond(302, headers=headers)
    for _ in range(2):
        assert "not followed" in (await gateway.error("list_servers"))["next_action"]
    assert [call.request.url.path for call in alpacon.calls] == [SERVERS, SERVERS]
    assert "cookie" not in alpacon.calls.last.request.headers


async def test_the_declared_agent_is_printable_and_bounded(gateway, alpacon):
    alpacon.get(SERVERS).respond(json=[])
    await gateway.data("list_servers")
    headers = alpacon.calls.last.request.headers
    assert headers["x-alpacon-declared-agent-name"] == "BcherX: 1" + "n" * 55
    assert headers["x-alpacon-declared-agent-version"] == "1.2"
    assert headers["authorization"] == f"token={TOKEN}"


@pytest.mark.parametrize("status", [200, 400])
async def test_echoed_secrets_are_masked(gateway, alpacon, status):
    signed = "https://s3.example/o?X-Amz-Credential=SECRET&X-Amz-Signature=SECRET"
    echo = {
        "detail": f"{TOKEN} alpst-SECRETSECRET",
        TOKEN: signed,
        "upload_url": "https://x/SECRET",
    }
    alpacon.get(f"{SERVERS}{WEB}/").respond(status, json=echo | {"env": {"PASSWORD": "SECRET"}})
    shown = json.dumps(await gateway.call("get_server", server_id=WEB))
    assert "SECRET" not in shown and TOKEN not in shown and "PASSWORD" in shown


@pytest.mark.parametrize("reply", [{}, [], None, {"id": "../x"}, "<html>"])
@pytest.mark.slow
async def test_a_submit_that_gives_no_id_is_an_unknown_outcome(gateway, alpacon, reply):
    body = reply if isinstance(reply, str) else json.dumps(reply)
    route = alpacon.post("/api/events/commands/").respond(201, text=body)
    alpacon.route().respond(403)  # neither the history nor a push channel settles it
    assert (await gateway.run("uptime"))["error_code"] == "outcome_unknown"
    assert route.call_count == 1


async def test_a_next_that_is_a_url_still_pages_by_number(gateway, alpacon):
    page = {"count": 40, "next": "https://stale.example/?page=3", "results": [{"id": 1}]}
    alpacon.get(SERVERS).respond(json=page)
    assert (await gateway.call("list_servers", page=2))["call_again_with"] == {"page": 3}


@pytest.mark.parametrize(
    ("record", "status", "code"),
    [
        ({"status": "completed", "result": "x"}, "success", None),
        ({"status": "failed", "exit_code": None, "result": "x"}, "failed", "nonzero_exit"),
        ({"status": "success", "exit_code": 2, "result": "x"}, "failed", "nonzero_exit"),
        ({"handled_at": "now", "result": "x"}, "failed", "nonzero_exit"),
        ({"status": "cancelled"}, "error", "command_cancelled"),
        ({"status": "failed", "error_phase": "agent_timeout"}, "error", "agent_timeout"),
        ({"status": "error"}, "running", None),
    ],
)
async def test_success_needs_proof(gateway, alpacon, record, status, code):
    alpacon.get("/api/events/commands/c/").respond(json=record)
    alpacon.get("/api/events/commands/c/chunks/").respond(404)
    result = await gateway.call("get_command", command_id="c", timeout=0)
    assert (result["status"], result.get("error_code")) == (status, code)


async def test_a_lost_chunk_is_marked(gateway, alpacon):
    alpacon.get("/api/events/commands/c/").respond(json={"status": "success", "result": ""})
    chunks = [{"seq": 0, "content": "a"}, {"seq": 3, "content": "d"}]
    alpacon.get("/api/events/commands/c/chunks/").respond(json={"results": chunks})
    assert (
        "2 chunk(s) never reached" in (await gateway.data("get_command", command_id="c"))["result"]
    )


@pytest.mark.parametrize(
    "body", ["[" * 5000 + "]" * 5000, "[" + "{}," * 1_100_000 + "0]"], ids=["deep", "many"]
)
async def test_replies_past_a_limit_are_refused(gateway, alpacon, body):
    alpacon.get(SERVERS).respond(text=body)
    assert (await gateway.error("list_servers"))["error_code"] == "too_large"


async def test_commas_inside_text_do_not_count_as_values(gateway, alpacon):
    alpacon.get(f"{SERVERS}{WEB}/").respond(json={"description": '{"a",[' * 900_000})
    assert "truncated" in await gateway.call("get_server", server_id=WEB)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("Wed, 21 Oct 2015 07:28:30 GMT", 30),
        ("Wed Oct 21 07:28:30 2015", 30),
        ("Wed, 21 Oct 2015 07:00:00 GMT", 0),
        ("soon", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date_on_the_servers_clock(header, seconds):
    headers = {"Retry-After": header, "Date": "Wed, 21 Oct 2015 07:28:00 GMT"}
    assert retry_after(httpx2.Response(429, headers=headers)) == seconds


async def test_one_request_can_have_a_lower_size_limit():
    assert await read_json(httpx2.Response(200, json="a" * 8), limit=10) == "a" * 8
    with pytest.raises(TooLarge):
        await read_json(httpx2.Response(200, json="a" * 9), limit=10)
