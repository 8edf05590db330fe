"""Clients that are known by a metadata document. The web is a stub, and no name is looked up."""

import secrets
import socket
import time

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from fastmcp.server.auth import ssrf

URL = "https://client.example/metadata.json"
KEYS_URL = "https://client.example/keys.json"
DOCUMENT = {
    "client_id": URL,
    "client_name": "Published",
    "redirect_uris": ["http://127.0.0.1/callback"],
}
KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
KEYS = {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "k"}]}


@pytest.fixture
def user(user):
    user.client_id = URL
    return user


def stops_here(response):
    return response.status_code == 400 and "location" not in response.headers


def test_a_document_signs_in(user, web):
    web[URL] = DOCUMENT
    assert "published by client.example" in user.authorize().text
    assert user.sign_in().call("list_servers")["status"] == "success"


@pytest.mark.parametrize(
    "published",
    [
        DOCUMENT | {"client_id": "https://other.example/c"},
        DOCUMENT | {"client_id": f"{URL}/"},
        DOCUMENT | {"client_id": URL.replace("client.", "CLIENT.")},
        DOCUMENT | {"redirect_uris": ["http://127.0.0.1:*/*"]},
        DOCUMENT | {"client_secret": "published"},
        DOCUMENT | {"token_endpoint_auth_method": "client_secret_post"},
        DOCUMENT | {"token_endpoint_auth_method": "private_key_jwt"},
        b"[" * 5000,
        b"\xff",
        [],
    ],
    ids=lambda published: str(published)[-40:],
)
def test_an_unusable_document_is_refused(user, web, published):
    web[URL] = published
    assert stops_here(user.authorize())


def test_an_unusable_url_is_never_fetched(user, web):
    for url in (
        f"{URL}#fragment",
        f"{URL}\x00",
        f"{URL}\n",
        "https://name@client.example/c",
        "https://client.example/a/../c",
        "https://client.example/",
        "http://client.example/c",
    ):
        web[url] = DOCUMENT | {"client_id": url}
        assert stops_here(user.authorize(client_id=url))
    assert not web.fetches


def test_a_document_is_kept_for_a_day_at_most(cluster, user, web, later):
    web[URL], web.cache_control = DOCUMENT, f"max-age={'9' * 400}"
    assert all(user.authorize().is_success for _ in range(4))
    assert web.fetches == len(cluster.replicas)
    later(86_401)
    assert user.authorize().is_success and web.fetches == len(cluster.replicas) + 1


def test_a_failed_fetch_is_logged(user, web, caplog):
    assert stops_here(user.authorize())
    assert "client.example is unusable: it could not be fetched (HTTP 503)" in caplog.text


def test_a_private_address_is_never_connected_to(user, monkeypatch, caplog):
    async def resolve(host, port=443):
        return ["127.0.0.1"]

    monkeypatch.setattr(ssrf, "resolve_hostname", resolve)
    with socket.create_server(("127.0.0.1", 0)) as private:
        private.setblocking(False)
        url = f"https://client.example:{private.getsockname()[1]}/c"
        assert stops_here(user.authorize(client_id=url)) and "no public address" in caplog.text
        with pytest.raises(BlockingIOError):
            private.accept()


def test_a_redirect_is_not_followed(user, monkeypatch):
    asked = []

    async def resolve(host, port=443):
        return ["127.0.0.1"]

    async def redirect(transport, request):
        asked.append(request.headers["host"])
        return httpx2.Response(302, headers={"location": "https://127.0.0.1:9/"})

    monkeypatch.setattr(ssrf, "resolve_hostname", resolve)
    monkeypatch.setattr(ssrf, "is_ip_allowed", lambda address: True)
    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", redirect)
    assert stops_here(user.authorize()) and asked == ["client.example"]


def assertion(user, key=KEY, **changes):
    claims = {
        "iss": URL,
        "sub": URL,
        "aud": f"{user.url}/oauth/token",
        "exp": int(time.time()) + 60,
        "jti": secrets.token_hex(8),
    } | changes
    signed = jwt.encode(claims, jwt.Key.load(key, "ES256"), "ES256", {"kid": "k"})
    kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
    return {"client_assertion_type": kind, "client_assertion": signed}


@pytest.mark.parametrize("keys", [{"jwks": KEYS}, {"jwks_uri": KEYS_URL}], ids=["inline", "by-url"])
def test_a_client_that_declares_a_key_must_prove_it(user, web, keys):
    web[URL] = DOCUMENT | keys | {"token_endpoint_auth_method": "private_key_jwt"}
    web[KEYS_URL] = KEYS
    code = user.code()
    for proof in (
        {},
        assertion(user, OTHER_KEY),
        assertion(user, aud="https://other.example/token"),
        assertion(user, iss="https://other.example/c"),
        assertion(user, sub="https://other.example/c"),
        assertion(user, exp=5),
        assertion(user, exp=int(time.time()) + 86_400),
        assertion(user, jti=""),
        assertion(user) | {"client_assertion": "a.b.c"},
    ):
        assert user.redeem(code, **proof).json()["error"] == "invalid_client"
    used = assertion(user)
    assert user.redeem(code, client_id="", **used).is_success

    def refresh(**proof):
        token = user.tokens["refresh_token"]
        return user.token(grant_type="refresh_token", refresh_token=token, **proof)

    for response in (refresh(), refresh(**used), refresh(**used)):
        assert response.json()["error"] == "invalid_client"
    assert user.revoke(user.tokens["access_token"]).json()["error"] == "invalid_client"
    document = web.pop(URL)
    assert refresh(**assertion(user)).status_code == 503
    web[URL] = document
    assert refresh(**assertion(user)).is_success and refresh().status_code == 400
