import json
import logging
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest

from simulator.auth0 import CLIENT_ID
from tests.remote.cluster import REDIRECT, Cluster, User, query_of
from utils.logs import configure_logging


def at_auth0(sim, path):
    return [request for request in sim.requests if request.path == path]


def stops_here(response, status=400):
    return response.status_code == status and "location" not in response.headers


def test_metadata_and_a_whole_sign_in(cluster, user):
    server = user.http.get("/.well-known/oauth-authorization-server").json()
    resource = user.http.get("/.well-known/oauth-protected-resource/mcp").json()
    assert resource["authorization_servers"] == [server["issuer"]] == [f"{cluster.url}/"]
    assert (
        "mfa" not in server["scopes_supported"]
        and "offline_access" not in resource["scopes_supported"]
    )

    answer = query_of(user.follow(user.consent(user.authorize(resource=resource["resource"]))))
    assert (answer["state"], answer["iss"]) == ("xyz &é", server["issuer"])
    assert not [cookie for cookie in user.http.cookies.jar if cookie.name.startswith("state")]
    issued = user.redeem(answer["code"])
    assert issued.headers["cache-control"] == "no-store" and "id_token" not in user.tokens
    assert 260 <= user.tokens["expires_in"] <= 270
    assert user.call("list_servers")["data"]["count"] == 12
    assert user.http.get("/health").json()["auth"] == {"mode": "jwt", "auth_required": True}


def test_cookies_are_host_bound_over_https(sim):
    with Cluster(sim, base="https://127.0.0.1:9") as cluster:
        cookie = User(cluster.url).authorize().headers["set-cookie"]
    assert cookie.startswith("__Host-") and all(
        x in cookie for x in ("Secure", "HttpOnly", "SameSite=lax")
    )


def test_parallel_sign_ins_and_the_vendors_client_id(user):
    user.client_id = CLIENT_ID
    first, second = (user.consent(user.authorize()) for _ in range(2))
    assert all(user.redeem(query_of(user.follow(r))["code"]).is_success for r in (first, second))


@pytest.mark.parametrize(
    "change",
    [
        {"iss": "https://other.example/"},
        {"aud": ["other"]},
        {"azp": "other"},
        {"exp": None},
        {"exp": 5},
        {"sub": None},
        "HS256",
        "none",
        "no-kid",
    ],
    ids=str,
)
@pytest.mark.slow
def test_jwt_bad_alg_iss_aud_azp_exp(sim, user, change):
    tenant = sim.world.tenant
    if isinstance(change, dict):
        tenant.claim_overrides = change
    else:
        claims = jwt.decode(tenant.issue_jwt(), options={"verify_signature": False})
        key, algorithm = {
            "HS256": (jwt.Key.load("k" * 32, "HS256"), change),
            "none": (None, change),
            "no-kid": (jwt.Key.load(tenant.key, "RS256"), "RS256"),
        }[change]
        headers = {} if change == "no-kid" else {"kid": tenant.key_id}
        tenant.issue_jwt = lambda *_: jwt.encode(claims, key, algorithm, headers)
    assert user.redeem(user.code()).status_code == 503 and not user.tokens


def test_a_sealed_token_outlives_the_key_that_signed_its_jwt(sim, user):
    user.sign_in()
    fetches = len(at_auth0(sim, "/.well-known/jwks.json"))
    sim.world.tenant.rotate_key()
    for _ in range(2):
        assert user.call("list_workspaces")["status"] == "success"
    assert len(at_auth0(sim, "/.well-known/jwks.json")) == fetches


def test_unknown_kid_burst(sim, cluster, user):
    codes = [user.code() for _ in range(12)]
    honest = sim.world.tenant.issue_jwt
    claims = jwt.decode(honest(), options={"verify_signature": False})
    sim.world.tenant.issue_jwt = lambda *_: jwt.encode(
        claims, jwt.Key.load(sim.world.tenant.key, "RS256"), "RS256", {"kid": "unknown"}
    )
    with ThreadPoolExecutor(12) as pool:
        assert {response.status_code for response in pool.map(user.redeem, codes)} == {503}
    assert len(at_auth0(sim, "/.well-known/jwks.json")) == 2 * len(cluster.replicas)  # first, again


@pytest.mark.parametrize(
    "uri",
    [
        "https://claude.ai.evil.example/api/mcp/auth_callback",
        "https://claude.ai/api/mcp/auth_callback/x",
        "http://localhost.evil.example/",
        "http://127.0.0.1@evil.example/",
        "http://127.0.0.1:80@evil.example/",
        "http://127.0.0.1\\@evil.example/",
        f"{REDIRECT}#fragment",
        f"{REDIRECT}\n",
        "https://chatgpt.com/connector/oauth/a/../../x",
        None,
    ],
)
def test_redirect_lookalike(user, uri):
    assert stops_here(user.authorize(client_id=CLIENT_ID, redirect_uri=uri))


