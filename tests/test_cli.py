import json
import os
import re
import shlex
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.support import cli, writes
from tests.terminal import terminal
from tools.catalog import CATALOG
from utils.about import VERSION
from utils.cli.clients import CLIENTS
from utils.handler import READ
from utils.serving.instructions import instructions_for

pytestmark = pytest.mark.slow


@pytest.fixture
def token_file(home):
    return home / ".alpacon-mcp/token.json"


def set_up(sim, *more, command="setup", workspace="demo", token=None):
    where = ("--region", "AP1", "--workspace", workspace, "--url", sim.url)
    typed = f"\ufeff{token or sim.world.issue_token()}\r\n"
    return cli(command, *where, "--token-stdin", *more, stdin=typed)


def test_the_wizard_hides_the_token_checks_it_and_prints_an_entry(sim, token_file):
    token, wizard = sim.world.issue_token(), terminal("setup", "--url", sim.url)
    for question, answer in (("Region", ""), ("Workspace", "Demo"), (r"\(hidden\): ", token)):
        wizard.expect(question)
        wizard.sendline(answer)
    wizard.expect("Your MCP client")
    assert "The token works" in wizard.before and token not in wizard.before
    wizard.sendline("vscode")
    shown = wizard.read()
    assert json.loads(shown[shown.rindex("\n{") :])["servers"]["alpacon"]["args"] == ["--compact"]
    assert json.loads(token_file.read_text()) == {"ap1": {"demo": {"token": token, "url": sim.url}}}


def test_saving_is_private_and_keeps_everything_else(sim, token_file):
    token_file.parent.mkdir()
    others = {"us1": {"theirs": "t"}, "dev": {"x": {"token": "t", "note": "kept"}}}
    token_file.write_text(json.dumps(others | {"AP1": {"Demo": "old"}}), "utf-8-sig")
    assert (
        set_up(sim).returncode == 0 and set_up(sim, command="add", workspace="two").returncode == 0
    )
    saved = json.loads(token_file.read_text())
    assert saved.items() >= others.items() and [*saved["AP1"]] == ["Demo", "two"]
    assert token_file.stat().st_mode & 0o777 == 0o600
    assert [path for path in token_file.parent.iterdir() if path.stat().st_size] == [token_file]
    listed = cli("list").stdout
    assert "theirs" in listed and saved["AP1"]["two"]["token"] not in listed
    assert cli("test", "--workspace", "two").returncode == 0


def test_a_bad_token_is_not_saved_and_a_malformed_file_not_replaced(sim, token_file):
    refused = set_up(sim, token="alpat-wrong")
    assert refused.returncode == 1 and "--no-check" in refused.stderr and not token_file.exists()
    assert set_up(sim, "--no-check", token="alpat-wrong").returncode == 0
    assert cli("test").returncode == 1
    token_file.write_text('{"ap1": {"a": "precious",}}')
    assert "line 1" in set_up(sim).stderr and "precious" in token_file.read_text()


def test_every_clients_entry_parses_and_names_a_custom_file(sim):
    def entry(client):
        return set_up(sim, "--local", "--no-check", "--client", client).stdout.split("\n\n", 2)[2]

    wanted = ["--config-file", str(Path("config/token.json").absolute())]
    assert shlex.split(entry("claude-code"))[8:] == wanted
    assert tomllib.loads(entry("codex"))["mcp_servers"]["alpacon"]["args"] == wanted
    compact = ["--compact", *wanted]
    assert json.loads(entry("gemini"))["mcpServers"]["alpacon"]["args"] == compact
    assert json.loads(entry("opencode"))["mcp"]["alpacon"]["command"][1:] == compact


def test_opencode_is_told_to_ask_before_every_write():
    rules = json.loads(CLIENTS["opencode"].entry("gateway", []))["permission"]
    for name, spec in CATALOG.everything(compact=True).reachable.items():
        *_, rule = (rule for pattern, rule in rules.items() if fnmatch(f"alpacon_{name}", pattern))
        assert rule == "ask" or spec.effect is READ, name


def test_the_demos_entry_needs_no_token(token_file):
    done = cli("--demo", "--read-only", "setup", "--client", "claude-code")
    assert done.stdout.split()[-2:] == ["--read-only", "--demo"] and not token_file.exists()


@pytest.mark.parametrize("demo", [False, True])
@pytest.mark.parametrize("read_only", [False, True])
def test_the_first_line_of_the_instructions_says_what_this_is(demo, read_only):
    text = instructions_for(CATALOG.everything(compact=True).narrowed(read_only=read_only), demo)
    first = text.splitlines()[0]
    assert first.startswith("Alpacon gateway") and len(text) < 700
    assert ("demo" in first, "read-only" in first) == (demo, read_only)


def test_doctor_names_each_problem_with_its_fix_and_only_reads(sim, token_file):
    set_up(sim)
    healthy = cli("doctor")
    assert healthy.returncode == 0 and f"token from {token_file}" in healthy.stdout
    assert "user operator, scopes *, sees 12 servers" in healthy.stdout
    token_file.chmod(0o644)
    broken = {
        "ALPACON_MCP_AP1_DEMO_TOKEN": "alpat-revoked",
        "ALPACON_MCP_US1_FAR_TOKEN": "t",
        "ALPACON_MCP_US1_FAR_URL": "http://127.0.0.1:9",
        "ALPACON_MCP_ACME_TOKEN": "t",
    }
    done = cli("doctor", env=os.environ | broken)
    problems = [line for line in done.stdout.splitlines() if line.startswith("problem")]
    assert done.returncode == 1 and len(problems) == 4 and all("Fix: " in line for line in problems)
    assert "token from ALPACON_MCP_AP1_DEMO_TOKEN" in done.stdout and "revoked" not in done.stdout
    assert not writes(sim) and token_file.stat().st_mode & 0o777 == 0o644


def test_tools_help_and_version_need_no_credentials():
    assert json.loads(cli("tools", "disk", "full", "--json").stdout)[0]["name"] == "get_disk_usage"
    assert "expected_sha256" in cli("tools", "write_remote_file").stdout
    assert {
        tool["effect"] for tool in json.loads(cli("--read-only", "tools", "--json").stdout)
    } == {"read"}
    assert cli("--version").stdout == f"alpacon-gateway {VERSION}\n"
    assert all(word in cli("--help").stdout for word in ("--demo", "doctor"))


def test_the_tour_shows_a_triage_a_hold_and_a_fleet_run():
    done = cli("demo")
    assert (done.returncode, done.stderr) == (0, "")
    assert all(
        text in done.stdout for text in ("Disk / is at", "exit 0: removed", "10 hosts: active")
    )


def test_the_stdio_server_imports_no_subcommand():
    traced = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = set(re.findall(r"utils\.cli\.\S+", cli("--demo", env=traced).stderr))
    assert imported == {"utils.cli.programs", "utils.cli.options", "utils.cli.assembly"}
