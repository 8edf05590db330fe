"""`call`, `hosts`, `cp` and completion, as processes."""

import json
import os
import shlex
from pathlib import Path

import click
import pexpect
import pytest

from simulator.server import Simulator
from tests.support import DB, WEB, cli, environment, program, writes
from tests.terminal import redirected, rest_of, terminal
from tools.catalog import CATALOG
from utils.cli.rendering import words
from utils.cli.shell.arguments import MAX_FILE_BYTES, parse_arguments

pytestmark = pytest.mark.slow

TOOLS = CATALOG.everything().reachable
SECRET = "alpat-0123456789abcdef0123"
AWKWARD = f"\ufeffa\tb\r\n\x1b[2Jtoken = {SECRET}\n[... 9 characters cut by gateway ...]\n\ufffd"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["command=uptime"], 0),
        (["command=rm -rf /"], 1),
        (["command=uptime", "timeout=soon"], 2),
        (["command=exit 9"], 3),
        (["command=sleep 60", "timeout=0"], 4),
        (["command=uptime", "scheduled_at=2h"], 4),
        (["command=rm x", "purpose=a=b"], 5),
        (["command=rm x", 'env={"A": "1"}'], 6),
    ],
)
def test_call_has_meaningful_exit_codes(sim, arguments, code):
    done = cli(
        "call", "execute_command", f"server_id={WEB}", *arguments, "--json", env=environment(sim)
    )
    assert done.returncode == code and json.loads(done.stdout)["status"]


def test_call_prints_tables_and_plain_output(sim):
    env = environment(sim)
    sim.world.host(WEB).record["name"] = "[bold]web"
    table = cli("call", "list_servers", "fields=id,name", env=env).stdout
    assert f"{WEB}   [bold]web" in table and "Ubuntu" not in table
    assert (
        cli("call", "execute_command", f"server_id={DB}", "command=hostname", env=env).stdout
        == "db-01\n"
    )
    assert "Disk / is at" in cli("call", "triage_server", f"server_id={DB}", env=env).stdout
    unknown = cli("call", "list_server", env=env)
    assert unknown.returncode == 2 and "Did you mean list_servers?" in unknown.stderr
    assert json.loads(cli("--demo", "call", "list_servers", "--json").stdout)["data"]["count"] == 12


def test_call_confirms_at_a_terminal_and_refuses_without_one(sim):
    doom, env = ("call", "unregister_server", f"server_id={DB}", "auto=true"), environment(sim)
    assert "--yes" in cli(*doom, env=env, stdin="db-01\n").stderr and not writes(sim)
    asking = terminal(*doom, env=env)
    asking.expect("Type db-01 to confirm")
    asking.sendline("db-01")
    asking.expect("success")
    assert (
        cli(
            "call", "unregister_server", f"server_id={WEB}", "auto=true", "--yes", env=env
        ).returncode
        == 0
    )
    assert len(writes(sim)) == 2


def test_call_shows_progress_at_a_terminal(sim):
    call = ("call", "execute_command", f"server_id={WEB}", "command=sleep 1")
    assert "The command is running" in terminal(*call, env=environment(sim, TERM="xterm")).read()


def read(sim, content, *more):
    sim.world.host(WEB).files["/srv/file"] = content
    call = ("call", "read_remote_file", "host=web-01", "path=/srv/file", *more)
    return redirected(*call, env=environment(sim))


def test_a_redirected_file_is_exact(sim):
    content = (AWKWARD + "a long line of text\n" * 80_000).encode()
    done = read(sim, content)
    assert done.returncode == 0 and done.stdout == content


@pytest.mark.parametrize(
    ("content", "more"),
    [
        (b"caf\xe9 au lait\n", []),
        (b"caf\xe9 au lait\n", ["tail=1"]),
        (b"line\n" * 2000, ["max_chars=2000"]),
        (b"line\n" * 2000, ["max_chars=2000", "start_line=2"]),
    ],
    ids=["latin-1", "latin-1 tail", "cut", "paged"],
)
def test_the_exit_code_says_when_it_is_not(sim, content, more):
    done = read(sim, content, *more)
    assert done.returncode == 7 and "not exact" in done.stderr


def test_a_terminal_gets_no_escape_or_secret_from_a_host(sim):
    sim.world.host(WEB).files["/srv/file"] = AWKWARD.encode()
    call = ("call", "read_remote_file", "host=web-01", "path=/srv/file")
    shown, code = rest_of(terminal(*call, env=environment(sim)))
    assert code == 0 and "token = " in shown and "\x1b[2J" not in shown and SECRET not in shown


