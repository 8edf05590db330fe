"""read_remote_file, by a command and by a transfer."""

import bz2
import gzip
import lzma
import os
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator.policy import never
from tests.file_hosts import MakeBelieveHost, transfers
from tests.support import WEB, connect, submits
from tools.alpacon.files.line_filter import line_filter
from utils.errors import InvalidArgument
from utils.shaping.excerpt import compile_pattern

pytestmark = pytest.mark.anyio
pytest_plugins = ["tests.file_hosts"]

READ, PATH = "read_remote_file", "/srv/app.log"
FILE = {"server_id": WEB, "path": PATH}
LOG = "".join(f"request {n} {'ERROR' if n % 700 == 0 else 'served'}\n" for n in range(1, 2001))
KEY_LINES = [
    f"MIIEvQ{n:02}ADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj" for n in range(40)
]
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----", ""])


@pytest.fixture
def host(sim):
    return MakeBelieveHost(sim.world.host(WEB))


@pytest.mark.slow
async def test_a_command_and_a_transfer_show_the_same_lines(sim, gateway, any_host):
    text = "\ufefffirst\r\n\x1b[31mERROR\x1b[0m 오류 disk\r\n" + LOG + "Last, unended"
    any_host().put(PATH, text)
    selections = [
        {"tail": 2},
        {"tail": 5000},
        {"start_line": 1500, "max_lines": 2},
        {"start_line": 9000},
        {"max_lines": 1},
        {"grep": r"^first$|ERROR .. disk$|unended$"},
        {"grep": r"(?i)\d{4} error", "context": 1},
        {"grep": "ERROR", "tail": 1000},
        {"grep": "ERROR", "start_line": 700, "max_lines": 10},
        {"grep": "absent"},
    ]
    by_command = [await gateway.data(READ, **FILE, **selection) for selection in selections]
    assert transfers(sim) <= 1  # only a start far past the end may need one
    commands = len(submits(sim))
    async with connect(sim, read_only=True) as read_only:
        for selection, seen in zip(selections, by_command, strict=True):
            moved = await read_only.data(READ, **FILE, **selection)
            for key in ("content", "start_line", "size", "note"):
                assert seen.get(key) == moved.get(key), (selection, key)
            assert seen.get("total_lines", 2003) == moved["total_lines"] == 2003
    assert len(submits(sim)) == commands
    assert by_command[0]["content"] == "request 2000 served\nLast, unended"
    assert by_command[5]["content"] == "1:first\n2:ERROR 오류 disk\n2003:Last, unended\n"


def zstd(content):
    """One frame of one raw block."""
    header = b"\x28\xb5\x2f\xfd\x20" + bytes([len(content)])
    return header + (len(content) * 8 + 1).to_bytes(3, "little") + content


@pytest.mark.parametrize(
    "stored",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        zstd,
        lambda content: content.decode().encode("utf-16"),
        lambda content: b"\xfe\xff" + content.decode().encode("utf-16-be"),
        lambda content: b"\0" * 20_000 + content,
    ],
    ids=["gz", "bz2", "xz", "zst", "utf-16-le", "utf-16-be", "leading-nuls"],
)
@pytest.mark.slow
async def test_a_log_reads_as_text_however_it_is_stored(gateway, any_host, stored):
    any_host().put(PATH, stored("été\nsecond\n".encode()))
    assert (await gateway.data(READ, **FILE))["content"] == "été\nsecond\n"
    assert (await gateway.data(READ, **FILE, grep="^été"))["content"] == "1:été\n"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"\x7fELF\x02\0\0\x01" * 9, "binary_file"),
        (gzip.compress(b"a" * 1000)[:-9], "bad_gzip"),
    ],
    ids=["binary", "damaged"],
)
async def test_what_is_not_readable_text_is_refused_clearly(gateway, any_host, content, code):
    any_host().put(PATH, content)
    for selection in ({}, {"tail": 1}):
        assert (await gateway.error(READ, **FILE, **selection))["error_code"] == code


async def test_a_missing_file_and_a_folder_are_named_as_such(gateway, any_host):
    any_host().put(PATH, "x")
    assert (
        "no such file"
        in (await gateway.error(READ, server_id=WEB, path="/srv/no", tail=1))["message"]
    )
    assert "folder" in (await gateway.error(READ, server_id=WEB, path="/srv", tail=1))["message"]


async def test_an_archive_that_unpacks_past_the_limit_is_refused(sim, host):
    host.put(PATH, gzip.compress(b"a" * 2**20) * 65)
    async with connect(sim, read_only=True) as gateway:
        assert (await gateway.error(READ, **FILE))["error_code"] == "too_large"


