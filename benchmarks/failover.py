"""Two replicas behind nginx, under load, and one of them killed."""

import contextlib
import itertools
import secrets
import shutil
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from benchmarks.drivers import Side, listening, pinned
from simulator.auth0 import CLIENT_ID
from simulator.server import Simulator
from tests.remote.cluster import User
from tests.support import ROOT, eventually, free_port, is_listening

USERS, KILL_AT_S, END_AT_S = 12, 4, 12


def start_nginx(front: int, replicas: list[int]) -> subprocess.Popen[bytes]:
    site = (ROOT / "deploy/nginx.conf").read_text()
    for usual, port in zip((8080, 8237, 8238), (front, *replicas), strict=True):
        site = site.replace(f"127.0.0.1:{usual}", f"127.0.0.1:{port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    main = "daemon off; master_process off; pid nginx.pid; events {}"
    Path("nginx.conf").write_text(f"{main} http {{ {scratch}\n{site} }}")
    nginx = shutil.which("nginx") or "/usr/sbin/nginx"
    return subprocess.Popen([nginx, "-p", Path.cwd(), "-c", "nginx.conf", "-e", "nginx.log"])


async def main(gateway: Side, peer: Side) -> bool:
    front, ports = free_port(), [free_port(), free_port()]
    base, tags = f"http://127.0.0.1:{front}", itertools.count()
    tally: Counter[str] = Counter()
    confirmed: list[str] = []
    with Simulator() as sim, contextlib.ExitStack() as stack:
        sim.latency_s = 0.02
        sim.world.tenant.callbacks.add(f"{base}/oauth/callback")
        env = pinned(sim.variables()) | {
            "AUTH0_DOMAIN": sim.url,
            "AUTH0_CLIENT_ID": CLIENT_ID,
            "AUTH0_CLIENT_SECRET": sim.world.tenant.client_secret,
            "ALPACON_MCP_GRANT_SECRET": secrets.token_hex(32),
            "ALPACON_MCP_RESOURCE_URL": base,
        }
        replicas = [
            stack.enter_context(listening(f"{gateway.program}-http", env, p)) for p in ports
        ]
        stack.callback(start_nginx(front, ports).terminate)
        eventually(lambda: all(map(is_listening, (front, *ports))))
        users = [User(base).sign_in() for _ in range(USERS)]
        command, began = users[0].command(sim), time.monotonic()

        def write(user: User) -> None:
            line = f"sleep 0.2; echo {next(tags)}"
            if user.call("execute_command", **command | {"command": line})["status"] == "success":
                confirmed.append(line)

        def load(user: User) -> list[str]:
            steps = {
                "sign-ins": User.sign_in,
                "reads": lambda u: u.call("list_servers")["data"],
                "writes": write,
            }
            seen = []
            for name, step in itertools.cycle(steps.items()):
                if (at := time.monotonic() - began) > END_AT_S:
                    break
                when = "before" if at < KILL_AT_S + 0.1 else "after"
                try:
                    step(user)
                    seen.append(f"{name} {when}")
                except (httpx2.HTTPError, KeyError, TypeError):
                    seen.append(f"failed {when}")
            return seen

        with ThreadPoolExecutor(USERS) as pool:
            loads = pool.map(load, users)
            time.sleep(KILL_AT_S)
            replicas[0].kill()
            tally.update(itertools.chain.from_iterable(loads))
        runs = Counter(line for _, line in sim.world.runs)

    twice, lost = sum(n > 1 for n in runs.values()), sum(line not in runs for line in confirmed)
    print(f"Started before and after the kill: {dict(sorted(tally.items()))}")
    print(f"{len(runs)} commands ran; {twice} ran twice; {lost} were confirmed but never ran.\n")
    carried_on = tally["sign-ins after"] and tally["reads after"] and not tally["failed after"]
    return bool(carried_on and not twice and not lost)
