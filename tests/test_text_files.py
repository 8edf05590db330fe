import gzip

import pytest

from simulator.shell import read_file
from tests.support import DB, WEB, connect

pytestmark = pytest.mark.anyio

READ, WRITE = "read_remote_file", "write_remote_file"
CONF = {"server_id": WEB, "path": "/etc/app/app.conf"}


def put(sim, content):
    sim.world.host(WEB).files[CONF["path"]] = content


def stored(sim):
    return read_file(sim.world.host(WEB), CONF["path"])


@pytest.mark.parametrize("path", ["/var/log/app.log", "/var/log/app.log.1.gz"])
async def test_a_log_reads_by_range_tail_and_grep_even_in_read_only_mode(sim, path):
    log = {"server_id": DB, "path": path}
    async with connect(sim, read_only=True) as gateway:
        assert "cut by gateway" in (await gateway.data(READ, **log))["content"]
        tail = await gateway.data(READ, **log, tail=1)
        ranged = await gateway.data(READ, **log, start_line=2000, max_lines=5)
        found = await gateway.data(READ, **log, grep="(?i)error", start_line=1750)
    assert tail["content"] == ranged["content"] and "request 2000 " in tail["content"]
    assert [line.split(":")[0] for line in found["content"].splitlines()] == ["1801", "1901"]


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"\x7fELF\0\0", "binary_file"),
        ("text".encode("utf-16"), "binary_file"),
        (gzip.compress(b"a" * 1000)[:-9], "bad_gzip"),
        (gzip.compress(b"a" * 2**20) * 65, "too_large"),
    ],
    ids=["binary", "utf-16", "damaged", "bomb"],
)
async def test_what_is_not_readable_text_is_refused_clearly(sim, gateway, content, code):
    put(sim, content)
    assert (await gateway.error(READ, **CONF))["error_code"] == code


async def test_a_pattern_cannot_stall_the_server(sim, gateway):
    put(sim, b"a" * 2_000_000 + b"!\n")
    assert (await gateway.data(READ, **CONF, grep="^(a+)+$"))["note"] == "No line matches."
    for pattern in ("(a{100}){100}", r"(a)\1", "[", ".{999}.{999}"):
        assert (await gateway.error(READ, **CONF, grep=pattern))["field"] == "grep"


async def test_an_edit_shows_its_diff_and_needs_the_hash_that_was_read(sim, gateway):
    read = await gateway.data(READ, **CONF)
    edit = CONF | {"content": read["content"].replace("debug", "info")}
    preview = await gateway.data(WRITE, **edit, dry_run=True)
    assert preview["diff"].endswith("-log_level = debug\n+log_level = info\n")
    assert (await gateway.error(WRITE, **edit))["error_code"] == "file_exists"
    assert stored(sim).decode() == read["content"]

    written = await gateway.data(WRITE, **edit, expected_sha256=read["sha256"])
    assert stored(sim).decode() == edit["content"]
    assert written["sha256"] == (await gateway.data(READ, **CONF))["sha256"]
    stale = await gateway.error(
        WRITE, **CONF, content="x", expected_sha256=read["sha256"], allow_overwrite=True
    )
    assert stale["error_code"] == "file_changed"


async def test_a_new_file_is_created_and_a_far_edit_has_true_line_numbers(gateway):
    file, lines = {"server_id": WEB, "path": "/srv/n"}, "".join(f"{n}\n" for n in range(1, 9001))
    assert (await gateway.data(WRITE, **file, content=lines))["created"]
    changed = await gateway.data(
        WRITE, **file, content=lines.replace("\n5000\n", "\nx\n"), dry_run=True
    )
    assert changed["diff"].startswith("@@ -4997,7 +4997,7 @@\n 4997\n")


async def test_crlf_and_a_bom_survive_an_edit(sim, gateway):
    put(sim, b"\xef\xbb\xbfa\r\nb\r\n")
    assert (await gateway.data(READ, **CONF, grep="^a$"))["content"] == "1:a\n"
    await gateway.data(WRITE, **CONF, content="a\nc\n", allow_overwrite=True)
    assert stored(sim) == b"\xef\xbb\xbfa\r\nc\r\n"


@pytest.mark.parametrize(
    "content",
    [b"token = alpat-0123456789\n", b"line\n" * 9000, b"caf\xe9 au lait\n", b"PS1='\x1b[1m$'\n"],
    ids=["masked", "cut", "latin-1", "escape"],
)
async def test_text_that_was_not_read_as_it_is_cannot_be_written_back(sim, gateway, content):
    put(sim, content)
    read = await gateway.data(READ, **CONF)
    await gateway.error(
        WRITE, **CONF, content=read["content"] + "x\n", expected_sha256=read["sha256"]
    )
    assert stored(sim) == content
