import os

import pytest
from hypothesis import settings

from simulator.server import Simulator
from tests.postgres import postgres_server, postgres_url
from tests.support import connect

pytest_plugins = ["tests.real_hosts"]
__all__ = ["postgres_server", "postgres_url"]

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked slow")


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time, and parallel workers must agree on every test's id."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(request, tmp_path, monkeypatch):
    """An empty home and working folder, and a dead proxy, so that no test can reach a real host."""
    if request.node.get_closest_marker("live"):
        return None
    for name in os.environ:
        ours = name.startswith(
            ("ALPACON", "AUTH0", "ANTHROPIC", "OTEL", "AI_AGENT", "CLAUDE_MODEL", "XDG_")
        )
        if ours or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home/work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "home/work")
    return tmp_path / "home"


@pytest.fixture
def sim():
    with Simulator() as simulator:
        yield simulator


@pytest.fixture(params=["legacy", "auto"], ids=["old-era", "new-era"])
def era(request):
    return request.param


@pytest.fixture
def adapter():
    """Which server carries the catalog. A module overrides this to run on both."""
    return "sdk"


@pytest.fixture
async def gateway(sim, adapter):
    async with connect(sim, adapter=adapter) as connected:
        yield connected
