"""Seeded models of a host's CPU use over two days, for counting the change detector's errors.

The detector's constants were chosen on the models marked `TUNED_ON`, with seeds below 3,000.
`python -m tests.load_models` prints the counts on other seeds, and on the other models.
"""

import math
import random
from datetime import UTC, datetime, timedelta
from statistics import fmean

from tools.alpacon.changes import find_change, in_points, is_daily

NOW = datetime(2027, 1, 5, 12, tzinfo=UTC)
MINUTES, SINCE, BASELINE = 30 * 60, 120, 360
SEEDS = range(3000, 3200)
SCALE = in_points(15)
TIMES = [NOW - timedelta(minutes=age) for age in range(MINUTES - 1, -1, -1)]
AGES = range(MINUTES - 1, -1, -1)


def wander(rng, spread, memory):
    value = 0
    for _ in AGES:
        value = memory * value + rng.gauss(0, spread * math.sqrt(1 - memory**2))
        yield value


def quiet(rng):
    level = rng.uniform(3, 40)
    return [level + noise for noise in wander(rng, rng.uniform(0.5, 4), 0.5)]


def always_busy(rng):
    level = rng.uniform(80, 95)
    return [level + noise for noise in wander(rng, rng.uniform(1, 6), 0.7)]


def spiky(rng):
    return [value + (rng.uniform(30, 60) if rng.random() < 0.06 else 0) for value in quiet(rng)]


def daily_wave(rng):
    swing, phase = rng.uniform(8, 25), rng.uniform(0, 2 * math.pi)
    wave = [30 + swing * math.sin(phase - 2 * math.pi * age / 1440) for age in AGES]
    return [value + noise for value, noise in zip(wave, wander(rng, 2.5, 0.6), strict=True)]


def cron_job(rng):
    period, height = rng.choice([30, 60, 120]), rng.uniform(20, 50)
    length, phase = rng.uniform(0.1, 0.4) * period, rng.uniform(0, period)
    return [
        value + (height if (age + phase) % period < length else 0)
        for age, value in zip(AGES, quiet(rng), strict=True)
    ]


def office_hours(rng):
    opens, height, rise = rng.uniform(0, 1440), rng.uniform(15, 40), rng.uniform(20, 120)

    def load(age):
        minute = (opens - age) % 1440
        return height * max(min(minute / rise, (600 - minute) / rise, 1), 0)

    return [value + load(age) for age, value in zip(AGES, quiet(rng), strict=True)]


def random_jobs(rng):
    values, is_running, height = [], False, rng.uniform(25, 50)
    for value in quiet(rng):
        is_running ^= rng.random() < (1 / 15 if is_running else 1 / 60)
        values.append(value + (height if is_running else 0))
    return values


def slow_drift(rng):
    drift = wander(rng, rng.uniform(4, 8), 0.99)
    return [10 + value + slow for value, slow in zip(quiet(rng), drift, strict=True)]


def sawtooth(rng):
    period, height, phase = rng.uniform(40, 180), rng.uniform(15, 35), rng.uniform(0, 180)
    return [
        value + height * ((phase - age) % period) / period
        for age, value in zip(AGES, quiet(rng), strict=True)
    ]


def web_traffic(rng):
    """A day's wave whose noise grows with the load, and whose height differs from day to day."""
    level, phase = rng.uniform(10, 25), rng.uniform(0, 2 * math.pi)
    noises = zip(AGES, wander(rng, 0.2, 0.8), wander(rng, 0.15, 0.999), strict=True)
    return [
        level * math.exp(0.6 * math.sin(phase - 2 * math.pi * age / 1440) + quick + slow)
        for age, quick, slow in noises
    ]


def nightly_backup(rng):
    starts, length, height = rng.uniform(0, 1440), rng.uniform(30, 150), rng.uniform(20, 50)
    return [
        value + (height if (starts - age) % 1440 < length else 0)
        for age, value in zip(AGES, quiet(rng), strict=True)
    ]


TUNED_ON = [quiet, always_busy, spiky, daily_wave, cron_job, sawtooth]
HELD_OUT = [office_hours, random_jobs, slow_drift, web_traffic, nightly_backup]


def trial(model, seed, shape):
    """The change that is reported, if any, and when the one put in began."""
    rng = random.Random(f"{model.__name__} {seed}")
    values = model(rng)
    onset = rng.randint(20, SINCE) if shape == "step" else rng.randint(60, SINCE)
    size = rng.uniform(20, 45) * (-1 if model is always_busy else 1)

    def added(age):
        if shape is None or age > onset:
            return 0
        return size if shape == "step" else size * (onset - age) / onset

    values = [min(max(v + added(age), 0), 100) for age, v in zip(AGES, values, strict=True)]
    points = list(zip(TIMES, values, strict=True))
    change = find_change(points[-SINCE - BASELINE :], SCALE, NOW - timedelta(minutes=SINCE))
    ends = range(60 + rng.randrange(60), MINUTES, 60)
    hourly = [(TIMES[end], fmean(values[end - 60 : end])) for end in ends]
    daily = bool(change and is_daily(change, hourly, SCALE, NOW))
    return change, daily, NOW - timedelta(minutes=onset)


def errors(model, seeds):
    """False alarms without and with yesterday's means, missed steps and ramps, and late onsets."""
    unchanged, steps, ramps = (
        [trial(model, seed, shape) for seed in seeds] for shape in (None, "step", "ramp")
    )
    return {
        "alarms_alone": sum(bool(change) for change, _, _ in unchanged),
        "alarms": sum(bool(change) and not daily for change, daily, _ in unchanged),
        "missed_steps": sum(not change or daily for change, daily, _ in steps),
        "missed_ramps": sum(not change or daily for change, daily, _ in ramps),
        "steps_off_by_5_minutes": sum(
            abs(change.onset - onset) > timedelta(minutes=5) for change, _, onset in steps if change
        ),
    }


if __name__ == "__main__":
    for model in TUNED_ON + HELD_OUT:
        print(model.__name__, errors(model, SEEDS))
