import time

import pytest

from tests.remote.cluster import Cluster, User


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
