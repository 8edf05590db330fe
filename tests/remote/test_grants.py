"""A grant's life: refreshes through bad minutes, rotation and revocation."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.remote.cluster import User
from tests.support import eventually
from utils.remote import ledger

KEYS, TOKEN = "/.well-known/jwks.json", "/oauth/token"


def requests_to(sim, path):
    return sum(request.path == path for request in sim.requests)


def has_ended(response):
    return response.status_code == 400 and response.json()["error"] == "invalid_grant"


@pytest.fixture(autouse=True)
def quick_sync(monkeypatch):
    monkeypatch.setattr(ledger, "SYNC_S", 0.05)


def test_nothing_is_spent_until_the_keys_are_at_hand(sim, user, later):
    user.sign_in()  # the other replica has no keys yet
    sim.fail("503", path=KEYS)
    spent = requests_to(sim, TOKEN)
    assert user.refresh().status_code == 503 and requests_to(sim, TOKEN) == spent
    later(120)
    assert user.refresh().is_success and user.refresh().is_success


def test_stale_keys_serve_through_an_outage(sim, user, later):
    user.sign_in().refresh()
    sim.fail("503", path=KEYS, times=99)
    later(7200)
    fetches = requests_to(sim, KEYS)
    assert all(user.refresh().is_success for _ in range(6))
    assert requests_to(sim, KEYS) == fetches + 2  # each replica tried once


def test_a_new_signing_key_is_fetched(sim, user):
    user.sign_in().refresh()
    sim.world.tenant.rotate_key()
    assert user.refresh().is_success and user.refresh().is_success


def test_a_new_key_during_an_outage_signs_nobody_out(sim, user, later):
    user.sign_in().refresh()
    sim.world.tenant.rotate_key()
    sim.fail("503", path=KEYS, times=2)
    for _ in range(2):
        assert user.refresh().status_code == 503
        later(120)  # past Auth0's overlap, so the token that it rotated is dead
    assert user.refresh().is_success and user.call("list_servers")["status"] == "success"


@pytest.mark.parametrize("fault", ["reset-applied", "502-applied"])
def test_an_answer_that_auth0_lost_is_asked_for_again(sim, user, fault):
    user.sign_in()
    sim.fail(fault, path=TOKEN)
    assert user.refresh().is_success


@pytest.mark.parametrize(("status", "is_dead"), [("403", True), ("401", False), ("500", False)])
def test_access_denied_ends_a_grant_only_where_it_is_about_the_user(sim, user, status, is_dead):
    user.sign_in()
    sim.fail(status, path=TOKEN, body={"error": "access_denied"})
    response = user.refresh()
    assert has_ended(response) if is_dead else response.status_code == 503


def test_auth0s_retry_after_is_passed_on(sim, user):
    user.sign_in()
    sim.fail("429", path=TOKEN, retry_after=17)
    response = user.refresh()
    assert (response.status_code, response.headers["retry-after"]) == (503, "17")


def test_rotation_is_enforced_for_a_tenant_that_does_not_rotate(sim, user, later):
    sim.world.tenant.rotates = False
    first = user.sign_in().tokens["refresh_token"]
    with ThreadPoolExecutor() as pool:
        siblings = [reply.json()["refresh_token"] for reply in pool.map(user.refresh, [first] * 4)]
    later(59)
    assert user.refresh(siblings[2]).is_success and user.refresh(first).is_success
    assert user.refresh(siblings[0]).is_success
    later(2)
    assert user.refresh().is_success
    assert has_ended(user.refresh(first)) and has_ended(user.refresh())


def test_a_refresh_token_without_a_turn_works_and_is_then_rotated(sim, cluster, user, later):
    """As release 0.1.0 sealed it, for a grant of which the journal has no record."""
    sim.world.tenant.rotates = False
    claims = cluster.sealer.open("refresh", user.sign_in().tokens["refresh_token"])
    kept = {name: claims[name] for name in ("client", "step_up", "refresh_token")}
    earlier = cluster.sealer.seal("refresh", kept | {"device": "d" * 32}, 86_400)
    assert user.refresh(earlier).is_success and user.call("list_servers")["status"] == "success"
    later(61)
    assert user.refresh().is_success and has_ended(user.refresh(earlier))


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_revoking_either_token_ends_the_grant_on_every_replica(cluster, user, kind):
    other = User(cluster.url).sign_in()
    token = user.sign_in().tokens[kind]
    assert other.revoke(token).status_code == 400
    assert user.revoke("no token at all").is_success
    assert all(user.post("health_check").is_success for _ in cluster.replicas)
    assert user.revoke(token).is_success
    assert all(has_ended(user.refresh()) for _ in cluster.replicas)
    eventually(lambda: {user.post("health_check").status_code for _ in cluster.replicas} == {401})
    assert other.refresh().is_success and other.post("health_check").is_success


def test_an_outage_of_the_journal_is_a_503_and_reads_go_on(sim, user, journal_outage):
    user.sign_in()
    spent = requests_to(sim, TOKEN)
    with journal_outage():
        assert user.refresh().status_code == 503 and requests_to(sim, TOKEN) == spent
        assert user.revoke(user.tokens["access_token"]).status_code == 503
        assert user.call("list_servers")["status"] == "success"
        eventually(lambda: user.http.get("/ready").json()["journal"] == "unreachable")
        assert user.http.get("/ready").is_success
    assert user.refresh().is_success
