from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.auth.oauth2 import AuthorizationCodeResult
from mcp.shared.auth import OAuthClientMetadata

from tests.remote.cluster import REDIRECT, Cluster, User, query_of, result_of
from tests.support import DB, WEB, Gateway, Person, Progress, eventually

RUN = "execute_command"


def asks_for_mfa(response):
    challenge = response.headers.get("www-authenticate", "")
    named = 'error="insufficient_scope", scope="openid profile email mfa ' in challenge
    return response.status_code == 403 and named


def to_workspaces(sim):
    return [request for request in sim.requests if request.path.startswith("/api/")]


@pytest.mark.slow
def test_workspace_or_slug_not_in_claim(sim, user):
    sim.world.tenant.slugs = {"renamed": "demo", "theirs": "other"}
    user.sign_in()
    for where in (
        {"workspace": "other"},
        {"workspace": "theirs"},
        {"workspace": "demo", "region": "us1"},
    ):
        assert "demo (ap1)" in user.call("list_servers", **where)["message"]
    assert not to_workspaces(sim)
    assert user.call("list_servers", workspace="renamed")["status"] == "success"


def test_local_credentials_and_toolsets_are_ignored(sim, home):
    (home / ".alpacon-mcp").mkdir()
    (home / ".alpacon-mcp/token.json").write_text("malformed, and never read")
    variables = sim.variables("local-token") | {"ALPACON_MCP_AP1_LOCAL_TOKEN": "t"}
    with Cluster(sim, variables=variables, toolsets="servers") as cluster:
        user = User(cluster.url).sign_in()
        assert [w["workspace"] for w in user.call("list_workspaces")["data"]["workspaces"]] == [
            "demo"
        ]
        assert user.call("list_alerts")["status"] == "success"
    assert to_workspaces(sim)[0].headers["authorization"].startswith("Bearer ey")


def test_mfa_survives_two_refreshes_and_a_second_step_up_works(sim, user, mfa_for_commands, later):
    mfa_for_commands["mfa_timeout"] = 200
    command = user.sign_in().command(sim)
    for _ in range(2):
        assert asks_for_mfa(user.post(RUN, **command))
        user.sign_in(scope="openid profile email mfa")
        assert "mfa" not in user.tokens["scope"]
        for _ in range(2):
            assert user.call(RUN, **command)["status"] == "success"
            assert user.refresh().is_success
        assert user.call(RUN, **command)["status"] == "success"
        later(201)
    assert len(sim.world.runs) == 6
    assert "mfa" not in " ".join(request.query.get("scope", "") for request in sim.requests)


def test_the_consent_pages_box_steps_up_too(sim, user, mfa_for_commands):
    user.redeem(query_of(user.follow(user.consent(user.authorize(), mfa="on")))["code"])
    assert user.call("list_commands")["status"] == "success"


@pytest.mark.parametrize("problem", ["stale", "future", "wrong method"])
@pytest.mark.parametrize("progress", [False, True])
def test_mfa_stale_future_or_wrong_method(sim, user, mfa_for_commands, later, problem, progress):
    sim.world.tenant.clock_offset_s = {"stale": -4000, "future": 4000}.get(problem, 0)
    mfa_for_commands["allowed_mfa_methods"] = ["webauthn" if problem == "wrong method" else "otp"]
    user.sign_in(scope="mfa")
    sim.world.tenant.clock_offset_s = 0
    later(61)
    assert asks_for_mfa(user.post("read_remote_file", progress=progress, server_id=WEB, path="/x"))
    assert not to_workspaces(sim)


def test_mfa_due_right_after_step_up(sim, cluster, user, mfa_for_commands):
    sim.world.tenant.mfa_method = None
    user.sign_in(scope="mfa")
    for _ in cluster.replicas:
        result = result_of(user.post("list_commands"))
        assert result["isError"] and "Verify MFA now" in result["structuredContent"]["next_action"]
        assert "mfa" in result["_meta"]["mcp/www_authenticate"][0]


