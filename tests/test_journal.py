"""The journal, on SQLite and on PostgreSQL: joining, privacy, outages and its format."""

import asyncio
import contextlib
import logging
import sqlite3

import psycopg
import pytest

from tests.postgres import Postgres, require_programs
from tests.support import DB, WEB, Person, connect, submits, until
from utils.errors import JournalUnavailable
from utils.handler import run as handler
from utils.journal.places import default_file
from utils.journal.steps import Steps

pytestmark = pytest.mark.anyio

CONTINUE, COLLECT = "continue_fleet_run", "collect_fleet_run"
SLOW = "sleep 600; echo migrated"


class Store:
    def __init__(self, url=None):
        self.url = url

    def execute(self, query):
        if self.url:
            with psycopg.connect(self.url) as connection:
                cursor = connection.execute(query)
                return cursor.fetchall() if cursor.description else None
        with contextlib.closing(sqlite3.connect(default_file(), 20)) as connection, connection:
            connection.execute("PRAGMA foreign_keys = ON")
            return connection.execute(query).fetchall()

    def age(self, seconds):
        columns = ("created_at", "touched_at", "expires_at")
        self.execute(f"UPDATE runs SET {', '.join(f'{c} = {c} - {seconds}' for c in columns)}")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def store(request, monkeypatch):
    if request.param == "sqlite":
        return Store()
    monkeypatch.setenv("ALPACON_MCP_JOURNAL", url := request.getfixturevalue("postgres_url"))
    return Store(url)


def finish_all(sim):
    for command in list(sim.world.commands.values()):
        command.run.seconds = 0


async def give_up(sim, gateway, **arguments):
    """Make a call, and cancel it once its command has started."""
    before = len(sim.world.runs)
    call = asyncio.create_task(gateway.run(SLOW, **arguments))
    await until(lambda: len(sim.world.runs) > before)
    call.cancel()
    await asyncio.sleep(0.2)


async def test_a_call_repeated_after_a_cancellation_joins_and_then_is_new(sim, store, era):
    async with connect(sim, era=era) as gateway:
        await give_up(sim, gateway, purpose="first")
        finish_all(sim)
        joined = await gateway.run(SLOW, purpose="second", timeout=9, max_chars=3000)
        assert joined["data"]["result"] == "migrated\n" and "again=true" in joined["joined"]
        assert len(sim.world.runs) == 1
        assert "joined" not in await gateway.run(SLOW, timeout=0) and len(sim.world.runs) == 2


@pytest.mark.parametrize(
    "other", [{"again": True}, {"server_id": DB}, {"username": "deploy"}, {"env": {"A": "1"}}]
)
async def test_other_work_does_not_join(sim, store, other):
    async with connect(sim) as gateway:
        await gateway.run(SLOW, timeout=0)
        assert "joined" in await gateway.run(SLOW, timeout=0)
        assert "joined" not in await gateway.run(SLOW, timeout=0, **other)
    assert len(sim.world.runs) == 2


@pytest.mark.slow
async def test_the_same_call_from_many_processes_at_once_runs_once(sim, store):
    async with contextlib.AsyncExitStack() as stack:
        gateways = [await stack.enter_async_context(connect(sim)) for _ in range(4)]
        results = await asyncio.gather(*(one.fleet("web-*", SLOW, timeout=1) for one in gateways))
    assert len({result["run_id"] for result in results}) == 1 and len(sim.world.runs) == 3


async def test_an_end_that_get_command_delivered_makes_the_call_new(sim, store):
    async with connect(sim) as gateway:
        first = await gateway.run(SLOW, timeout=0)
        finish_all(sim)
        await gateway.data("get_command", command_id=first["command_id"])
        assert "joined" not in await gateway.run(SLOW, timeout=0)


async def test_after_ten_minutes_only_what_has_not_ended_is_joined(sim, store):
    for has_ended in (False, True):
        async with connect(sim) as gateway:
            await gateway.run(SLOW, timeout=0)
        store.age(700)
        if has_ended:
            finish_all(sim)
        async with connect(sim) as gateway:
            assert ("joined" in await gateway.run(SLOW, timeout=0)) != has_ended


async def test_a_run_that_only_submits_is_new_once_it_has_ended(sim, store):
    async with connect(sim) as gateway:
        await gateway.fleet("web-01", SLOW, wait=False)
        assert "joined" in await gateway.fleet("web-01", SLOW, wait=False)
        finish_all(sim)
        assert "joined" not in await gateway.fleet("web-01", SLOW, wait=False)


