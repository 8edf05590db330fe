"""Real MCP clients, each run offline with the entry that `setup` prints. Needs Linux and Node 22.

A client, the simulator and a scripted stand-in for the model share a network namespace that has
only loopback. The client gets an empty home folder, a made-up key and no other variables.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.clients.recipes import RECIPES
from benchmarks.parts import Setup, table
from tests.support import ROOT


async def main(setup: Setup) -> bool:
    installed = setup.node_packages or Path.cwd()
    packages = [recipe.package for recipe in RECIPES.values()]
    subprocess.run(["npm", "install", "--silent", "--prefix", installed, *packages], check=True)
    folders = (installed / "node_modules/.bin", Path(setup.gateway.program).parent)
    env = {"PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]), "PYTHONPATH": ROOT}
    rows, passed = [], True
    for name in filter(setup.wants, RECIPES):
        Path(name).mkdir()
        offline = ["unshare", "--net", "--map-root-user", sys.executable]
        command = [*offline, "-m", "benchmarks.clients.offline", name, setup.gateway.program]
        report = json.loads(subprocess.check_output(command, env=env, cwd=name))
        passed &= not any("FAIL" in str(cell) for cell in report.values())
        rows.append([RECIPES[name].package, *report.values()])
    table(["Client", *report], rows)
    return passed