def test_the_replicas_challenge_once_a_minute_for_each_kind(sim, user, mfa_for_commands, later):
    user.sign_in()
    sim.fail("401", path="servers", times=3)
    assert [user.post("list_servers").status_code for _ in range(3)] == [401, 200, 200]
    assert [user.post("list_commands").status_code for _ in range(3)] == [403, 200, 200]
    later(61)
    assert asks_for_mfa(user.post("list_commands"))


def test_a_client_that_only_refreshes_is_told_what_to_do(user, mfa_for_commands):
    challenge = user.sign_in().post("list_commands")
    assert "Verify MFA now" in challenge.json()["error_description"]
    user.refresh()
    user.http.get("/health")  # so that the retry meets the other replica
    assert "Verify MFA now" in user.call("list_commands")["next_action"]


@pytest.mark.parametrize("client", ["codex-mcp-client", "gemini-cli-mcp-client"])
def test_a_client_that_cannot_step_up_is_told_at_once(user, mfa_for_commands, client):
    user.sign_in().initialize(client)
    assert "Verify MFA now" in user.call("list_commands")["next_action"]


def test_without_the_journal_each_replica_challenges_once(user, mfa_for_commands, journal_outage):
    user.sign_in()
    with journal_outage():
        assert [user.post("list_commands").status_code for _ in range(4)] == [403, 403, 200, 200]


def test_a_fresh_mfa_counts_although_auth0s_clock_is_ahead(sim, user, mfa_for_commands):
    sim.world.tenant.clock_offset_s = 20
    assert user.sign_in(scope="mfa").call("list_commands")["status"] == "success"


def test_the_pre_check_fails_open_and_alpacons_refusal_challenges(sim, user, mfa_for_commands):
    command = user.sign_in().command(sim)
    sim.fail("503", path="/account/", times=99)
    assert asks_for_mfa(user.post(RUN, **command))
    del command["server_id"]
    user.sign_in()  # a grant is challenged once a minute
    assert asks_for_mfa(user.post("execute_command_multi_server", server_ids=[WEB], **command))
    assert not sim.world.runs


@pytest.mark.parametrize("body", [{}, {"code": "auth_mfa_required"}])
def test_upstream_401_after_submit(sim, user, body):
    command = user.sign_in().command(sim)
    sim.fail("401", "GET", "commands", body=body)
    result = result_of(user.post(RUN, **command))
    assert result["isError"] and not result.get("_meta")
    assert (
        result["structuredContent"]["command_id"] in sim.world.commands and len(sim.world.runs) == 1
    )


@pytest.mark.slow
def test_a_wait_ends_before_the_token_does(sim, user):
    sim.world.tenant.token_life_s = 12
    result = user.call(RUN, **user.sign_in().command(sim, "sleep 600"), timeout=300)
    assert result["status"] == "running" and result["command_id"] in sim.world.commands


@pytest.mark.slow
def test_challenge_with_concurrent_user(sim, cluster, user, mfa_for_commands):
    user.sign_in()
    sim.world.tenant.user = "auth0|other"
    other = User(cluster.url).sign_in(scope="mfa")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(other.call, RUN, **other.command(sim, "sleep 1; echo mine"))
        eventually(lambda: sim.world.runs)
        assert asks_for_mfa(user.post("list_commands"))
        assert running.result()["data"]["result"] == "mine\n"


def test_one_user_cannot_starve_another(sim):
    with Cluster(sim, max_calls_per_user=1) as cluster, ThreadPoolExecutor() as pool:
        greedy = User(cluster.url).sign_in()
        sim.world.tenant.user = "auth0|other"
        other, command = User(cluster.url).sign_in(), greedy.command(sim, "sleep 600")
        lines = ({"command": f"sleep {seconds}"} for seconds in (601, 602))
        busy = [pool.submit(greedy.call, RUN, **command | line) for line in lines]
        eventually(lambda: len(sim.world.runs) == 2)
        assert greedy.post(RUN, **command).status_code == 429
        assert other.call("list_servers")["status"] == "success"
        for running in sim.world.commands.values():
            running.run.seconds = 0
        assert [call.result()["status"] for call in busy] == ["success"] * 2
        assert greedy.post("list_servers").is_success and len(sim.world.runs) == 2