async def test_after_an_idle_hour_a_run_is_not_joined_and_continuing_asks(sim, store):
    async with connect(sim) as gateway:
        early = await gateway.fleet("web-*", SLOW, batch_size=1, timeout=0)
    store.age(3700)
    finish_all(sim)
    person = Person(False)
    async with connect(sim, client=person.client) as gateway:
        await gateway.error(CONTINUE, run_id=early["run_id"])
        assert "web-[02-03]" in person.questions[0] and len(sim.world.runs) == 1
        assert "joined" not in await gateway.fleet("web-*", SLOW, batch_size=1, timeout=0)


async def test_runs_expire_after_seven_days(sim, store):
    async with connect(sim) as gateway:
        run_id = (await gateway.fleet("web-01", "true"))["run_id"]
    store.age(7 * 86_400 + 60)
    async with connect(sim) as gateway:
        assert "seven days" in (await gateway.error(COLLECT, run_id=run_id))["message"]
    assert store.execute("SELECT * FROM steps") == []


async def test_it_holds_no_token_line_env_value_or_output(sim, store, home):
    async with connect(sim) as gateway:
        await gateway.fleet("web-*", "echo private-line; uname", env={"K": "private-value"})
    rows = [
        row
        for table in ("runs", "hosts", "steps")
        for row in store.execute(f"SELECT * FROM {table}")
    ]
    assert len(rows) == 7
    assert not any(text in str(rows) for text in ("private", "Linux", gateway.token))
    for path in (path for path in home.rglob("journal*") if path.is_file()):
        assert path.stat().st_mode & 0o077 == 0 and path.parent.stat().st_mode & 0o077 == 0


async def test_a_revoked_token_learns_nothing(sim, store):
    async with connect(sim) as gateway:
        # No command's record stands behind this run, so only the journal could answer.
        run = {"run_id": (await gateway.fleet("worker-01", "true"))["run_id"]}
        del sim.world.tokens[gateway.token]
        for tool, arguments in ((COLLECT, run), (CONTINUE, run), ("list_fleet_runs", {})):
            refused = await gateway.error(tool, **arguments)
            assert refused["status_code"] == 401 and "worker" not in str(refused)


async def test_a_run_belongs_to_its_workspace_and_its_journal(sim, store):
    token = sim.world.issue_token("login")
    other = {"ALPACON_MCP_AP1_OTHER_URL": sim.url, "ALPACON_MCP_AP1_OTHER_TOKEN": token}
    async with connect(sim, variables=sim.variables(token) | other) as gateway:
        run = {"run_id": (await gateway.fleet("web-01", "true", workspace="demo"))["run_id"]}
        assert (
            "no run of yours" in (await gateway.error(COLLECT, **run, workspace="other"))["message"]
        )
        assert await gateway.data("list_fleet_runs", workspace="other") == []
    async with connect(sim, journal="another.db") as gateway:
        await gateway.fleet("web-01", "true")
        foreign = "not from this gateway's journal"
        assert (
            foreign in (await gateway.error(COLLECT, run_id="000" + run["run_id"][3:]))["message"]
        )


async def test_a_later_format_is_left_alone(sim, store):
    async with connect(sim) as gateway:
        await gateway.run("true")
    store.execute("UPDATE journal SET format = 2")
    async with connect(sim) as gateway:
        assert "format 2" in (await gateway.run("true"))["message"] and len(submits(sim)) == 1


@pytest.mark.parametrize("journal", ["postgresql://a:hunter2@127.0.0.1:9/x", "/dev/null/journal"])
async def test_when_it_cannot_be_reached_writes_are_refused_and_reads_go_on(sim, gateway, journal):
    done = await gateway.run("hostname")
    async with connect(sim, journal=journal) as cut_off:
        for refused in (await cut_off.run("true"), await cut_off.fleet("web-*", "true")):
            assert refused["error_code"] == "journal_unavailable" and "hunter2" not in str(refused)
        assert await cut_off.data("get_command", command_id=done["command_id"])
    assert len(submits(sim)) == 1


