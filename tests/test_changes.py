"""The change detector's misses and false alarms, on seeds that it was not tuned on."""

from datetime import timedelta

import pytest

from tests import load_models
from tests.load_models import NOW, SCALE, SEEDS, errors
from tools.alpacon.changes import find_change


def series(level, minutes=480, every=1):
    ages = range(minutes, -1, -every)
    return [(NOW - timedelta(minutes=age), level(age)) for age in ages]


def change_in(points):
    return find_change(points, SCALE, NOW - timedelta(hours=2))


@pytest.mark.parametrize("every", [1, 5])
def test_a_step_and_a_ramp_have_their_onsets(every):
    step = change_in(series(lambda age: 60 if age <= 50 else 20, every=every))
    assert (step.shape, step.before, step.after) == ("step", 20, 60)
    assert step.onset == NOW - timedelta(minutes=50)
    ramp = change_in(series(lambda age: 20 + max(100 - age, 0) * 0.4, every=every))
    assert ramp.shape == "ramp"
    assert abs(NOW - timedelta(minutes=100) - ramp.onset) <= timedelta(minutes=15)


@pytest.mark.parametrize(
    "level",
    [
        lambda age: 90,
        lambda age: 90 if 30 < age < 90 else 20,
        lambda age: 90 if age < 200 else 20,
        lambda age: 90 if age < 3 else 20,
        lambda age: 90 if 60 < age <= 72 else 20,
    ],
    ids=["always busy", "over already", "before the window", "a spike", "a short burst"],
)
def test_what_is_no_change(level):
    assert change_in(series(level)) is None


@pytest.mark.parametrize("minutes", [0, 5, 30, 61])
def test_a_short_series_is_no_failure(minutes):
    assert change_in(series(lambda age: 20, minutes)) is None


# As counted in 50 trials each: false alarms, missed steps, missed ramps.
MOST_ERRORS = {
    "quiet": (0, 0, 0),
    "always_busy": (0, 0, 1),
    "spiky": (0, 0, 0),
    "daily_wave": (0, 0, 16),
    "cron_job": (0, 10, 32),
    "sawtooth": (0, 12, 28),
    "office_hours": (0, 4, 16),
    "random_jobs": (1, 16, 42),
    "slow_drift": (0, 1, 9),
    "web_traffic": (3, 5, 19),
    "nightly_backup": (1, 15, 20),
}


@pytest.mark.slow
@pytest.mark.parametrize("model", MOST_ERRORS)
def test_misses_and_false_alarms_do_not_grow(model):
    counts = errors(getattr(load_models, model), range(SEEDS.start, SEEDS.start + 50))
    found = (counts["alarms"], counts["missed_steps"], counts["missed_ramps"])
    assert all(count <= most for count, most in zip(found, MOST_ERRORS[model], strict=True)), found
