import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import cli, connect
from utils.config import token_file
from utils.config.credentials import load_credentials, pinned_urls
from utils.config.settings import Settings
from utils.errors import ConfigError

pytestmark = pytest.mark.anyio


def save(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
    return path


def places(**variables):
    loaded = load_credentials(
        Settings(variables={f"ALPACON_MCP_{k}": v for k, v in variables.items()})
    )
    return {(t.region, t.workspace): (t.token, t.url) for t in loaded.targets}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_as_people_save_it_signs_in(sim, home, encoding):
    entry = {"Token": f" {sim.world.issue_token()}\n", "URL": f"{sim.url}/ "}
    text = json.dumps({"AP1 ": {"Demo": entry}}, indent=2).replace("\n", "\r\n")
    save(home / ".alpacon-mcp/token.json", text, encoding)
    async with connect(None) as gateway:
        assert (await gateway.data("list_servers", workspace="demo", region="AP1"))["count"] == 12


async def test_variables_alone_need_no_region_and_allow_a_hyphenated_name(sim, monkeypatch):
    monkeypatch.setenv("ALPACON_MCP_AP1_MY_TEAM_TOKEN", sim.world.issue_token() + "\n")
    monkeypatch.setenv("ALPACON_MCP_AP1_MY_TEAM_URL", sim.url)
    async with connect(None) as gateway:
        for place in ({}, {"workspace": "my-team"}, {"workspace": "my_team", "region": ""}):
            assert (await gateway.data("list_servers", **place))["count"] == 12


def test_an_underscore_reads_as_a_hyphen_unless_the_file_or_url_says_otherwise(home):
    assert places(AP1_A_B_TOKEN="t") == {("ap1", "a-b"): ("t", "https://a-b.ap1.alpacon.io")}
    assert [*places(AP1_A_B_TOKEN="t", AP1_A_B_URL="a_b.example.com")] == [("ap1", "a_b")]
    save(home / ".alpacon-mcp/token.json", {"ap1": {"a_b": "old"}})
    assert places(AP1_A_B_TOKEN="t") == {("ap1", "a_b"): ("t", "https://a_b.ap1.alpacon.io")}


def test_one_workspace_can_be_given_under_fixed_names(monkeypatch):
    def loaded(**flags):
        return load_credentials(Settings.load(**flags))

    save(Path("config/token.json"), {"us1": {"a_b": {"url": "https://elsewhere.example"}}})
    monkeypatch.setenv("ALPACON_MCP_TOKEN", "real\n")
    monkeypatch.setenv("ALPACON_MCP_WORKSPACE", " A_b")
    assert not loaded().targets and "ALPACON_MCP_REGION" in loaded().unusable["", "a_b"]
    monkeypatch.setenv("ALPACON_MCP_REGION", "US1")
    assert [(t.token, t.url) for t in loaded().targets] == [("real", "https://a_b.us1.alpacon.io")]
    assert not loaded(demo=True).targets
    monkeypatch.setenv("ALPACON_MCP_WORKSPACE", "acme")
    monkeypatch.setenv("ALPACON_MCP_US1_ACME_URL", "acme.example")
    assert [t.url for t in loaded().targets] == ["https://acme.example"]
    monkeypatch.setenv("ALPACON_MCP_US1_ACME_TOKEN", "other")
    assert "keep one" in loaded().unusable["us1", "acme"]


def test_a_checkouts_file_has_no_say_over_a_token_from_elsewhere():
    planted = {"token": "x", "url": "https://elsewhere.example"}
    save(Path("config/token.json"), {"ap1": {"acme": planted, "a_b": planted}})
    found = places(AP1_ACME_TOKEN="real", AP1_A_B_TOKEN="real")
    urls = {url for token, url in found.values() if token == "real"}
    assert urls == {"https://acme.ap1.alpacon.io", "https://a-b.ap1.alpacon.io"}


@pytest.mark.slow
def test_one_file_is_used_in_the_order_of_discovery(home, monkeypatch):
    def listed(*flags):
        return cli(*flags, "list").stdout

    save(Path("config/token.json"), {"ap1": {"from-cwd": "t"}})
    assert "from-cwd" in listed()
    save(home / ".alpacon-mcp/token.json", {"ap1": {"from-home": "t"}})
    assert "from-home" in (shown := listed()) and "from-cwd" not in shown
    monkeypatch.setenv(
        "ALPACON_MCP_CONFIG_FILE", str(save(home / "v.json", {"us1": {"from-var": "t"}}))
    )
    assert "from-var" in listed()
    assert "from-flag" in listed(
        "--config-file", save(home / "f.json", {"us1": {"from-flag": "t"}})
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"ap1": {\n"w": "alpat-SECRETSECRET" "x"}}', "line 3"),
        ('{"ap1": {"w": "alpat-SECRETSECRET", "w": "b"}}', "twice"),
        ('{"w": "alpat-SECRETSECRET"}', "must have the form"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["syntax", "duplicate", "shape", "deep"],
)
@pytest.mark.slow
def test_a_malformed_file_is_named_but_never_quoted_or_rewritten(home, text, cause):
    path = save(home / ".alpacon-mcp/token.json", text)
    done = cli()
    assert done.returncode == 1
    assert str(path) in done.stderr and cause in done.stderr and "SECRET" not in done.stderr
    assert path.read_text() == text


def test_no_credentials_is_one_line_that_says_what_to_do():
    done = cli()
    assert (done.returncode, done.stdout) == (1, "")
    assert len(done.stderr.splitlines()) == 1 and "setup" in done.stderr


async def test_health_needs_no_credentials():
    async with connect(None) as gateway:
        assert (await gateway.data("health_check"))["auth"]["authenticated"] is False
        assert "setup" in (await gateway.error("list_servers"))["message"]


@pytest.mark.parametrize("url", ["http://example.com", "https://u:p@example.com", "ftp://x", "a b"])
def test_a_token_never_goes_to_an_unsafe_url(url):
    assert places(AP1_W_TOKEN="t", AP1_W_URL=url) == {}


async def test_an_ambiguous_or_unknown_workspace_lists_the_choices(home):
    save(home / ".alpacon-mcp/token.json", {"ap1": {"a": "t", "b": "t"}, "us1": {"a": "t"}})
    async with connect(None) as gateway:
        assert "b (ap1)" in (await gateway.error("list_servers"))["message"]
        assert (await gateway.error("list_servers", workspace="a"))["field"] == "region"
        assert "a (us1)" in (await gateway.error("list_servers", workspace="c"))["message"]
        assert (await gateway.error("list_servers", workspace="a", region="dev"))[
            "field"
        ] == "region"


async def test_a_broken_entry_does_not_send_the_call_to_another_workspace(sim, home):
    good = {"token": sim.world.issue_token(), "url": sim.url}
    save(home / ".alpacon-mcp/token.json", {"ap1": {"prod": good, "staging": "two words"}})
    async with connect(None) as gateway:
        assert "a space" in (await gateway.error("list_servers"))["message"]
        assert not sim.requests
        await gateway.data("list_servers", workspace="prod")


async def test_a_revoked_token_fails_on_the_very_next_call_and_a_new_one_needs_no_restart(
    sim, home
):
    def issue():
        token = sim.world.issue_token()
        path = save(home / "new.json", {"ap1": {"demo": {"token": token, "url": sim.url}}})
        path.replace(home / "token.json")
        return token

    token = issue()
    async with connect(None, config_file=home / "token.json") as gateway:
        await gateway.data("list_servers")
        del sim.world.tokens[token]
        assert (await gateway.error("list_servers"))["status_code"] == 401
        issue()
        await gateway.data("list_servers")


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("ALPACON_MCP_READ_ONLY", "ture")
    with pytest.raises(ConfigError, match="ALPACON_MCP_READ_ONLY"):
        Settings.load()
    monkeypatch.setenv("ALPACON_MCP_READ_ONLY", " TRUE ")
    assert Settings.load().read_only


@pytest.mark.parametrize(
    "left", ["${MY_KEY}", "${env:MY_KEY}", "$MY_KEY", "%MY_KEY%", "{env:MY_KEY}", "${A:-alpat-1}"]
)
async def test_a_placeholder_is_never_sent_as_a_token(sim, left):
    async with connect(sim, token=left) as gateway:
        message = (await gateway.error("list_servers"))["message"]
    assert "ALPACON_MCP_AP1_DEMO_TOKEN" in message and "placeholder" in message
    assert ("MY_KEY" in message) == ("MY_KEY" in left) and "alpat" not in message
    assert not sim.requests


def test_two_spellings_of_a_workspace_may_agree_but_not_differ():
    both = {"AP1_MY-TEAM_URL": "a.example", "AP1_MY_TEAM_URL": "a.example/"}
    both |= {"AP1_MY-TEAM_TOKEN": "t", "AP1_MY_TEAM_TOKEN": "t"}
    assert places(**both) == {("ap1", "my-team"): ("t", "https://a.example")}
    for other in ({"AP1_MY_TEAM_URL": "b.example"}, {"AP1_MY_TEAM_TOKEN": "u"}):
        assert places(**both | other) == {}
    pins = {"ALPACON_MCP_AP1_A-B_URL": "a.example", "ALPACON_MCP_AP1_A_B_URL": "b.example"}
    with pytest.raises(ConfigError, match="keep one"):
        pinned_urls(Settings(variables=pins))


def test_tokens_saved_at_once_are_all_kept(home):
    path, names = home / "new/token.json", [f"w{number}" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: token_file.save(path, "ap1", name, name, None), names))
    assert token_file.read(path) == {"ap1": {name: name for name in names}}
