"""The protocols before 2026-07-28, with each request meeting the other replica."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.remote.cluster import Cluster, User
from tests.support import DB, eventually
from utils.remote import ledger, relay

YES = {"action": "accept", "content": {"confirm": "db-01"}}


@contextlib.contextmanager
def streaming(user, tool, /, progress=False, **arguments):
    """A call's messages, as they come."""
    params = {"name": tool, "arguments": arguments}
    if progress:
        params["_meta"] = {"progressToken": "p"}
    request = user.request({"id": 7, "method": "tools/call", "params": params})
    with contextlib.closing(user.http.send(request, stream=True)) as response:
        lines = (line.removeprefix("data: ") for line in response.iter_lines())
        yield (json.loads(line) for line in lines if line.startswith("{"))


def removing(user, progress=False):
    return streaming(user, "unregister_server", progress, server_id=DB, auto=True)


def envelope(messages):
    return [*messages][-1]["result"]["structuredContent"]


def removals(sim):
    return sum(request.method == "DELETE" for request in sim.requests)


def cancel(user):
    assert user.send(method="notifications/cancelled", params={"requestId": 7}).status_code == 202


def calls_under_way(cluster):
    return sum(len(replica.runtime.calls) for replica in cluster.replicas)


@pytest.fixture
def user(user):
    user.sign_in().initialize(elicitation={})
    return user


@pytest.mark.parametrize(("version", "progress"), [("2025-11-25", False), ("2025-06-18", True)])
def test_a_question_is_answered_on_the_other_replica(sim, user, version, progress):
    user.initialize(version=version, elicitation={})
    with removing(user, progress) as messages:
        question = next(messages)
        assert '"db-01"' in question["params"]["message"] and not removals(sim)
        assert user.send(id=question["id"], result=YES).status_code == 202
        assert envelope(messages)["status"] == "success" and removals(sim) == 1


def test_only_the_first_answer_counts_and_only_from_who_was_asked(sim, cluster, user):
    sim.world.tenant.user = "auth0|other"
    other = User(cluster.url).sign_in()
    other.headers = user.headers
    with removing(user) as messages:
        question = next(messages)
        other.send(id=question["id"], result=YES)
        cancel(other)
        user.send(id=question["id"], result={"action": "decline"})
        user.send(id=question["id"], result=YES)
        assert envelope(messages)["error_code"] == "confirmation_declined" and not removals(sim)


@pytest.mark.parametrize("answer", [{"error": {"code": 1, "message": ""}}, {"result": [1]}])
def test_a_failed_answer_is_no_yes(sim, user, answer):
    with removing(user) as messages:
        user.send(id=next(messages)["id"], **answer)
        assert envelope(messages)["error_code"] == "confirmation_unavailable" and not removals(sim)


@pytest.mark.parametrize("offers", [{}, {"elicitation": {"url": {}}}])
def test_a_client_that_offers_no_form_is_not_asked(user, offers):
    user.initialize(**offers)
    with removing(user) as messages:
        assert envelope(messages)["error_code"] == "confirmation_unavailable"


def test_an_answer_that_outlasts_the_token_says_so(sim, user, later):
    with removing(user) as messages:
        question = next(messages)
        later(301)
        user.refresh()
        user.send(id=question["id"], result=YES)
        assert envelope(messages)["error_code"] == "confirmation_too_late" and not removals(sim)


@pytest.mark.slow
def test_a_restart_withdraws_a_question(sim, cluster, user):
    with removing(user) as messages:
        next(messages)
        for replica in cluster.replicas:
            replica.runtime.draining.set()
        assert envelope(messages)["error_code"] == "confirmation_unanswered"
        assert user.http.get("/ready").status_code == 503


def test_an_answer_gets_past_the_limit_on_calls(sim):
    with Cluster(sim, max_calls_per_user=1) as cluster:
        user = User(cluster.url).sign_in()
        user.initialize(elicitation={})
        with removing(user) as messages:
            question = next(messages)
            user.http.get("/health")  # so that the answer meets the replica that is full
            assert user.send(id=question["id"], result=YES).status_code == 202
            assert envelope(messages)["status"] == "success"


def test_a_call_ends_when_its_client_leaves_a_question(cluster, user):
    with removing(user) as messages:
        next(messages)
    eventually(lambda: not calls_under_way(cluster))


@pytest.mark.slow
@pytest.mark.parametrize("progress", [False, True])
@pytest.mark.parametrize("same_replica", [False, True])
def test_a_cancellation_reaches_the_call(sim, cluster, user, progress, same_replica):
    command = user.command(sim, "sleep 600")
    with ThreadPoolExecutor() as pool:
        params = {"name": "execute_command", "arguments": command}
        meta = {"_meta": {"progressToken": "p"}} if progress else {}
        calling = pool.submit(user.rpc, "tools/call", params | meta, id=7)
        eventually(lambda: sim.world.runs)
        if same_replica:
            user.http.get("/health")
        cancel(user)
        assert calling.result(20).is_success and '"id":7' not in calling.result().text
    eventually(lambda: not calls_under_way(cluster))


def test_the_clients_name_reaches_alpacon_and_no_list_is_said_to_change(sim, user):
    offered = user.initialize("an-editor")["capabilities"]
    assert not any(offered[part].get("listChanged") for part in ("tools", "resources", "prompts"))
    user.call("list_servers")
    assert "an-editor" in str(sim.requests[-1].headers)


def test_a_small_read_does_not_touch_the_journal(sim, monkeypatch):
    monkeypatch.setattr(ledger, "SYNC_S", 3600)
    monkeypatch.setattr(relay, "QUICK_S", 30)  # on a loaded machine, any read is slow
    with Cluster(sim) as cluster:
        user = User(cluster.url).sign_in()
        eventually(lambda: all(replica.auth.ledger.has_synced for replica in cluster.replicas))
        before = [replica.runtime.journal.transactions for replica in cluster.replicas]
        user.initialize(elicitation={})
        assert all(user.call("list_servers")["status"] == "success" for _ in range(4))
        assert [replica.runtime.journal.transactions for replica in cluster.replicas] == before
