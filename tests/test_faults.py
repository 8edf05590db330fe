import pytest

from benchmarks.faults import run
from tests.support import program


@pytest.mark.anyio
async def test_a_short_run_under_faults_is_clean():
    figures, problems = await run(program(), calls=600, seed=7)
    assert not problems, figures
    outcomes = figures["outcomes"]
    assert outcomes["success"] > 300 and outcomes["outcome_unknown"] and outcomes["cancelled"]
