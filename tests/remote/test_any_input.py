"""Seeded fuzzing: nothing that anyone sends gives a 500. No name resolves (see conftest.py)."""

import json
import random
from urllib.parse import quote_from_bytes

import pytest

from tests.remote.cluster import query_of
from tests.remote.test_documents import DOCUMENT, KEYS, URL, assertion
from utils.remote.seal import b64

pytestmark = pytest.mark.slow
ROUNDS = 100

TEXTS = [
    *(
        "",
        " ",
        "\x00",
        "\r\n",
        "\x7f",
        "\ud800",
        "\u202e",
        "é" * 300,
        "٣",
        "%",
        "%ff",
        "[",
        "]",
        "@",
    ),
    *("#", "?", "..", ".", "\\", '"', "9" * 400, ":99999", "a" * 3000, "[" * 900, "g1.", "dcr."),
    *("https://", "https://[/c", "https://client.example:0/c", "http://127.0.0.1:99999/callback"),
    *("mfa mfa:command:<b>", "dcr." + b64(b"[1,2,3]"), "dcr." + b64(b"[{},[[]],0]")),
    f"{b64(b'[' * 2000)}.e30.",
    f"e30.{b64(b'[' * 2000)}.",
]
VALUES = [None, True, -1, 1e308, 10**400, [], [[]], [None], {}, {"a": {}}, *TEXTS]


def spoilt(dice, value):
    """The value, with one thing in it changed."""
    if isinstance(value, dict) and value:
        name = dice.choice([*value])
        if dice.random() < 0.1:
            return {key: item for key, item in value.items() if key != name}
        if dice.random() < 0.9:
            return value | {name: spoilt(dice, value[name])}
    if isinstance(value, list) and value and dice.random() < 0.7:
        return [spoilt(dice, value[0]), *value[1:]]
    if isinstance(value, str) and dice.random() < 0.5:
        cut = dice.randrange(len(value) + 1)
        return value[:cut] + dice.choice(TEXTS) + value[cut:]
    return dice.choice(VALUES)


def as_form(fields):
    if not isinstance(fields, dict):
        fields = {"": fields}
    raw = {name: str(value).encode(errors="surrogatepass") for name, value in fields.items()}
    return "&".join(f"{name}={quote_from_bytes(value)}" for name, value in raw.items())


def test_the_oauth_routes(cluster, user, caplog):
    dice, user.http.follow_redirects = random.Random(1), False
    tokens = user.sign_in().tokens
    page = user.authorize()
    consent = page.text.partition('name="consent" value="')[2].partition('"')[0]
    client = {"client_id": user.client_id, "resource": cluster.url}
    code = {"code": user.code(), "code_verifier": user.verifier, "redirect_uri": ""}
    posts = [
        ("/oauth/register", {"client_name": "x", "redirect_uris": ["http://localhost/"]}),
        ("/oauth/consent", {"consent": consent, "decision": "deny"}),
        ("/oauth/token", client | code | {"grant_type": "authorization_code"}),
        ("/oauth/token", client | tokens | {"grant_type": "refresh_token"}),
        ("/oauth/token", assertion(user) | tokens | {"grant_type": "refresh_token"}),
        ("/oauth/revoke", client | {"token": "g1.x.y", "token_type_hint": "access_token"}),
    ]
    for _ in range(ROUNDS):
        callback = user.follow(user.consent(page), f"{cluster.url}/oauth/callback")
        user.http.get(f"/oauth/callback?{as_form(spoilt(dice, query_of(callback)))}")
        for client_id in (user.client_id, URL, "simulated-client"):
            asking = user.asking(client_id=client_id, scope="mfa", resource=cluster.url)
            user.http.get(f"/oauth/authorize?{as_form(spoilt(dice, asking))}")
        for path, fields in dice.sample(posts, 3):
            kind, write = dice.choice([("json", json.dumps), ("x-www-form-urlencoded", as_form)])
            headers = {"Content-Type": f"application/{kind}"}
            response = user.http.post(path, content=write(spoilt(dice, fields)), headers=headers)
            assert response.status_code < 500
        for cookie in [*user.http.cookies.jar]:
            if cookie.name.startswith(("state", "consent")) and cookie.name not in page.cookies:
                user.http.cookies.delete(cookie.name)
    assert not [record for record in caplog.records if record.exc_info]


def test_documents_and_their_keys(user, web, caplog):
    dice, user.client_id = random.Random(2), URL
    signing = DOCUMENT | {"token_endpoint_auth_method": "private_key_jwt", "jwks": KEYS}
    web[URL] = signing
    code = user.code()
    for _ in range(ROUNDS):
        web.cache_control = f"no-cache, max-age={dice.choice(TEXTS)}"
        web[URL] = spoilt(dice, signing)
        assert user.authorize().status_code < 500
        web[URL] = signing | {"jwks": spoilt(dice, KEYS)}
        proof = assertion(user, **{dice.choice(["exp", "aud", "jti", "nbf"]): dice.choice(VALUES)})
        assert user.redeem(code, code_verifier="wrong", **proof).status_code == 400
    assert not [record for record in caplog.records if record.exc_info]


def test_mcp_messages(user):
    dice = random.Random(3)
    user.sign_in().initialize(elicitation={})
    hello = {"clientInfo": {"name": "x", "version": "1"}, "capabilities": {"elicitation": {}}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello | {"protocolVersion": "2025-11-25"}},
        {"id": 1, "method": "tools/call", "params": {"name": "list_workspaces", "arguments": {}}},
        {"method": "notifications/cancelled", "params": {"requestId": 1}},
        {"id": "question", "result": {"action": "accept"}},
    ]
    headers = dict(user.request({}).headers)
    del headers["content-length"]
    for _ in range(ROUNDS):
        for message in dice.sample(messages, 2):
            body = json.dumps(spoilt(dice, {"jsonrpc": "2.0"} | message))
            assert user.http.post("/mcp", content=body, headers=headers).status_code < 500
        introduction = json.dumps(spoilt(dice, ["x", "1", {"elicitation": {}}, "0"]))
        session = {"Mcp-Session-Id": f"s1.{b64(introduction.encode())}"}
        assert user.rpc("tools/call", {"name": "list_servers"}, headers=session).is_success
