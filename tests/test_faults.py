"""Short versions of the fault runs in benchmarks/faults.py."""

import pytest

from benchmarks.faults import on_postgres, on_sqlite
from benchmarks.mixed_calls import mixed_calls
from tests.postgres import require_programs
from tests.support import program

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_mixed_calls_under_faults_are_clean():
    figures, problems = await mixed_calls(program(), calls=300, seed=7)
    assert not problems, figures
    outcomes = figures["outcomes"]
    assert outcomes["success"] > 100 and outcomes["cancelled"] and figures["faults"]


def assert_clean(figures, problems):
    assert not problems, "\n".join(problems)
    shown = ("gateways killed", "repeated calls", "runs continued from two processes at once")
    assert all(
        figures[name] for name in (*shown, "joined", "followed to their end: edit_remote_file")
    )


async def test_no_host_runs_twice_while_local_gateways_are_killed():
    assert_clean(*await on_sqlite(program(), calls=200, seed=7))


async def test_no_host_runs_twice_while_replicas_are_killed_and_their_database_restarts():
    require_programs()
    assert_clean(*await on_postgres(program("main_http"), calls=200, seed=7))
