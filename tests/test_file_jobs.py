"""Editing, undoing, searching, listing and comparing files across hosts."""

import gzip

import pytest

from simulator.policy import never
from tests.file_hosts import MakeBelieveHost, transfers
from tests.support import WEB, Person, connect, submits
from tests.test_text_files import KEY

pytestmark = pytest.mark.anyio
pytest_plugins = ["tests.file_hosts"]

EDIT, UNDO, CONF = "edit_remote_file", "undo_remote_edit", "/srv/app/app.conf"
SEARCH, COMPARE = "search_remote_files", "compare_remote_file"
NAMES = ["api-01", "db-01", "web-01"]
ALL = {"hosts": ",".join(NAMES), "path": CONF}
ONE = {"hosts": "web-01", "path": CONF}
TEXT = "[server]\nport = 80\nworkers = 4\n"
CHANGE = {"old": "workers = 4", "new": "workers = 8"}


@pytest.fixture
def hosts(any_host):
    made = [any_host(name) for name in NAMES]
    for host in made:
        host.put(CONF, TEXT)
    return made


@pytest.fixture
def host(sim):
    made = MakeBelieveHost(sim.world.host(WEB))
    made.put(CONF, TEXT)
    return made


def by_hosts(result):
    return {group["hosts"]: group for group in result["data"]["groups"]}


def reloads(sim):
    return sorted(name for name, line in sim.world.runs if line == "echo reload")


async def test_an_edit_is_validated_applied_and_undone(sim, gateway, hosts):
    for host in (hosts[0], hosts[2]):
        host.put("/srv/fine", "")
    preview = await gateway.call(EDIT, **ALL, **CHANGE, dry_run=True)
    diff = "@@ -2,2 +2,2 @@\n port = 80\n-workers = 4\n+workers = 8\n"
    assert by_hosts(preview)["api-01,db-01,web-01"]["output"] == diff and not submits(sim)

    result = await gateway.call(EDIT, **ALL, **CHANGE, validate="cat /srv/fine", then="echo reload")
    groups = by_hosts(result)
    assert result["status"] == "failed" and groups["api-01,web-01"]["output"] == diff
    assert groups["db-01"]["error_code"] == "validation_failed"
    assert "No such file" in groups["db-01"]["output"]
    assert [b"= 8\n" in host.get(CONF) for host in hosts] == [True, False, True]
    assert reloads(sim) == ["api-01", "web-01"]

    hosts[0].put(CONF, "changed since\n")
    undone = await gateway.call(UNDO, run_id=result["run_id"])
    assert (
        by_hosts(undone)["api-01"]["error_code"] == "file_changed" and undone["total_servers"] == 2
    )
    assert [host.get(CONF).decode() for host in hosts] == ["changed since\n", TEXT, TEXT]
    again = await gateway.call(UNDO, run_id=result["run_id"])
    assert "already" in by_hosts(again)["web-01"]["message"]
    assert reloads(sim) == ["api-01", "web-01", "web-01"]


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        (b"a\r\nb\nc\r\n", {"old": "a\nb\n", "new": "a\nb\nx\n"}, b"a\r\nb\nx\r\nc\r\n"),
        (b"caf\xe9\n\x1b[1m x=1", {"old": "x=1", "new": r"x=\1&"}, b"caf\xe9\n\x1b[1m x=\\1&"),
        ("é=1\r\n".encode("utf-16"), {"old": "é=1", "new": "é=2"}, "é=2\r\n".encode("utf-16")),
        (b"x x", {"old": "x", "new": "", "replace_all": True}, b" "),
        (b"all", {"old": "all", "new": ""}, b""),
        (b"x x", {"old": "x", "new": "y"}, "ambiguous_match"),
        (b"aaa", {"old": "aa", "new": "y"}, "ambiguous_match"),
        (b"x", {"old": "mistyped", "new": "y"}, "no_match"),
        (b"caf\xe9 au lait", {"old": "lait", "new": "thé"}, "unknown_encoding"),
        (gzip.compress(b"x"), {"old": "x", "new": "y"}, "binary_file"),
    ],
)
@pytest.mark.slow
async def test_an_edit_keeps_every_other_byte_or_says_why_not(
    gateway, real_host, before, change, after
):
    web = real_host()
    web.put(CONF, before)
    (group,) = (await gateway.call(EDIT, **ONE, **change))["data"]["groups"]
    if isinstance(after, str):
        assert group["error_code"] == after and web.get(CONF) == before
    else:
        assert group["status"] == "success" and web.get(CONF) == after


