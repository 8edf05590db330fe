"""A journal that release 0.2.0 wrote opens whole. Its two files must never be regenerated.

The `.sql` file is the journal. The `.json` file has its key, and what Alpacon knew at that time.
"""

import contextlib
import json
import re
import sqlite3
import time

import httpx2
import psycopg
import pytest

from simulator.commands import new_command
from simulator.host import Run
from tests.support import ROOT, connect
from utils.client.http import AlpaconHTTPClient
from utils.journal.places import default_file

pytestmark = pytest.mark.anyio

WORKSPACE_URL = "http://127.0.0.1:9"  # an entry belongs to its workspace's URL
CONF = "/etc/app/app.conf"


class ToSimulator(httpx2.AsyncHTTPTransport):
    def __init__(self, sim):
        super().__init__()
        self._port = httpx2.URL(sim.url).port

    async def handle_async_request(self, request):
        request.url = request.url.copy_with(port=self._port)
        return await super().handle_async_request(request)


def at_the_recorded_url(sim):
    variables = sim.variables(sim.world.issue_token("login"))
    variables = {
        name: WORKSPACE_URL if name.endswith("_URL") else value for name, value in variables.items()
    }
    return connect(sim, variables=variables, http=AlpaconHTTPClient(10, ToSimulator(sim)))


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def recorded(request, sim, home, monkeypatch):
    known = json.loads((ROOT / "tests/journal_format_1.json").read_text())
    age = time.time() - known["written_at"]
    script = (ROOT / "tests/journal_format_1.sql").read_text()
    script += f"UPDATE runs SET expires_at = expires_at + {age};"
    if request.param == "sqlite":
        default_file().parent.mkdir(parents=True)
        with contextlib.closing(sqlite3.connect(default_file())) as connection:
            connection.executescript(script)
    else:
        monkeypatch.setenv("ALPACON_MCP_JOURNAL", url := request.getfixturevalue("postgres_url"))
        with psycopg.connect(url) as connection:
            connection.execute(re.sub(r"X'(?=\w*')", r"'\\x", script.replace(" BLOB", " BYTEA")))
    (home / ".alpacon-mcp").mkdir()
    (home / ".alpacon-mcp/journal.key").write_text(known["key"])

    for sent in known["commands"]:
        host = sim.world.named(sent["host"])
        command = new_command(sim.world, host, sent["line"], id=sent["id"], shell="system")
        command.start(sim.world, Run(output=sent["output"], exit_code=0))
    for name, text in known["edited"].items():
        sim.world.named(name).files[CONF] = text.encode()
    return known


async def test_its_runs_are_listed(sim, recorded):
    async with at_the_recorded_url(sim) as gateway:
        rows = await gateway.data("list_fleet_runs")
    assert [(row["run_id"], row["hosts"]) for row in rows] == [
        (recorded["edit"], "db-[01-02]"),
        (recorded["rollout"], "web-[01-03]"),
    ]
    assert "echo restarted $RELEASE" in rows[1]["job"]


@pytest.mark.slow
async def test_its_rollout_goes_on_where_it_stopped(sim, recorded):
    async with at_the_recorded_url(sim) as gateway:
        await gateway.data("continue_fleet_run", run_id=recorded["rollout"])
    assert [name for name, _ in sim.world.runs] == ["web-02", "web-03"]
    assert list(sim.world.commands.values())[-1].record["env"] == {"RELEASE": "v7"}


async def test_its_edit_can_be_undone(sim, recorded):
    async with at_the_recorded_url(sim) as gateway:
        await gateway.data("undo_remote_edit", run_id=recorded["edit"])
    for name, text in recorded["edited"].items():
        before = text.replace("workers = 8", "workers = 4")
        assert sim.world.named(name).files[CONF].decode() == before != text
