"""deploy/nginx.conf, running in the working folder."""

import contextlib
import shutil
import subprocess
from pathlib import Path

from tests.support import ROOT, eventually, is_listening

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@contextlib.contextmanager
def nginx(front, replicas):
    site = (ROOT / "deploy/nginx.conf").read_text()
    for usual, port in zip((8080, 8237, 8238), (front, *replicas), strict=True):
        site = site.replace(f"127.0.0.1:{usual}", f"127.0.0.1:{port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    main = "daemon off; master_process off; pid nginx.pid; events { worker_connections 4096; }"
    Path("nginx.conf").write_text(f"{main} http {{ {scratch}\n{site} }}")
    command = [NGINX, "-p", Path.cwd(), "-c", "nginx.conf", "-e", "nginx.log"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: is_listening(front) or process.poll() is not None)
            yield
        finally:
            process.terminate()