def test_redirect_of_other_client(user):
    assert stops_here(user.authorize(redirect_uri="https://claude.ai/api/mcp/auth_callback"))
    assert stops_here(user.authorize(redirect_uri="http://127.0.0.1:33418/other"))
    assert stops_here(user.authorize(client_id="dcr.AAAA"))
    assert user.authorize(redirect_uri="http://127.0.0.1:5000/callback").is_success  # ports vary


@pytest.mark.parametrize("change", [{"code_challenge": None}, {"code_challenge_method": "plain"}])
def test_pkce_missing_or_plain(cluster, user, change):
    answer = query_of(user.authorize(**change).headers["location"])
    assert (answer["error"], answer["iss"]) == ("invalid_request", f"{cluster.url}/")


def test_the_pkce_exemption_and_the_allowlist_are_opt_in(sim):
    with Cluster(sim, pkce_exempt_uris=REDIRECT, allowed_redirect_uris=REDIRECT) as cluster:
        user = User(cluster.url)
        code = user.code(code_challenge=None)
        assert user.redeem(code).json()["error"] == "invalid_grant"  # a verifier, for no challenge
        assert user.redeem(code, code_verifier="", redirect_uri="").status_code == 400
        assert user.redeem(code, code_verifier="").is_success
        assert (
            user.register(redirect_uris=["https://claude.ai/api/mcp/auth_callback"]).status_code
            == 400
        )


def test_foreign_resource(cluster, user):
    answer = query_of(user.authorize(resource="https://other.example/mcp").headers["location"])
    assert answer["error"] == "invalid_target"
    assert (
        user.redeem(user.code(), resource="https://other.example").json()["error"]
        == "invalid_target"
    )
    assert user.redeem(user.code(), resource=f"{cluster.url}/mcp/?read_only=true").is_success


def test_injected_audience_or_device(sim, user):
    user.sign_in(
        audience="injected", scope="openid device:injected-1 injected", device_id="injected"
    )
    user.token(
        grant_type="refresh_token", refresh_token=user.tokens["refresh_token"], device_id="injected"
    )
    assert "injected" not in str([(request.query, request.body) for request in sim.requests])
    scope = at_auth0(sim, "/authorize")[0].query["scope"]
    exchange, refresh = (request.body for request in at_auth0(sim, "/oauth/token"))
    assert scope.endswith(f" device:{refresh['device_id']}") and "device_id" not in exchange
    user.sign_in()
    assert at_auth0(sim, "/authorize")[1].query["scope"] != scope


def test_duplicate_parameter(user):
    page = user.http.get("/oauth/authorize", params=[*user.asking().items(), ("state", "again")])
    assert stops_here(page) and "invalid_request" in page.text
    assert user.token(grant_type=["refresh_token"] * 2).json()["error"] == "invalid_request"


def test_consent_without_csrf(cluster, user):
    response = User(cluster.url).consent(user.authorize())
    assert stops_here(response, 403) and "set-cookie" not in response.headers


def test_a_denial_here_or_at_auth0_goes_back_to_the_client(sim, user):
    assert (
        query_of(user.follow(user.consent(user.authorize(), decision="deny")))["error"]
        == "access_denied"
    )
    assert not sim.requests
    sim.world.tenant.denies_login = True
    assert query_of(user.follow(user.consent(user.authorize())))["error"] == "access_denied"


def test_client_name_markup(cluster):
    page = User(cluster.url, name="<script>alert(1)</script>$title").authorize()
    assert (
        "<script>alert" not in page.text
        and "&lt;script&gt;alert(1)&lt;/script&gt;$title" in page.text
    )
    assert page.headers["x-frame-options"] == "DENY"
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


def test_callback_other_browser_or_replayed(cluster, user):
    callback = user.follow(user.consent(user.authorize()), f"{cluster.url}/oauth/callback")
    assert stops_here(User(cluster.url).http.get(callback))
    assert "code" in query_of(user.http.get(callback).headers["location"])
    assert stops_here(user.http.get(callback))


@pytest.mark.parametrize("field", ["code_verifier", "client_id", "redirect_uri"])
def test_wrong_verifier_client_or_redirect(sim, user, field):
    assert user.redeem(user.code(), **{field: "wrong"}).json()["error"] == "invalid_grant"
    assert not at_auth0(sim, "/oauth/token")


def test_code_or_refresh_reuse(user, later):
    code = user.code()
    first = user.redeem(code).json()["refresh_token"]
    assert user.refresh(first).is_success and user.refresh(first).is_success  # within the overlap
    later(31)
    for response in (user.redeem(code), user.refresh(first), user.refresh()):
        assert (response.status_code, response.json()["error"]) == (400, "invalid_grant")


