import itertools
import json
import os
import subprocess
import time

import pytest

from simulator.demo import remote_flags
from tests.remote.cluster import Cluster, User
from tests.support import ROOT, program
from utils.remote.seal import Sealer
from utils.remote.settings import RemoteSettings

PURPOSES = ("consent", "state", "code", "access", "refresh")


def test_raw_jwt_as_bearer(sim, user):
    user.tokens = {"access_token": sim.world.tenant.issue_jwt()}
    response = user.post("list_servers")
    assert response.status_code == 401 and not sim.requests
    challenge = response.headers["www-authenticate"]
    assert (
        "/.well-known/oauth-protected-resource/mcp" in challenge
        and "offline_access" not in challenge
    )


def test_seal_wrong_purpose(cluster, user):
    for made, used in itertools.product(PURPOSES, repeat=2):
        opened = cluster.sealer.open(used, cluster.sealer.seal(made, {}, 60))
        assert (opened is not None) == (made == used)
    user.sign_in()
    assert user.refresh(user.tokens["access_token"]).json()["error"] == "invalid_grant"
    user.tokens["access_token"] = user.tokens["refresh_token"]
    assert user.post("list_servers").status_code == 401


def test_seal_tampered_expired_or_foreign(cluster, user, later):
    issued = user.sign_in().tokens
    for _ in cluster.replicas:  # each now remembers the bearer
        assert user.post("health_check").is_success
    foreign = Sealer([bytes.fromhex(cluster.flags["grant_secret"])], "https://other.example/")

    def spoilt(purpose):
        token = issued[f"{purpose}_token"]
        claims = cluster.sealer.open(purpose, token)
        return [
            token[:-2],
            token[:40] + "!" + token[41:],
            "g1..",
            "amcp1.x",
            foreign.seal(purpose, claims, 60),
        ]

    for access, refresh in zip(spoilt("access"), spoilt("refresh"), strict=True):
        user.tokens = {"access_token": access}
        assert user.post("list_servers").status_code == 401
        assert user.refresh(refresh).json()["error"] == "invalid_grant"
    user.tokens = issued
    later(301)
    assert [user.post("health_check").status_code for _ in cluster.replicas] == [401, 401]
    later(31 * 86_400)
    assert user.refresh().json()["error"] == "invalid_grant"


@pytest.mark.parametrize("old", ["ab" * 32, None], ids=["set", "derived"])
def test_retired_key(sim, old):
    def status(**keys):
        with Cluster(sim, base=first.url, **keys) as redeployed:
            moved = User(redeployed.url)
            moved.tokens = tokens
            return moved.post("list_servers").status_code

    with Cluster(sim, grant_secret=old) as first:
        tokens = User(first.url).sign_in().tokens
    assert status(grant_secret="cd" * 32, grant_secret_previous=old or "derived") == 200
    assert status(grant_secret="cd" * 32) == 401


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALPACON_MCP_GRANT_SECRET", "abcd"),
        ("ALPACON_MCP_GRANT_SECRET", "z" * 64),
        ("ALPACON_MCP_GRANT_SECRET_PREVIOUS", "abcd"),
        ("AUTH0_CLIENT_SECRET", "short"),
        ("AUTH0_CLIENT_ID", ""),
        ("AUTH0_DOMAIN", ""),
        ("ALPACON_MCP_RESOURCE_URL", "http://gateway.example"),
        ("ALPACON_MCP_AP1_W_URL", "http://alpacon.example"),
    ],
)
@pytest.mark.slow
def test_weak_secret(name, value):
    settings = {
        "AUTH0_DOMAIN": "127.0.0.1:9",
        "AUTH0_CLIENT_ID": "c",
        "AUTH0_CLIENT_SECRET": "s" * 64,
        "ALPACON_MCP_RESOURCE_URL": "https://127.0.0.1:9",
        "ALPACON_MCP_HOST": "127.0.0.1",
    }
    env = os.environ | settings | {name: value}
    done = subprocess.run(program("main_http"), env=env, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1 and name in done.stderr.splitlines()[-1]


def test_a_header_stays_small_with_many_workspaces(sim, user):
    many = [
        {"schema_name": f"team-{n}", "region": "ap1", "auth0_id": os.urandom(10).hex()}
        for n in range(50)
    ]
    sim.world.tenant.claim_overrides = {"https://alpacon.io/workspaces": many}
    assert len(user.sign_in().tokens["access_token"]) < 7000


def test_grants_sealed_in_format_1_still_open(sim, monkeypatch):
    stored = json.loads((ROOT / "tests/remote/format_1.json").read_text())
    monkeypatch.setattr(time, "time", lambda: stored["sealed_at"])
    for case in stored["cases"]:
        settings = RemoteSettings.load(**remote_flags(sim, "https://127.0.0.1") | case["settings"])
        opened = Sealer(settings.master_keys(), "https://127.0.0.1/").open(
            case["purpose"], case["seal"]
        )
        assert opened == case["claims"]
