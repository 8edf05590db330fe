import pytest

from simulator.seed import stable_id
from tests.support import API, DB, WEB
from tools.alpacon.series import in_time_order, summarize

pytestmark = pytest.mark.anyio


def test_statistics_are_right_whatever_the_order_or_the_junk():
    rows = [
        {"timestamp": f"2027-01-01T{n // 60:02}:{n % 60:02}:00Z", "v": n + 1} for n in range(100)
    ]
    rows[40]["v"] = 500
    junk = [{"timestamp": None, "v": 9e9}, {"timestamp": "2027-01-01T00:00:30Z", "v": "n/a"}, {}]
    stats = summarize(in_time_order(junk + rows[::-1]), "v", "%")
    assert (stats["current"], stats["min"], stats["p95"], stats["mean"]) == (100, 1, 96, 55.1)
    assert (stats["peak"], stats["peak_at"], stats["samples"]) == (500, "2027-01-01T00:40Z", 100)


def test_a_gap_in_the_samples_is_a_gap_in_the_trend():
    hours = [0, 0.5, 1, *range(4, 13)]
    rows = [{"timestamp": f"2027-01-01T{int(h):02}:{int(h % 1 * 60):02}", "v": h} for h in hours]
    trend = summarize(in_time_order(rows), "v", "%")["trend"]
    assert trend == [0.25, 1, None, None, 4, 5, 6, 7, 8, 9, 10, 11.5]


@pytest.mark.parametrize(
    ("kind", "value", "shown"),
    [("B/s", 3 * 2**20, (3, "MiB/s")), ("bit/s", 2.5e9, (2.5, "Gbit/s"))],
)
def test_bytes_and_bits_get_their_own_units(kind, value, shown):
    stats = summarize(in_time_order([{"timestamp": "2027-01-01T00:00", "v": value}]), "v", kind)
    assert (stats["current"], stats["unit"]) == shown


@pytest.mark.parametrize("bare_arrays", [True, False])
async def test_the_whole_window_is_read_whether_or_not_it_is_paged(sim, gateway, bare_arrays):
    sim.world.variants.bare_arrays = bare_arrays
    stats = (await gateway.data("get_cpu_usage", server_id=API))["statistics"]
    assert stats["samples"] >= 719 and len(stats["trend"]) == 12
    assert stats["peak"] > 85 > stats["p95"]


async def test_a_shortened_window_is_said(gateway):
    assert "note" not in await gateway.call("get_memory_usage", server_id=WEB)
    old = await gateway.call("get_memory_usage", server_id=WEB, start_date="2020-01-01")
    long = await gateway.call("get_server_metrics_summary", server_id=WEB, hours=48)
    assert "shortened" in old["note"] and "shortened" in long["note"]


async def test_disks_and_traffic_read_as_a_person_would_say_them(gateway):
    root, data = (await gateway.data("get_disk_usage", server_id=DB))["statistics"]
    assert (root["mount_point"], root["free"], data["mount_point"]) == ("/", "3.0 GiB", "/data")
    traffic = await gateway.data(
        "get_network_traffic", server_id=DB, interface=stable_id("eth0.db-01")
    )
    assert traffic["statistics"]["input"]["unit"] == "Mbit/s"


@pytest.mark.parametrize(
    ("host", "first"),
    [("db-01", "Disk / is at 97"), ("worker-01", "offline"), ("api-01", "Memory")],
)
async def test_a_triage_leads_with_the_trouble(gateway, host, first):
    result = await gateway.call("triage_server", host=host)
    assert first in result["data"]["findings"][0]["finding"] and "truncated" not in result
    assert (await gateway.data("triage_server", server_id=WEB))["findings"] == "Nothing stands out."


async def test_a_failed_part_of_a_triage_is_named_and_spoils_nothing(sim, gateway):
    sim.fail("403", path="realtime/cpu")
    triage = await gateway.data("triage_server", server_id=WEB)
    assert "403" in triage["cpu"]["error"] and "cpu" in triage["findings"][0]["finding"]
    assert triage["memory"]["current"] > 0 and triage["network"]["interface"] == "eth0"
    unknown = await gateway.error("triage_server", server_id=WEB[:-4] + "0000")
    assert unknown["status_code"] == 404


async def test_fleet_health_covers_the_whole_workspace(gateway):
    health = await gateway.data("fleet_health")
    assert health["offline"] == {"count": 1, "hosts": "worker-01"}
    assert health["metrics"]["servers"] == 12
    disks = health["metrics"]["disk-usage"]
    assert (disks["over_threshold"], disks["worst"][0]) == (1, {"name": "db-01", "value": "97.0%"})
    assert (health["alerts"]["open"], health["alerts"]["worst"][0]["severity"]) == (3, "critical")
    assert (await gateway.data("fleet_health", hosts="api-*"))["alerts"]["open"] == 1


async def test_a_chart_gets_the_name_and_the_level(gateway):
    disks = await gateway.data("get_disk_usage", host="db-01")
    assert disks["host"] == "db-01"
    assert [disk.get("level") for disk in disks["statistics"]] == ["critical", None]
