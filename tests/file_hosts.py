"""Hosts for the file tools' tests. The demo's make-believe ones must act as real shells do.

PYTEST_DONT_REWRITE: it is imported before it is loaded as a plugin.
"""

import pytest

from simulator.shell import read_file

pytest_plugins = ["tests.real_hosts"]


class MakeBelieveHost:
    busybox = False

    def __init__(self, host):
        self.host = host

    def put(self, path, content):
        self.host.files[path] = content.encode() if isinstance(content, str) else content

    def get(self, path):
        return read_file(self.host, path)


@pytest.fixture(params=["make-believe", "dash", pytest.param("busybox", marks=pytest.mark.slow)])
def any_host(request, sim):
    """Gives a function that makes the named host, of each kind in turn."""
    if request.param == "make-believe":
        return lambda name="web-01": MakeBelieveHost(sim.world.named(name))
    make_real = request.getfixturevalue("real_host")
    return lambda name="web-01": make_real(name, busybox=request.param == "busybox")


@pytest.fixture(params=["dash", pytest.param("busybox", marks=pytest.mark.slow)])
def web(request, real_host):
    return real_host("web-01", busybox=request.param == "busybox")


def litter(host, *own):
    """What lies on a real host, besides these files and their folders."""
    found = (f"/{path.relative_to(host.root)}" for path in host.root.glob("[st]*/**/*"))
    return [path for path in found if not any(f"{name}/".startswith(f"{path}/") for name in own)]


def transfers(sim):
    return len(sim.world.transfers)
