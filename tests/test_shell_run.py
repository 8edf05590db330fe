"""`run` and `runs`, as processes, against hosts with real shells."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from simulator.approvals import APPROVALS
from tests.support import WEB, environment, eventually, program, writes
from tests.terminal import redirected, rest_of, terminal
from tools.alpacon.host_names import is_plain
from utils.cli.shell.run import ONE_HOST
from utils.cli.shell.screen import Screen

pytest_plugins = ["tests.real_hosts"]
pytestmark = pytest.mark.slow

SECRET = "alpat-0123456789abcdef0123"
UNTIL_RELEASED = "while [ ! -e /tmp/go ]; do sleep 0.1; done"


@pytest.fixture
def env(sim):
    return environment(sim, TERM="xterm")


@pytest.fixture
def webs(real_host):
    return [real_host(f"web-0{number}") for number in (1, 2, 3)]


def ran_on(sim):
    return sorted(host for host, _ in sim.world.runs)


def waiting_approvals(sim):
    rows = sim.world.rows(APPROVALS)
    return [r for r in rows if r["status"] == "pending" and "command" in r.get("request_data", {})]


@pytest.mark.parametrize(
    "selector",
    [
        "web-01",
        WEB,
        "a:b",
        "all",
        "ALL",
        "allow",
        "web-*",
        "w?",
        "a,b",
        "w[1-2]",
        "os:x",
        "!a",
        "&a",
    ],
)
def test_one_host_is_what_a_selector_reads_as_one_name(selector):
    assert bool(ONE_HOST.fullmatch(selector)) == is_plain(selector)


def test_one_host_gives_its_exact_output_and_exit_code(real_host, env):
    content = (f"\x1b[1m{SECRET}\r\na\rb\t" + "line\n" * 300_000 + "no end").encode()
    real_host("web-01").put("/srv/file", content)
    done = redirected("run", "web-01", "--", "cat /srv/file;", "exit", "7", env=env)
    assert (done.returncode, done.stderr) == (7, "") and done.stdout == content


def test_output_that_is_not_exact_does_not_exit_0(real_host, env):
    real_host("web-01").put("/srv/file", b"caf\xe9\n")
    one = redirected("run", "web-01", "cat", "/srv/file", env=env)
    many = redirected("run", "web-01,", "cat", "/srv/file", env=env)
    assert (one.returncode, many.returncode) == (255, 7) and "not exact" in one.stderr


def test_output_comes_as_it_runs_and_a_terminal_gets_no_escapes(real_host, env):
    web = real_host("web-01")
    running = terminal(
        "run", "web-01", rf"printf '\033[2Jfirst\n'; {UNTIL_RELEASED}; echo last", env=env
    )
    running.expect_exact("first")
    assert "\x1b[2J" not in running.before
    web.put("/tmp/go", "")
    shown, code = rest_of(running)
    assert code == 0 and shown.count("last") == 1 and "first" not in shown


def test_the_commands_own_flags_and_variables_reach_it(real_host, env):
    real_host("web-01")
    line = ("run", "-e", "MINE", "web-01", "-e", "B=b=c", "echo", "$MINE", "$B", "-y", "--", "-h")
    assert redirected(*line, env=env | {"MINE": "a"}).stdout == b"a b=c -y -- -h\n"


def test_input_that_the_command_would_miss_is_refused(sim, env):
    refused = redirected("run", "web-01", "cat > /tmp/x", env=env, stdin=b"text")
    assert refused.returncode == 2 and "no stdin" in refused.stderr and not writes(sim)
    assert redirected("run", "-n", "web-01", "uptime", env=env, stdin=b"text").returncode == 0


def test_one_host_that_runs_nothing_exits_255(env):
    for host, reason in (("wbe-01", "Did you mean web-01?"), ("worker-01", "offline")):
        done = redirected("run", host, "uptime", env=env)
        assert done.returncode == 255 and reason in done.stderr


def test_it_asks_for_a_purpose_and_waits_through_an_approval(sim, env):
    running = terminal("run", "web-01", "rm /tmp/x; echo finished", env=env)
    running.expect("Purpose: ")
    running.sendline("Tidy up")
    running.expect("Waiting for a person")
    sim.decide_latest()
    shown, code = rest_of(running)
    assert code == 0 and shown.count("finished") == 1 and ran_on(sim) == ["web-01"]


def test_ctrl_c_on_one_host_says_how_to_follow_it(sim, env):
    running = terminal("run", "web-01", "sleep 600", env=env)
    running.expect("The command is")
    running.sendintr()
    shown, code = rest_of(running)
    assert code == 130 and f"call get_command command_id={[*sim.world.commands][-1]}" in shown


def test_many_hosts_give_named_lines_or_groups(webs, env):
    for web, text in zip(webs, ("same\nno end", "same\nno end", "odd\n"), strict=True):
        web.put("/srv/file", text)
    line = "cat /srv/file; grep -q same /srv/file"
    done = redirected("run", "web-*", line, env=env)
    named = [f"web-0{n}: {text}" for n in (1, 2) for text in ("no end", "same")] + ["web-03: odd"]
    assert done.returncode == 3 and sorted(done.stdout.decode().splitlines()) == named
    assert "web-03: failed. Exit code 1." in done.stderr and "2 of 3" in done.stderr
    grouped = redirected("run", "-g", "--ok-exit-code", "1", "web-*", line, env=env)
    assert grouped.returncode == 0 and b"--- web-[01-02] (success)\nsame\n" in grouped.stdout


def test_a_failed_check_is_shown_and_the_printed_line_goes_on(sim, webs, env):
    for web in webs[1:]:
        web.put("/srv/healthy", "")
    halted = redirected("run", "web-*", "-b", "1", "--check", "ls /srv/healthy", "echo up", env=env)
    assert halted.returncode == 3 and b"No such file" in halted.stdout
    assert "web-[02-03]: skipped" in halted.stderr
    _, *line = shlex.split(halted.stderr.rpartition(": ")[2])
    assert "2 of 3" in redirected(*line, env=env).stderr
    assert [text for _, text in sim.world.runs].count("echo up") == 3


def test_many_hosts_take_a_confirmation_and_a_dry_run_sends_nothing(sim, env):
    assert "--yes" in redirected("run", "all", "uptime", env=env).stderr
    assert b"worker-01" in redirected("run", "all", "--dry-run", "uptime", env=env).stdout
    assert not writes(sim)
    done = redirected("run", "-y", "all,&is:online", "--json", "uptime", env=env)
    assert done.returncode == 0 and json.loads(done.stdout)["successful_count"] == 11


def test_lines_are_not_repeated_after_an_approval(sim, env):
    held = ("run", "web-01,web-02", "-p", "Tidy up", "--check", "rm /tmp/x", "echo once")
    running = terminal(*held, env=env)
    running.expect("Waiting for a person")
    shown = running.before
    for _ in eventually(lambda: len(rows := waiting_approvals(sim)) == 2 and rows):
        sim.decide_latest()
    rest, code = rest_of(running)
    assert code == 0 and (shown + rest).count(": once") == 2


@pytest.mark.parametrize("ending", ["continue", "cancel"])
def test_ctrl_c_stops_new_hosts_and_runs_takes_it_from_there(sim, webs, env, ending):
    running = terminal("run", "web-*", "-b", "1", f"echo begun; {UNTIL_RELEASED}", env=env)
    running.expect("web-01: begun")
    running.sendintr()
    shown, code = rest_of(running)
    run_id = re.search(r"To continue: alpacon-gateway runs continue (\w+)", shown)[1]
    assert code == 130 and ran_on(sim) == ["web-01"]
    assert run_id.encode() in redirected("runs", env=env).stdout
    unfinished = redirected("runs", "show", run_id, env=env)
    assert unfinished.returncode == 4 and "web-[02-03]: not started" in unfinished.stderr

    for web in webs:
        web.put("/tmp/go", "")
    assert redirected("runs", ending, run_id, env=env).returncode == 0
    ended = redirected("runs", "show", "--wait", run_id, env=env)
    if ending == "continue":
        assert ended.returncode == 0 and ran_on(sim) == ["web-01", "web-02", "web-03"]
    else:
        assert "web-[02-03]: cancelled" in ended.stderr and ran_on(sim) == ["web-01"]


@pytest.mark.parametrize("hosts", ["web-01", "web-*"])
def test_ctrl_c_during_the_look_up_sends_nothing(sim, env, hosts):
    sim.latency_s = 1.5
    running = terminal("run", hosts, "uptime", env=env)
    eventually(lambda: sim.requests)
    running.sendintr()
    assert rest_of(running)[1] == 130 and not sim.world.runs


def test_a_closed_pipe_ends_the_wait_and_a_full_disk_is_no_success(real_host, env):
    real_host("web-01")
    endless = program("main", "run", "web-01", "while echo more; do sleep 0.1; done")
    with subprocess.Popen(
        endless, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as running:
        assert running.stdout.readline() == b"more\n"
        running.stdout.close()
        assert running.wait(60) == 141
    with Path("/dev/full").open("wb") as full:
        command = program("main", "run", "-n", "web-01", "echo text")
        done = subprocess.run(command, env=env, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode and "No space left" in done.stderr


def test_an_error_is_masked_even_where_output_is_exact(sim, env):
    token = env["ALPACON_MCP_AP1_DEMO_TOKEN"]
    sim.fail("400", "POST", times=2, body={"detail": f"Bad header {token}"})
    for hosts in ("web-01", "web-01,"):
        done = redirected("run", hosts, "uptime", env=env)
        assert "Bad header" in done.stderr and token not in done.stderr


def test_saying_no_or_ctrl_c_at_the_question_sends_nothing(sim, env):
    for answer in ("n\n", "\x03"):
        asking = terminal("run", "all", "uptime", env=env)
        asking.expect_exact("[y/N]: ")
        asking.send(answer)
        shown, code = rest_of(asking)
        assert code == 1 and "Nothing was sent." in shown and not writes(sim)


def test_no_piece_of_output_can_hide_the_one_before(capfd):
    screen = Screen(on_closed=lambda: None)
    screen.is_redirected = False
    for piece in ("danger\r", "fine\r", "\nnext\x1b", "[2J"):
        screen.write(piece)
    assert capfd.readouterr().out == "danger\nfine\nnext[2J"