@pytest.mark.slow
async def test_a_run_outlasts_a_restart_of_postgresql(sim):
    require_programs()
    with Postgres() as server:
        async with connect(sim, journal=server.url) as gateway:
            rolling = asyncio.create_task(gateway.fleet("web-*", SLOW, batch_size=2))
            await until(lambda: len(sim.world.runs) == 2)
            await asyncio.to_thread(server.stop)
            finish_all(sim)
            stopped = await rolling
            assert stopped["data"]["counts"] == {"not_started": 1, "success": 2}
            assert "journal" in stopped["stopped_because"]
            await asyncio.to_thread(server.start)
            going_on = asyncio.create_task(gateway.call(CONTINUE, run_id=stopped["run_id"]))
            await until(lambda: len(sim.world.runs) == 3)
            finish_all(sim)
            assert (await going_on)["status"] == "success" and len(sim.world.runs) == 3


async def test_with_no_writable_folder_it_is_kept_in_memory(sim, monkeypatch, caplog):
    monkeypatch.setenv("HOME", "/dev/null/home")
    caplog.set_level(logging.WARNING, "gateway")
    async with connect(sim) as gateway:
        await gateway.run(SLOW, timeout=0)
        assert "joined" in await gateway.run(SLOW, timeout=0)
    assert "in memory" in caplog.text


async def test_a_read_does_not_open_it(gateway, home):
    await gateway.data("get_server", server_id=WEB)
    assert not [*home.rglob("journal*")]


@pytest.mark.parametrize("saved", ["\ufeff{}\r\n", "  {} \n\n", "{}"])
async def test_the_key_file_reads_as_an_editor_saves_it(sim, home, saved):
    async with connect(sim) as gateway:
        await gateway.run(SLOW, timeout=0)
    key = home / ".alpacon-mcp/journal.key"
    key.write_text(saved.format(key.read_text().strip().upper()), "utf-8")
    async with connect(sim) as gateway:
        assert "joined" in await gateway.run(SLOW, timeout=0)
    key.write_text("not a key")
    async with connect(sim) as gateway:
        assert "journal.key" in (await gateway.run("true"))["message"]


async def test_a_call_that_is_overtaken_by_its_own_repeat_joins_it(sim, store, monkeypatch):
    """Its client gave up without a sign while it was still looking hosts up."""
    look_up, arrived, overtaken = handler.look_up, asyncio.Event(), asyncio.Event()

    async def slow_once(*arguments):
        if not arrived.is_set():
            arrived.set()
            await overtaken.wait()
        return await look_up(*arguments)

    monkeypatch.setattr(handler, "look_up", slow_once)
    async with connect(sim) as gateway:
        first = asyncio.create_task(gateway.fleet("web-*", "true"))
        await arrived.wait()
        assert (await gateway.fleet("web-*", "true"))["status"] == "success"
        overtaken.set()
        assert "joined" in await first and len(sim.world.runs) == 3


async def test_a_run_whose_id_was_given_out_outlives_a_call_that_sends_nothing(sim, store):
    async with connect(sim) as gateway:
        early = await gateway.fleet("web-01", SLOW, timeout=0)
        store.execute("DELETE FROM steps")  # as if that call had ended before its first send
        for attempt in (
            gateway.fleet("web-01", SLOW),
            gateway.call(CONTINUE, run_id=early["run_id"]),
        ):
            sim.fail("402", "POST", "commands")
            assert (await attempt)["run_id"] == early["run_id"]
        assert (await gateway.call(CONTINUE, run_id=early["run_id"], timeout=0))[
            "status"
        ] == "running"


async def test_a_first_call_that_fails_leaves_its_run_to_one_that_joined(sim, store, monkeypatch):
    claim, arrived, joined = Steps.claim, asyncio.Event(), asyncio.Event()

    async def failing_once(*arguments, **options):
        if arrived.is_set():
            joined.set()
            await first
            return await claim(*arguments, **options)
        arrived.set()
        await joined.wait()
        raise JournalUnavailable("Down for a moment.")

    monkeypatch.setattr(Steps, "claim", failing_once)
    async with connect(sim) as gateway:
        first = asyncio.create_task(gateway.fleet("web-01", "true"))
        await arrived.wait()
        assert (await gateway.fleet("web-01", "true"))["status"] == "success"


async def test_a_new_journal_waits_for_another_process_that_is_making_it(sim):
    default_file().parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(default_file(), isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        async with connect(sim) as gateway:
            call = asyncio.create_task(gateway.run("true"))
            await asyncio.sleep(0.3)
            other.execute("COMMIT")
            assert (await call)["status"] == "success"
