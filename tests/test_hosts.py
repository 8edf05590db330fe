"""Naming hosts: selectors, folded names, and which outputs count as the same."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import DB, LATER, WEB, submits
from tools.alpacon.host_names import fold, is_plain, terms_of, unfold
from tools.alpacon.hosts import Host
from tools.alpacon.runs.groups import Digest, grouped
from tools.alpacon.runs.job import Outcome
from tools.catalog import CATALOG

pytestmark = pytest.mark.anyio

numbered = st.builds(
    "{}{:0{}d}{}".format,
    st.sampled_from(["web-", "db", "", "rack1-n", "서버 "]),
    st.integers(0, 120),
    st.integers(1, 3),
    st.sampled_from(["", ".prod", "a"]),
)


@given(st.sets((numbered | st.text(max_size=25)).filter(is_plain), max_size=150))
def test_folding_and_parsing_are_inverses(names):
    assert sorted(name for term in terms_of(fold(names)) for name in unfold(term)) == sorted(names)


def test_names_fold_into_ranges():
    names = [f"web-{n:03}" for n in (*range(1, 41), 42)] + ["db-9", "db-10", "bastion"]
    assert fold(names) == "bastion,db-[9-10],web-[001-040,042]"


async def chosen(gateway, selector):
    return await gateway.fleet(selector, "true", dry_run=True)


@pytest.mark.parametrize(
    ("selector", "hosts"),
    [
        (" WEB-01 ", "web-01"),
        (f"{DB.upper()},web-0?", "db-01,web-[01-03]"),
        ("!web-02, web-*", "web-[01,03]"),
        ("web-[01-02,99],\ndb-[02:03]", "db-[02-03],web-[01-02]"),
        ("tag:role:worker,&is:online", "worker-02"),
        ("group:DB,&*-01", "db-01"),
        ("os:ubuntu,&is:offline", "worker-01"),
        ("web-*,!is:offline", "web-[01-03]"),
    ],
)
async def test_a_selector_picks_its_hosts(gateway, selector, hosts):
    assert (await chosen(gateway, selector))["data"]["hosts"] == hosts


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        ("wbe-01", "Did you mean web-01?"),
        ("web-*,!wbe-02", "Did you mean web-02?"),
        ("all,!tag:role:dbb", "matches no server"),
        ("all,!group:nobody", "list_iam_groups"),
        ("mail-*", "matches no server"),
        ("web-*,&db-*", "leaves no host"),
        ("!web-01", "only narrows"),
        ("is:up", "is:online or is:offline"),
        ("web-[01-", "not closed"),
        ("web-[3-1]", "backwards"),
        ("web-[1-999999999]", "over the limit"),
        ("w[1-999][1-999][1-999]", "over the limit"),
        ("run:nonsense:failed", "not from this gateway's journal"),
    ],
)
async def test_a_bad_selector_is_refused_before_anything_is_sent(sim, gateway, selector, cause):
    assert cause in (await gateway.fleet(selector, "true"))["message"] and not submits(sim)


async def test_a_filter_that_alpacon_ignores_never_means_the_whole_fleet(sim, gateway):
    sim.world.variants.tag_filter_works = sim.world.variants.name_filter_works = False
    assert "ignores the tag filter" in (await chosen(gateway, "tag:role:db"))["message"]
    assert (await gateway.data("get_server", host="db-01"))["id"] == DB


async def test_a_shared_name_is_refused_and_results_give_ids_for_odd_names(sim, gateway):
    sim.world.host(DB).record["name"] = "web-01"
    odd = sim.world.named("db-02").record
    odd["name"] = "all"
    for refused in (
        await gateway.run("true", None, host="web-01"),
        await chosen(gateway, "web-[01-02]"),
    ):
        assert DB in refused["message"] and WEB in refused["message"]
    everyone = (await chosen(gateway, "all"))["data"]
    assert (await chosen(gateway, everyone["hosts"]))["data"] == everyone
    assert (await chosen(gateway, odd["id"]))["data"]["count"] == 1


@pytest.mark.slow
async def test_hosts_go_in_natural_order_or_that_of_server_ids(sim, gateway):
    sim.world.host(WEB).record["name"] = "web-100"
    await gateway.fleet("web-*", "true", parallel=False)
    await gateway.call(
        "execute_command_multi_server", server_ids=[WEB, DB], command="true", parallel=False
    )
    assert [name for name, _ in sim.world.runs] == [
        "web-02",
        "web-03",
        "web-100",
        "web-100",
        "db-01",
    ]


async def test_lists_of_servers_take_hosts(sim, gateway):
    asked = {"scopes": ["command"], "expires_at": LATER, "description": "Deploy"}
    session = (await gateway.call("work_session_create", hosts="db-*", **asked))["data"]
    assert [server["name"] for server in session["servers"]] == ["db-01", "db-02", "db-03"]
    both = await gateway.error("work_session_create", hosts="db-*", servers=[WEB], **asked)
    assert "cannot be combined" in both["message"]


def test_every_tool_that_takes_servers_takes_them_by_name():
    for name, spec in CATALOG.everything().reachable.items():
        assert ("server_id" in spec.parameters) <= ("host" in spec.parameters), name
        if {"servers", "server_ids"} & {*spec.parameters}:
            assert "hosts" in spec.parameters, name


def groups_of(outputs):
    hosts = [Host(str(n), f"web-{n:03}") for n in range(1, len(outputs) + 1)]
    digests = {
        host: Digest.of(Outcome("success", 0, output=output.replace("HOST", host.name)), host)
        for host, output in zip(hosts, outputs, strict=True)
    }
    return grouped(digests, 22_000).data["groups"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Linux HOST 6.8", "Linux HOST 6.8"),
        ("Main PID: 812 (nginx)\n  ├─812 nginx", "Main PID: 10441 (nginx)\n  ├─10441 nginx"),
        ("Jan  4 09:01:02 HOST sshd[31]: up", "Feb 14 19:11:52 HOST sshd[4031]: up"),
        (
            "since Mon 2027-01-04 09:01:02 UTC; 3h 2min ago",
            "since Sat 2026-12-05 19:01:00 UTC; 4 weeks ago",
        ),
        (" 09:01:02 up 41 days,  3:07,  0 users", " 09:01:03 up 5 min,  0 users"),
        ("2027-01-04T09:01:02.123Z pid=5: ok", "2027-01-04T09:01:07.9+09:00 pid=77: ok"),
        ("  PID CMD\n  812 nginx", "  PID CMD\n10441 nginx"),
    ],
)
def test_names_process_ids_and_times_do_not_tell_hosts_apart(one, other):
    (group,) = groups_of([one, other])
    assert (group["hosts"], group["output"]) == ("web-[001-002]", one.replace("HOST", "web-001"))


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("OpenSSL 3.0.13", "OpenSSL 3.0.2"),
        ("/dev/sda1 41% /", "/dev/sda1 99% /"),
        ("listening on 10.0.0.1:22", "listening on 10.0.0.1:23"),
        ("ether 02:42:11:05:00:01", "ether 02:42:11:05:00:02"),
        ("build 2026-11-02", "build 2024-01-09"),
        ("timeout 30s", "timeout 5s"),
        ("pid_max = 32768", "pid_max = 4096"),
        ("notAfter=Jan  5 09:00:00 2028 GMT", "notAfter=Mar  1 09:00:00 2028 GMT"),
        ("upstream web-0010", "upstream web-0011"),
    ],
)
def test_other_numbers_are_facts_and_the_rare_one_comes_first(usual, odd):
    first, second = groups_of([usual] * 5 + [odd] + [usual] * 5)
    assert (first["hosts"], first["output"], second["count"]) == ("web-006", odd, 10)


def test_the_odd_one_of_300_status_pages_comes_first_and_all_fit():
    page = (
        "● nginx.service\n  Active: {} since Mon 2027-01-04 09:{:02}:00 UTC\n  Memory: {}.5M\n"
        + "log\n" * 9
    )
    outputs = [page.format("degraded" if n == 200 else "active", n % 60, n) for n in range(300)]
    odd, rest = groups_of(outputs)
    assert odd["count"] == 1 and "web-201:   Active: degraded" in odd["lines"]
    assert rest["count"] == 299 and "web-300: Memory: 299.5M\n" in rest["lines_that_differ"]


@pytest.mark.anyio
@pytest.mark.parametrize(
    "named",
    [{"hosts": ["web-01", "db-01"]}, {"hosts": ' ["web-01", "db-01"]'}, {"host": "web-01,db-01"}],
)
async def test_hosts_are_taken_as_models_give_them(gateway, named):
    listed = await gateway.data("compare_remote_file", **named, path="/etc/app/app.conf")
    assert sum(group["count"] for group in listed["groups"]) == 2


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("tool", "named", "ending"),
    [
        ("fleet_inventory", {"hosts": "wbe-*"}, "Did you mean web-*?"),
        ("fleet_inventory", {"hosts": "web-01 web-02"}, "Join names with commas."),
        ("fleet_inventory", {"hosts": []}, "or give `all`."),
        ("get_server", {"host": "web-*"}, "of a tool that has it."),
    ],
)
async def test_a_slip_in_naming_hosts_gets_its_own_advice(gateway, tool, named, ending):
    assert (await gateway.error(tool, **named))["message"].endswith(ending)
