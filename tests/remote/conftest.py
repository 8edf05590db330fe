import contextlib
import json
import time

import pytest
from fastmcp.server.auth import ssrf

from tests.remote.cluster import Cluster, User


@pytest.fixture(autouse=True)
def no_names_resolve(monkeypatch):
    """Whatever URL a test gives as a client id, nothing is looked up or connected to."""

    async def resolve(host, port=443):
        raise ssrf.SSRFError("No name resolves in a test.")

    monkeypatch.setattr(ssrf, "resolve_hostname", resolve)


class Web(dict):
    """What clients publish, by URL: JSON or bytes."""

    cache_control = "no-store"
    fetches = 0

    async def fetch(self, url, **options):
        self.fetches += 1
        if url not in self:
            raise ssrf.SSRFFetchError(f"HTTP 503 fetching {url}")
        content = self[url] if isinstance(self[url], bytes) else json.dumps(self[url]).encode()
        return ssrf.SSRFFetchResponse(content, 200, {"cache-control": self.cache_control})


@pytest.fixture
def web(monkeypatch):
    published = Web()
    monkeypatch.setattr(ssrf, "ssrf_safe_fetch_response", published.fetch)
    return published


@pytest.fixture
def journal_outage(cluster, monkeypatch):
    """A context in which neither replica can use the journal."""

    def refuse(connection, lock):
        raise OSError("The journal is down.")

    @contextlib.contextmanager
    def outage():
        with monkeypatch.context() as patch:
            for replica in cluster.replicas:
                patch.setattr(replica.runtime.journal.place.database, "begin", refuse)
            yield

    return outage


@pytest.fixture
def cluster(sim):
    with Cluster(sim) as running:
        yield running


@pytest.fixture
def user(cluster):
    return User(cluster.url)


@pytest.fixture
def later(monkeypatch):
    """Moves the wall clock on, for the replicas and the simulator alike."""

    def advance(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return advance


@pytest.fixture
def mfa_for_commands(sim):
    rules = sim.world.settings["security"]
    rules |= {"mfa_required": True, "mfa_required_actions": ["command", "webftp"]}
    return rules
