import httpx2
import pytest

from tests.remote.nginx import NGINX, nginx
from tests.support import free_port

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not NGINX, reason="nginx is not installed")]


def test_the_oauth_routes_are_rate_limited_and_the_rest_is_not(sim):
    front, port = free_port(), httpx2.URL(sim.url).port
    with nginx(front, [port, port]), httpx2.Client(base_url=f"http://127.0.0.1:{front}") as client:
        replies = (client.get("/oauth/authorize") for _ in range(2000))
        limited = next(reply for reply in replies if reply.status_code == 429)
        assert limited.json()["error"] == "temporarily_unavailable"
        assert client.post("/mcp").status_code == client.post("/token").status_code == 404


def test_failures_take_no_replica_out_and_no_post_is_repeated(sim):
    front, port = free_port(), httpx2.URL(sim.url).port
    sim.fail("reset", path="/breaks", times=99)
    with nginx(front, [port, port]), httpx2.Client(base_url=f"http://127.0.0.1:{front}") as client:
        assert {client.post("/breaks").status_code for _ in range(20)} == {502}
        assert client.post("/mcp").status_code == 404  # the simulator's own answer
    assert sum(request.path == "/breaks" for request in sim.requests) == 20