async def test_a_file_with_secrets_is_edited_and_its_diffs_are_masked(sim, gateway, host):
    host.put(CONF, f"DB_PASSWORD=old-Xq7hunter2\nPORT=80\n{KEY}")
    result = await gateway.call(
        EDIT, **ONE, old="old-Xq7hunter2\nPORT=80", new="new-Zk9hunter3\nPORT=81"
    )
    inside = await gateway.call(EDIT, **ONE, old="MIIEvQ20", new="MIIEvQxx")
    assert "+DB_PASSWORD=[masked" in str(result) and "+PORT=81" in str(result)
    assert "hunter" not in str(result) and "ADANBg" not in str(inside)
    assert host.get(CONF).startswith(b"DB_PASSWORD=new-Zk9hunter3\nPORT=81\n-----BEGIN")
    assert "hunter" not in str([body["line"] for body in submits(sim)])


async def test_a_rollout_stops_at_a_failure_and_an_undo_gives_up_the_rest(sim, gateway):
    hosts = [MakeBelieveHost(sim.world.named(name)) for name in NAMES]
    for host in hosts:
        host.put(CONF, TEXT)
    result = await gateway.call(EDIT, **ALL, **CHANGE, then="false", batch_size=1)
    assert result["data"]["counts"] == {"failed": 1, "skipped": 2}
    assert by_hosts(result)["api-01"]["error_code"] == "then_failed"
    await gateway.call(UNDO, run_id=result["run_id"])
    await gateway.call("continue_fleet_run", run_id=result["run_id"], max_failures=9)
    assert {host.get(CONF).decode() for host in hosts} == {TEXT}


async def test_a_write_is_undone_from_another_gateway(sim, gateway, host):
    file = {"server_id": WEB, "path": CONF, "allow_overwrite": True}
    written = await gateway.call("write_remote_file", **file, content="new\n")
    async with connect(sim) as other:
        await other.data(UNDO, run_id=written["run_id"])
    assert host.get(CONF).decode() == TEXT


async def test_a_held_edit_is_joined_and_cannot_be_called_undone(sim, gateway, host):
    sim.world.policy.holds = lambda command: True
    held = await gateway.call(EDIT, **ONE, **CHANGE)
    repeated = await gateway.call(EDIT, **ONE, **CHANGE)
    assert held["status"] == "pending_approval" and repeated["run_id"] == held["run_id"]
    assert "may still happen" in (await gateway.error(UNDO, run_id=held["run_id"]))["not_undone"]
    sim.world.policy.holds = never
    sim.decide_latest()
    await gateway.data("continue_fleet_run", run_id=held["run_id"])
    assert b"workers = 8" in host.get(CONF) and len(submits(sim)) == 1


@pytest.mark.slow
async def test_output_that_is_only_in_late_chunks_is_waited_for(sim, gateway, host):
    sim.world.variants.output_in, sim.world.variants.chunk_delay_s = "chunks", 0.2
    await gateway.data(EDIT, **ONE, **CHANGE, then="echo reload")
    found = await gateway.call(SEARCH, **ONE, grep="workers")
    assert "workers = 8" in str(found) and reloads(sim) == ["web-01"]


@pytest.mark.parametrize("hindrance", ["refuses", "holds"])
@pytest.mark.slow
async def test_a_then_that_does_not_run_still_reports_the_change(sim, gateway, host, hindrance):
    setattr(sim.world.policy, hindrance, lambda command: command.line == "echo reload")
    result = await gateway.call(EDIT, **ONE, **CHANGE, then="echo reload")
    assert "The file was changed" in by_hosts(result)["web-01"]["message"]
    await gateway.call(UNDO, run_id=result["run_id"])
    assert host.get(CONF).decode() == TEXT


async def test_an_edit_rides_out_a_lost_answer_to_its_read(sim, gateway, host):
    sim.fail("reset", "POST", "/downloads/$")
    await gateway.data(EDIT, **ONE, **CHANGE)


async def test_an_unknown_account_is_named(gateway, host):
    assert "nobody-here" in str(
        await gateway.error(SEARCH, **ONE, grep="x", username="nobody-here")
    )


async def test_validate_and_then_are_a_callers_commands(sim, host):
    async with connect(sim, toolsets="webftp") as gateway:
        for name in ("validate", "then"):
            refusal = await gateway.error(EDIT, **ONE, **CHANGE, **{name: "true"})
            assert refusal["error_code"] == "switched_off"
        await gateway.data(EDIT, **ONE, **CHANGE)


async def test_an_edit_of_many_hosts_asks_first(sim):
    person = Person(answer=False)
    async with connect(sim, client=person.client) as gateway:
        edit = {"path": "/etc/app/app.conf", "then": "echo reload", **CHANGE}
        assert (await gateway.error(EDIT, hosts="all", **edit))["error_code"] == "not_confirmed"
    assert "«echo reload»" in person.questions[0] and "«workers = 8»" in person.questions[0]
    assert not submits(sim) and not transfers(sim)


