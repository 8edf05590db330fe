"""The guide's examples, as they are written."""

import re
import shlex

import pytest

from simulator.story import add_history
from tests.support import ROOT, cli, environment

pytestmark = pytest.mark.slow

# By job: each example's exit code, and something that it must show.
EXPECTED = {
    "Find the odd host": [(3, "api-01"), (0, "web-[01-03]"), (0, "3.0.")],
    "Roll out a change": [(0, "web-[01-02]"), (0, "3"), (0, "3")],
    "Edit and undo": [(0, "+workers = 8"), (0, "+workers = 8"), (0, "+workers = 4")],
    "Investigate": [(0, "cache-warmer"), (0, "Disk / is at"), (0, "app.log.1.gz")],
    "Audit": [(0, "DROP INDEX"), (0, "cache-01")],
}
SECTIONS = re.findall(r"## (.+)\n\n```sh\n([^`]+)```", (ROOT / "docs/guide.md").read_text("utf-8"))


def test_every_job_is_checked():
    assert [job for job, _ in SECTIONS] == list(EXPECTED)


@pytest.mark.parametrize(("job", "examples"), SECTIONS, ids=list(EXPECTED))
def test_the_examples_do_what_the_guide_says(sim, job, examples):
    add_history(sim.world)
    env = environment(sim)
    for line, (code, shown) in zip(examples.splitlines(), EXPECTED[job], strict=True):
        if "RUN_ID" in line:
            listed = cli("call", "list_fleet_runs", "--json", env=env).stdout
            line = line.replace("RUN_ID", re.search(r'"run_id":"(\w+)"', listed)[1])
        done = cli(*shlex.split(line)[1:], env=env)
        assert done.returncode == code and shown in done.stdout + done.stderr, (line, done)