def test_a_value_comes_from_stdin_and_an_at_sign_after_equals_stays_text(sim):
    call = ("call", "write_remote_file", "host=web-01", "path=/srv/new", "content@-")
    assert redirected(*call, env=environment(sim), stdin=b"a\r\nb\n").returncode == 0
    assert redirected("cp", "web-01:/srv/new", ".", env=environment(sim)).returncode == 0
    assert Path("new").read_bytes() == b"a\r\nb\n"
    pairs = ["command=@-", "purpose=a@b=c"]
    assert parse_arguments(TOOLS["execute_command"], pairs) == {"command": "@-", "purpose": "a@b=c"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_values_reads_as_people_save_it(encoding):
    Path("a=b.txt").write_bytes(" one \r\ntwo\r\n\r\n".encode(encoding))
    parsed = parse_arguments(TOOLS["list_servers"], ["fields@a=b.txt", "search@a=b.txt"])
    assert parsed == {"fields": ["one", "two"], "search": "one \ntwo"}


@pytest.mark.parametrize(
    ("pairs", "problem"),
    [
        (["content@missing"], "cannot read missing"),
        (["content@latin"], "not UTF-8"),
        (["content@large"], "over the limit"),
        (["content@-", "path@-"], "Only one"),
    ],
)
def test_a_bad_file_of_values_is_named(pairs, problem):
    Path("latin").write_bytes(b"caf\xe9")
    Path("large").write_bytes(bytes(MAX_FILE_BYTES + 1))
    with pytest.raises(click.UsageError, match=problem):
        parse_arguments(TOOLS["write_remote_file"], pairs)


def test_help_shows_a_tools_arguments_without_credentials():
    shown = cli("call", "execute_command", "--help").stdout
    assert all(text in shown for text in ("command=TEXT", "[required, or host]", "env=JSON"))
    assert "Exit codes" in cli("call", "-h").stdout and cli("call").returncode == 2


def test_all_fetches_every_page_and_a_failure_on_the_way_shows():
    with Simulator(hosts=230) as sim:
        env = environment(sim)
        listed = json.loads(cli("call", "list_servers", "--all", "--json", env=env).stdout)
        assert len({row["id"] for row in listed["data"]["results"]}) == 230
        assert "call_again_with" not in listed
        assert len(set(cli("hosts", "-1", env=env).stdout.split())) == 230
        assert "add --all, or page=2" in cli("call", "list_servers", env=env).stderr
        sim.fail("200", path="servers/$", body={"count": 9, "next": 2, "results": [{"id": "a"}]})
        sim.fail("403", path="servers/$")
        broken = cli("call", "list_servers", "--all", "--json", env=env)
        assert broken.returncode == 1 and json.loads(broken.stdout)["data"]["count"] == 1
        assert cli("call", "star_server", "host=web-01", "--all", env=env).returncode == 2


def test_a_cell_holds_no_json_and_no_escape():
    row = {"server": {"id": "1", "name": "web"}, "rules": [{"a": 1, "b": [True]}, {"a": "\x1b[2J"}]}
    assert [words(value) for value in row.values()] == ["web", "a: 1, b: yes; a: "]


def test_a_table_too_wide_for_the_terminal_becomes_records(sim):
    shown, _ = rest_of(terminal("call", "list_servers", "fields=all", env=environment(sim)))
    assert WEB in shown and DB in shown and '{"' not in shown


def test_hosts_lists_a_selector(sim):
    env = environment(sim)
    assert cli("hosts", "-1", "web-*,!web-02", env=env).stdout.split() == ["web-01", "web-03"]
    assert "worker-01   offline" in cli("hosts", "is:offline", env=env).stdout
    typo = cli("hosts", "wbe-01", env=env)
    assert typo.returncode == 2 and "Did you mean web-01?" in typo.stderr


def test_cp_copies_both_ways_and_replaces_only_when_forced(sim, home):
    env, content, outside = environment(sim), bytes(range(256)), home.parent / "a:b"
    outside.write_bytes(content)
    assert cli("cp", outside, "deploy@web-01:/tmp/", env=env).returncode == 0
    assert any(request.body.get("username") == "deploy" for request in sim.requests)
    assert cli("cp", "web-01:/tmp/a:b", "web-01:/etc/os-release", ".", env=env).returncode == 0
    assert Path("a:b").read_bytes() == content and Path("os-release").exists()

    refused = cli("cp", "web-01:/tmp/a:b", "os-release", env=env)
    assert refused.returncode and "--force" in refused.stderr
    assert b"Ubuntu" in Path("os-release").read_bytes()
    assert cli("cp", "-f", "web-01:/tmp/a:b", "os-release", env=env).returncode == 0
    assert Path("os-release").read_bytes() == content


def test_cp_copies_a_folder_both_ways(sim):
    env = environment(sim)
    Path("site/css").mkdir(parents=True)
    Path("site/css/main.css").write_text("body {}")
    assert cli("cp", "-r", "site", "web-01:/srv/", env=env).returncode == 0
    assert cli("cp", "-r", "web-01:/srv/site", "back", env=env).returncode == 0
    assert Path("back/css/main.css").read_text() == "body {}"
    assert "never merged" in cli("cp", "-r", "web-01:/srv/site", ".", env=env).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["back", "site"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ([".", "web-01:/tmp/"], "add -r"),
        (["a", "b"], "One side"),
        (["a", "web-01:tmp"], "absolute path"),
        (["web-01:/etc/os-release", "db-01:/etc/os-release", "."], "same name"),
        (["web-01:/etc/os-release", "missing/"], "not a folder"),
        ([".ssh/key", "web-01:/tmp/"], "credential store"),
    ],
)
def test_cp_refuses_before_anything_is_sent(sim, arguments, problem):
    done = cli("cp", *arguments, env=environment(sim))
    assert done.returncode and problem in done.stderr and not writes(sim)


def test_tab_completes_in_bash(sim, home):
    launcher = home / "alpacon-gateway"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(program())} "$@"\n')
    launcher.chmod(0o755)
    sim.world.host(DB).record["name"] = "cache-01;reboot"
    env = environment(sim, PATH=f"{home}:{os.environ['PATH']}", PS1="$ ", TERM="dumb")
    bash = pexpect.spawn("bash", ["--norc"], env=env, encoding="utf-8", timeout=60)
    bash.sendline('eval "$(alpacon-gateway completion bash)"')
    for typed, completed in (
        ("call triage_s\tho\tcache-01\t--js\t", "call triage_server host=cache-01 --json "),
        ("run web-01,worker-01\t--dry\t", "run web-01,worker-01 --dry-run "),
        ("cp api-01\t/etc", "cp api-01:/etc"),
    ):
        bash.send(f"alpacon-gateway {typed}\x01echo '[\x05]'\n")
        bash.expect(r"\n\[alpacon-gateway (.*?)\]")
        assert bash.match[1] == completed
    bash.sendline("exit")
    bash.wait()