async def test_the_tail_of_a_growing_log_moves_no_file(sim, gateway, any_host):
    web = any_host()
    web.put(PATH, LOG)
    web.host.growing.add(PATH)
    tail = await gateway.data(READ, **FILE, tail=2)
    assert tail["content"] == "request 1999 served\nrequest 2000 served\n"
    assert tail["start_line"] == 1999 and not transfers(sim) and len(submits(sim)) == 1
    whole = await gateway.data(READ, **FILE)
    assert whole["content"].endswith("2000 served\n") and "sha256" not in whole
    assert "changed size" in whole["truncated"]


@pytest.mark.slow
@pytest.mark.parametrize("mebibytes", [70, 300])
async def test_the_tail_of_a_huge_log_moves_no_file(sim, gateway, real_host, mebibytes):
    with real_host().put(PATH, "").open("ab") as log:
        log.truncate(mebibytes * 2**20)
        log.write(b"\n" + LOG.encode())
    tail = await gateway.data(READ, **FILE, tail=2)
    assert tail["content"] == "request 1999 served\nrequest 2000 served\n" and not transfers(sim)
    assert tail.get("start_line") == (2000 if mebibytes == 70 else None)


async def test_a_tail_larger_than_a_result_ends_with_the_last_line(gateway, any_host):
    any_host().put(PATH, "".join(f"{n} {'x' * 500}\n" for n in range(1, 2001)))
    tail = await gateway.data(READ, **FILE, tail=1500)
    assert tail["content"].startswith(f"{tail['start_line']} x") and tail["truncated"]
    assert tail["content"].endswith(f"\n2000 {'x' * 500}\n")


@pytest.mark.parametrize("hindrance", ["refuses", "denies", "holds", "no shell"])
@pytest.mark.slow
async def test_without_commands_a_transfer_reads_or_the_reason_is_given(
    sim, gateway, host, hindrance
):
    host.put(PATH, LOG)
    host.host.has_shell = hindrance != "no shell"
    if host.host.has_shell:
        setattr(sim.world.policy, hindrance, lambda command: True)
    assert (await gateway.data(READ, **FILE, tail=1))["content"] == "request 2000 served\n"
    host.host.growing.add(PATH)
    result = await gateway.call(READ, **FILE, tail=1)
    if hindrance == "holds":
        assert result["status"] == "pending_approval" and result["command_id"]
    else:
        assert result["error_code"] == "file_growing" and "takes a command" in result["message"]


async def test_an_empty_file_is_an_empty_file(sim, gateway, any_host):
    web = any_host()
    web.put(PATH, "")
    read = await gateway.data(READ, **FILE)
    assert (read["content"], read["size"]) == ("", 0)
    assert (await gateway.data(READ, **FILE, tail=3))["content"] == ""
    await gateway.data("write_remote_file", **FILE, content="x\n", expected_sha256=read["sha256"])
    assert web.get(PATH) == b"x\n"
    web.put(PATH, "")
    async with connect(sim, read_only=True) as read_only:
        assert "empty file" in (await read_only.error(READ, **FILE))["message"]


@pytest.mark.parametrize(
    ("content", "selection"),
    [
        (LOG, {"max_lines": 5}),
        (LOG, {"grep": "ERROR"}),
        (LOG, {"offset": 30_000}),
        (LOG, {}),
        ("token = alpat-0123456789\n", {}),
        (b"caf\xe9 au lait\n", {}),
        ("PS1='\x1b[1m$'\n", {}),
    ],
    ids=["range", "grep", "last-page", "cut", "masked", "latin-1", "escape"],
)
async def test_no_excerpt_authorises_a_write(gateway, host, content, selection):
    host.put(PATH, content)
    assert "sha256" not in await gateway.data(READ, **FILE, **selection)
    preview = await gateway.call("write_remote_file", **FILE, content="x", dry_run=True)
    assert "sha256" not in preview.get("data", {})


@pytest.mark.parametrize("text", ["ab\r\n" * 900, "a" * 696 + "\r\n" + "b" * 697 + "\r\n" * 400])
@pytest.mark.slow
async def test_pages_join_to_the_text_of_a_crlf_file(gateway, host, text):
    host.put(PATH, text)
    for max_chars in range(2000, 2006):
        joined, offset = "", 0
        while offset is not None:
            page = await gateway.data(READ, **FILE, offset=offset, max_chars=max_chars)
            joined, offset = joined + page["content"], page.get("next_offset")
        assert joined == text


