"""The server under test in a temporary home, pinned to the stubs."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests.contract.cases import AT_ONCE, Run
from tests.contract.client import Client, ServerError, launch
from tests.contract.outcomes import Json
from tests.contract.stub import Stub, serve_stub


def configure(home: Path, runs: list[Run], proxy: Stub) -> dict[str, str]:
    """Write the token file and return the environment of the server under test."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ALPACON_", "XDG_")) and not name.upper().endswith("_PROXY")
    }
    # The stub refuses CONNECT, so a server that ignores the pinned URLs but honours
    # proxy settings fails here instead of calling the real service.
    env |= {"HOME": str(home), "HTTPS_PROXY": proxy.url, "NO_PROXY": "127.0.0.1"}
    in_file: Json = {}
    for run in runs:
        if run.case.get("credential") == "file":
            in_file[run.workspace] = {"token": run.token, "url": run.stub.url}
        else:
            prefix = f"ALPACON_MCP_AP1_{run.workspace.upper()}"
            env |= {f"{prefix}_TOKEN": run.token, f"{prefix}_URL": run.stub.url}
    token_file = home / ".alpacon-mcp" / "token.json"
    token_file.parent.mkdir(parents=True)
    token_file.touch(mode=0o600)
    token_file.write_text(json.dumps({"ap1": in_file} if in_file else {}))
    return env


@contextlib.contextmanager
def testbed(command: Sequence[str], cases: list[Json]) -> Iterator[tuple[Client, list[Run]]]:
    """Start the stubs and the server in a temporary folder."""
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="contract-"))).resolve()
        cwd, log = root / "files", root / "stderr.log"
        cwd.mkdir()
        stubs = [stack.enter_context(serve_stub()) for _ in range(AT_ONCE)]
        runs = [Run.prepare(case, n, stubs[n % AT_ONCE], cwd) for n, case in enumerate(cases)]
        env = configure(root / "home", runs, stubs[0])
        try:
            yield stack.enter_context(launch(command, env, cwd, log)), runs
        except ServerError as error:
            tail = log.read_text(errors="replace").splitlines()[-10:]
            raise ServerError("\n    ".join([str(error), *tail])) from None