def test_legal_variations_of_a_token_request(cluster, user):
    resources = [cluster.url, f"{cluster.url.upper()}/mcp"]
    code = user.code(resource=resources)
    assert user.redeem(code, resource=[*resources, "https://other.example"]).status_code == 400
    form = {"code": code, "code_verifier": user.verifier, "resource": resources}
    assert user.token(grant_type="authorization_code", **form).is_success  # no redirect_uri


def test_no_state_makes_a_header_too_large_for_a_proxy(user):
    assert stops_here(user.authorize(state="\ufffd" * 2000, response_type="token"))
    assert (
        len(user.authorize(state="\x00" * 2048, response_type="token").headers["location"]) < 8000
    )


def test_an_empty_verifier_proves_nothing(user):
    user.verifier = ""
    assert user.redeem(user.code()).json()["error"] == "invalid_grant"


def test_the_consent_form_may_be_posted_twice(user):
    page = user.authorize()
    user.consent(page)
    assert user.redeem(query_of(user.follow(user.consent(page)))["code"]).is_success


def test_a_page_on_an_allowed_origin_can_call(sim):
    page = {"Origin": "https://app.example"}
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,mcp-session-id",
    }
    with Cluster(sim, allowed_origins=page["Origin"]) as cluster:
        user = User(cluster.url)
        preflight = user.http.options("/mcp", headers=page | asking)
        assert preflight.is_success
        assert "authorization" in preflight.headers["access-control-allow-headers"]
        for response in (user.rpc("ping", headers=page), user.sign_in().rpc("ping", headers=page)):
            assert response.headers["access-control-allow-origin"] == page["Origin"]
            assert "WWW-Authenticate" in response.headers["access-control-expose-headers"]
        other = user.http.options("/mcp", headers=asking | {"Origin": "https://evil.example"})
        assert other.status_code == 403 and "access-control-allow-origin" not in other.headers


def test_a_proxy_in_the_environment_does_not_break_a_loopback_tenant(user, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:9")
    assert user.sign_in().call("list_servers")["status"] == "success"


def test_other_grant_type(user):
    response = user.http.post("/token", json={"grant_type": "client_credentials"})
    assert response.json()["error"] == "unsupported_grant_type"


def test_oversized_chunked_body(user):
    user.sign_in()
    bearer = {"Authorization": f"Bearer {user.tokens['access_token']}"}
    for path, kilobytes in (("/oauth/token", 17), ("/oauth/register", 17), ("/mcp", 5121)):
        chunks = (b" " * 1024 for _ in range(kilobytes))
        assert user.http.post(path, content=chunks, headers=bearer).status_code == 413


def test_dcr_no_allowed_uri(user):
    custom = "cursor://anysphere.cursor-mcp/oauth/callback"
    assert user.register(redirect_uris=[custom, 5]).json()["error"] == "invalid_redirect_uri"
    kept = [REDIRECT, "https://vscode.dev/redirect"]
    assert user.register(redirect_uris=[custom, *kept]).json()["redirect_uris"] == kept


def test_bad_origin_or_host(user):
    foreign = {"Origin": "https://evil.example"}
    assert user.sign_in().rpc("ping", headers=foreign).status_code == 403
    assert user.rpc("ping", headers={"Host": "evil.example"}).status_code == 421
    response = user.http.post("/oauth/token", headers=foreign)
    assert response.headers["access-control-allow-origin"] == "*"


@pytest.mark.parametrize("fault", ["429", "503", "reset"])
def test_auth0_outage_on_refresh(sim, user, fault):
    user.sign_in()
    sim.fail(fault, path="/oauth/token", times=2 if fault == "reset" else 1)
    assert user.refresh().status_code == 503
    assert user.refresh().is_success


def test_secrets_in_logs_or_replies(sim, cluster, user, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logging("DEBUG", as_json=True)
    seen = []
    user.http.event_hooks["response"] = [
        lambda r: (
            seen.append(f"{r.headers.multi_items()}{r.read()}")
            if str(r.url).startswith(cluster.url)
            else None
        )
    ]
    user.sign_in(scope="mfa").refresh()
    user.call(
        "execute_command", **user.command(sim, "echo private-line"), env={"A": "private-value"}
    )
    user.rpc("tools/call", {"name": ["private-name"]})
    sim.fail("503", path="/oauth/token")
    user.refresh()

    tenant, log = sim.world.tenant, capsys.readouterr().err
    upstream = [
        tenant.client_secret,
        cluster.flags["grant_secret"],
        *tenant.families,
        *tenant._issued,
    ]
    assert not [secret for secret in upstream if secret in str(seen) + log]
    assert "private" not in log and "g1." not in log
    audit = [entry for entry in map(json.loads, log.splitlines()) if entry["message"] == "call"][-1]
    assert (
        audit.items()
        >= {
            "user": tenant.user,
            "workspace": "demo",
            "tool": "execute_command",
            "outcome": "success",
        }.items()
    )
    assert audit["duration_ms"] > 0