async def test_a_secret_cut_by_an_excerpts_edge_stays_masked(gateway, any_host):
    secrets = "db:\n  password: |\n    first-half-Xq7\n    second-half-Zk9\nport: 80\n"
    any_host().put(PATH, f"{LOG}{secrets}{KEY}one\ntwo\n")
    for selection in (
        {"tail": 5},
        {"start_line": 2020, "max_lines": 3},
        {"start_line": 2004, "max_lines": 1},
        {"grep": "MIIEvQ2|second-half", "context": 1},
        {"grep": ".", "start_line": 2020},
    ):
        shown = (await gateway.data(READ, **FILE, **selection))["content"]
        assert "ADANBg" not in shown and "half-" not in shown, selection
    assert (await gateway.data(READ, **FILE, grep="END PRIV"))["content"].startswith("2047:")


async def test_a_match_far_into_a_long_line_is_shown(gateway, any_host):
    any_host().put(PATH, f"short\n{'é' * 30_000} needle-1 {'b' * 30_000} needle-2 {'c' * 900}\n")
    shown = (await gateway.data(READ, **FILE, grep=r"needle-\d"))["content"]
    assert shown.startswith("2:[... ") and len(shown) < 1200
    assert "é needle-1 b" in shown and "b needle-2 c" in shown


async def test_a_windows_path_goes_by_transfer(sim, gateway, host):
    host.put("/C:/app/web.config", "a\r\nb\r\n")
    read = await gateway.data(READ, server_id=WEB, path=r"C:\app\web.config", tail=1)
    assert read["content"] == "b\r\n" and not submits(sim)


@pytest.mark.parametrize("has_shell", [True, False])
async def test_a_callers_text_stays_text(sim, gateway, real_host, has_shell):
    web = real_host()
    web.host.has_shell, sim.world.policy.holds = has_shell, never
    text = "x' ; touch made && touch made $(touch made) `touch made` \"; touch made \n touch made"
    web.put(f"/srv/{text}", "touch made\n")
    read = await gateway.data(
        READ, server_id=WEB, path=f"/srv/{text}", grep="made ; touch made |made"
    )
    assert read["content"] == "1:touch made\n" and web.get("/srv/made") is None
    assert transfers(sim) == (not has_shell)
    assert not any(word in (";", "&&", "||") for word in submits(sim)[0]["line"].split()[3:30])


async def test_a_pattern_cannot_stall_the_server(sim, host):
    host.put(PATH, b"a" * 2_000_000 + b"!\n")
    async with connect(sim, read_only=True) as gateway:
        assert (await gateway.data(READ, **FILE, grep="^(a+)+$"))["note"] == "No line matches."
        for pattern in ("(a{100}){100}", r"(a)\1", "[", ".{999}.{999}"):
            assert (await gateway.error(READ, **FILE, grep=pattern))["field"] == "grep"


PIECES = re.findall(
    r"\S+",
    r"""a B é . \. \d \D \w \W \s \S \b ^ $ | * + ? *? {2} {1,3} {40,} ( ) (?: (?i) (?i: \pL
    [a-c] [^a] [^\d] []a] [\]^-] [[:upper:]] [é\t] \x41 \Q.*\E \\ - ] { \t \A \z (a|) (B)+""",
)
LINES = [
    *("", "a", "A", "b", "B", "aB", "é", "É", "aéB", "a.B", "a B", "a\tB", "12", "a1", "]", "^-"),
    *("\\", "{", ".*", "aa", "한글", "a😀B", "a" * 50, "BB ", "a{2}", "aBaB-"),
]


@pytest.mark.slow
@pytest.mark.parametrize("grep", [["grep"], ["busybox", "grep"]])
@settings(max_examples=300)
@given(pieces=st.lists(st.sampled_from(PIECES), min_size=1, max_size=5))
def test_the_hosts_pattern_lets_every_match_through(grep, pieces):
    try:
        compiled = compile_pattern("".join(pieces))
    except InvalidArgument:
        return
    values = line_filter("".join(pieces), 0).values()
    command = [*grep, values["options"], "-e", values["pattern"]]
    text = "".join(f"{line}\r\n" for line in LINES).encode()
    ran = subprocess.run(command, input=text, capture_output=True, env=os.environ | {"LC_ALL": "C"})
    passed = {int(line.partition(b":")[0]) for line in ran.stdout.split(b"\n")[:-1]}
    assert ran.returncode < 2
    assert {n for n, line in enumerate(LINES, 1) if compiled.search(line.encode())} <= passed