@pytest.mark.parametrize("arguments", [{"server_id": WEB}, {"server_id": "web"}, {}], ids=str)
def test_a_plain_read_is_answered_as_the_sdk_would(user, arguments, monkeypatch):
    call = {"name": "get_server", "arguments": arguments}
    by_the_sdk = user.sign_in().rpc("tools/call", call | {"_meta": {}}, id="é")
    monkeypatch.delattr("utils.remote.app.ToolListMemo.serve")  # the way to the SDK
    assert user.rpc("tools/call", call, id="é").json() == by_the_sdk.json()


def names(user, path="/mcp", **headers):
    return {
        tool["name"]
        for tool in result_of(user.rpc("tools/list", path=path, headers=headers))["tools"]
    }


def test_a_connection_narrows_itself_and_never_widens(sim, user):
    everything = names(user.sign_in())
    assert (
        "webftp_download_file" in everything
        and not {"webftp_upload_file", "webftp_bulk_upload"} & everything
    )
    for _ in range(3):  # again, once each replica remembers the lists
        assert RUN not in names(user, "/mcp?read_only=true", **{"X-MCP-Read-Only": "false"})
        both = names(user, "/mcp?toolsets=servers,iam", **{"X-MCP-Toolsets": "iam,alerts"})
        assert "list_iam_users" in both and not {"list_servers", "list_alerts"} & both
        assert "find_tools" in names(user, "/mcp?compact=1") and names(user) == everything
    assert user.rpc("tools/list", id='a"b').json()["id"] == 'a"b'
    for typo in ("readonly=true", "read_only=ture", "toolsets=server"):
        assert user.rpc("tools/list", path=f"/mcp?{typo}").status_code == 400
    write = {"name": "star_server", "arguments": {"server_id": WEB, "status": True}}
    assert (
        "read-only"
        in user.rpc("tools/call", write, "/mcp?read_only=true").json()["error"]["message"]
    )
    with Cluster(sim, read_only=True) as limited:
        assert RUN not in names(User(limited.url).sign_in(), "/mcp?read_only=false")


def test_a_download_is_a_link_and_text_is_read(sim, user, home):
    under = {"server_id": WEB, "work_session_id": user.sign_in().command(sim)["work_session_id"]}
    asked = {"remote_file_path": "/etc/os-release", "local_file_path": "here"}
    link = user.call("webftp_download_file", **under, **asked)["data"]["download_url"]
    assert "Ubuntu" in user.http.get(link).text and not [*(home / "work").iterdir()]
    assert (
        "Ubuntu"
        in user.call("read_remote_file", **under, path="/etc/os-release")["data"]["content"]
    )


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@pytest.fixture(params=["", "/tools/gateway"], ids=["at-the-root", "under-a-path"])
def mounted(request, sim):
    with Cluster(sim, path=request.param) as cluster:
        yield cluster


@pytest.mark.slow
@pytest.mark.anyio
async def test_the_official_oauth_client_signs_in_steps_up_and_calls(
    sim, mounted, era, mfa_for_commands
):
    cluster, user, answers = mounted, User(mounted.url), []

    async def browse(url):
        answers.append(query_of(user.follow(user.consent(user.http.get(url)))))

    async def come_back():
        return AuthorizationCodeResult(**answers[-1])

    metadata = OAuthClientMetadata(redirect_uris=[REDIRECT], token_endpoint_auth_method="none")
    url, progress, person = f"{cluster.url}/mcp", Progress(), Person("db-01")
    auth = OAuthClientProvider(url, metadata, Storage(), browse, come_back)
    async with Client(url, auth=auth, mode=era, **person.client) as client:
        gateway = Gateway(client)
        assert (await gateway.data("list_servers"))["count"] == 12 and len(answers) == 1
        command = user.sign_in().command(sim, "sleep 0.5; echo done")
        assert (await gateway.data(RUN, **command, progress=progress))["result"] == "done\n"
        assert len(answers) == 2 and progress and len(sim.world.runs) == 1
        await gateway.data("unregister_server", server_id=DB, auto=True)
        assert len(person.questions) == 1
        assert (
            "web-01" in (await client.read_resource("alpacon://servers/ap1/demo")).contents[0].text
        )