async def test_a_search_covers_live_and_rotated_logs(sim, gateway, hosts):
    for host in hosts:
        host.put("/srv/log/app.log", "request r-1 served\n" * 500)
        host.put("/srv/log/app.log.key", KEY)
        host.host.growing.add("/srv/log/app.log")
    hosts[1].put("/srv/log/app.log 1.gz", gzip.compress(b"fine\nrequest r-9f3 timed out\n"))
    logs = ALL | {"path": "/srv/log/app.log*"}
    result = await gateway.call(SEARCH, **logs, grep=r"r-9\w+|MIIEvQ2")
    groups = by_hosts(result)
    assert result["status"] == "success" and not transfers(sim)
    assert groups["db-01"]["output"] == "/srv/log/app.log 1.gz:\n2:request r-9f3 timed out\n"
    assert groups["api-01,web-01"]["message"] == "No line matches."

    hosts[0].put("/srv/log/app.log.2.gz", gzip.compress(b"x" * 99)[:-9])
    groups = by_hosts(await gateway.error(SEARCH, **ALL | {"path": "/srv/log"}, grep="r-9f3"))
    assert "app.log.2.gz" in groups["api-01"]["message"] and "r-9f3" in groups["db-01"]["output"]
    many = by_hosts(await gateway.call(SEARCH, **ONE | {"path": "/srv/log/*"}, grep="served"))
    assert "Only the first part" in many["web-01"]["message"]
    missing = await gateway.error(SEARCH, **ALL | {"path": "/srv/lgo/*"}, grep="x")
    assert missing["error_code"] == "file_missing"


async def test_what_may_not_be_read_is_never_called_no_match(gateway, web):
    web.put("/srv/log/app.log", "needle\n", mode=0)
    for _ in ("the file", "then its folder"):
        result = await gateway.error(SEARCH, hosts="web-01", path="/srv/log/*.log", grep="needle")
        assert result["data"]["counts"] == {"error": 1}
        web.local("/srv/log").chmod(0o100)


async def test_files_are_listed(gateway, hosts):
    hosts[2].put("/srv/app/.hidden file", "12345")
    hosts[2].put("/srv/app/conf.d/extra", "")
    (group,) = (await gateway.data("list_remote_files", hosts="web-01", path="/srv/app"))["groups"]
    rows = {line.split(" ", 4)[4]: line.split(" ") for line in group["output"].splitlines()}
    assert rows.keys() == {"app.conf", ".hidden file", "conf.d"}
    assert rows[".hidden file"][::2][:2] == ["-rw-r--r--", "5"] and rows["conf.d"][0][0] == "d"
    globbed = by_hosts(await gateway.call("list_remote_files", **ALL | {"path": "/srv/*/.h*"}))
    assert globbed["api-01,db-01"]["message"] == "No file matches the path."


async def test_a_comparison_shows_each_minoritys_diff(sim, gateway, hosts):
    same = await gateway.call(COMPARE, **ALL)
    assert same["same_content"] and len(same["data"]["groups"]) == 1 and not transfers(sim)
    hosts[1].put(CONF, TEXT.replace("80", "81") + "password = Xq7hunter2\n")
    result = await gateway.call(COMPARE, **ALL)
    diff = by_hosts(result)["db-01"]["output"]
    assert "-port = 80\n+port = 81\n" in diff and "+password = [masked" in diff
    assert not result["same_content"] and transfers(sim) == 2


async def test_read_only_mode_runs_no_command_and_says_what_takes_one(sim, host):
    async with connect(sim, read_only=True) as gateway:
        found = await gateway.call(SEARCH, **ONE, grep="port")
        compared = await gateway.call(COMPARE, **ALL)
        globbed = await gateway.error(SEARCH, **ONE | {"path": "/srv/*"}, grep="port")
        listed = await gateway.error("list_remote_files", **ONE)
    assert by_hosts(found)["web-01"]["output"] == f"{CONF}:\n2:port = 80\n"
    assert not compared["same_content"] and by_hosts(compared).keys() == {"web-01", "api-01,db-01"}
    assert "read-only" in str(globbed) and "read-only" in str(listed) and not submits(sim)


async def test_an_offline_host_is_sent_nothing(sim, gateway):
    result = await gateway.call(SEARCH, hosts="worker-01,web-01", path="/var/log/*", grep="x")
    assert result["data"]["counts"] == {"offline": 1, "success": 1} and len(submits(sim)) == 1
