"""Times as people write them, in every time argument."""

import re
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support import WEB, connect, writes
from tools.catalog import CATALOG

pytestmark = pytest.mark.anyio

SEOUL, HOUR, DAY = ZoneInfo("Asia/Seoul"), timedelta(hours=1), timedelta(days=1)
ZONE_PATH = "/api/workspaces/preferences/-/"


@pytest.fixture(autouse=True)
def in_seoul(sim):
    sim.world.settings["preferences"]["timezone"] = "Asia/Seoul"


async def looking_back(sim, gateway, written):
    result = await gateway.call("get_cpu_usage", server_id=WEB, start_date=written)
    assert result["times"] == {"start_date": sim.requests[-1].query["start"]}, result
    return result["times"]["start_date"]


async def looking_ahead(gateway, written):
    asked = {"scopes": ["command"], "hosts": "web-01", "description": "x", "expires_at": written}
    result = await gateway.call("work_session_create", **asked)
    assert result["times"]["expires_at"] == result["data"]["expires_at"]
    return datetime.fromisoformat(result["times"]["expires_at"])


async def test_a_distance_from_now_needs_no_zone(sim, gateway):
    for written, hours in {
        "2h": -2,
        " 2H ": -2,
        "90m": -1.5,
        "1h30m": -1.5,
        "1.5 hours": -1.5,
        "1w": -168,
        "now-1h": -1,
        "now - 1d": -24,
        "-3h": -3,
        "2 hours ago": -2,
        "now": 0,
        "now+1h": 1,
    }.items():
        earliest = datetime.now(UTC) - timedelta(seconds=1)
        used = datetime.fromisoformat(await looking_back(sim, gateway, written)) - hours * HOUR
        assert earliest <= used <= datetime.now(UTC), written
    assert ZONE_PATH not in {request.path for request in sim.requests}


async def test_fixed_times_and_the_zone_that_they_are_read_in(sim, gateway):
    for written, used in {
        "2026-03-01T09:00:00.25+02:00": "2026-03-01T09:00:00.25+02:00",
        "2026-03-01 09:00 UTC": "2026-03-01 09:00Z",
        "2026-03-01T09:00": "2026-03-01T09:00:00+09:00",
        "2026-03-01": "2026-03-01T00:00:00+09:00",
        "20260301": "2026-03-01T00:00:00+09:00",
        "1772355600": "2026-03-01T09:00:00Z",
        1772355600: "2026-03-01T09:00:00Z",
        "1772355600000": "2026-03-01T09:00:00Z",
    }.items():
        assert await looking_back(sim, gateway, written) == used


async def test_a_clock_time_is_the_last_one_or_the_next(sim, gateway):
    now = datetime.now(SEOUL).replace(second=0, microsecond=0)
    for moment in (now - HOUR, now + HOUR):
        last = datetime.fromisoformat(await looking_back(sim, gateway, f"{moment:%H:%M}"))
        assert last == (moment if moment < now else moment - DAY)
        assert await looking_ahead(gateway, f"{moment:%H:%M}") == last + DAY
    yesterday = datetime.fromisoformat(await looking_back(sim, gateway, "Yesterday 14:00"))
    assert yesterday.time() == time(14) and yesterday.utcoffset() == 9 * HOUR
    assert yesterday.date() in ((now - DAY).date(), (datetime.now(SEOUL) - DAY).date())
    assert abs(await looking_ahead(gateway, "2h") - now - 2 * HOUR) < HOUR / 2


@pytest.mark.parametrize(
    "written", ["soon", "25:00", "2026-13-01", "3M", "2 fortnights", "9" * 30 + "d", "12", "at"]
)
async def test_what_is_no_time_is_refused_before_any_request(sim, gateway, written):
    error = await gateway.error("get_cpu_usage", server_id=WEB, start_date=written)
    assert error["field"] == "start_date" and not sim.requests


async def test_an_unknown_zone_is_utc_but_a_passing_failure_moves_no_schedule(sim):
    token = sim.world.issue_token(scopes=["metric:*"])
    async with connect(sim, token) as gateway:
        assert await looking_back(sim, gateway, "2026-03-01") == "2026-03-01T00:00:00Z"
    sim.fail("429", path="preferences", retry_after=3000)
    async with connect(sim) as gateway:
        await gateway.error("create_api_token", name="x", expires_at="2099-01-01")
    assert not writes(sim)


async def test_a_backward_window_is_refused(sim, gateway):
    error = await gateway.error("timeline", since="yesterday", until="yesterday")
    assert error["field"] == "until" and {r.path for r in sim.requests} == {ZONE_PATH}


def test_every_time_argument_is_looked_up():
    times = [
        (spec.name, name, parameter.lookup)
        for spec in CATALOG.everything().reachable.values()
        for name, parameter in spec.parameters.items()
        if re.search("(_at|_date|valid_from|since|valid_until)$", name) and "clear" not in name
    ]
    assert len(times) > 20 and not [found for found in times if found[2] is None]
