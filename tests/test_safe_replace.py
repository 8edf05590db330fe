"""Every tool that replaces a host's file leaves the new bytes or the old ones, on real shells."""

import asyncio
import base64
import hashlib
import random
import re
from pathlib import Path

import pytest

from simulator.faults import Fault
from simulator.policy import never
from tests.file_hosts import litter, transfers
from tests.real_hosts import IS_ROOT
from tests.support import PUSH_PATHS, WEB, connect, eventually, submits

pytestmark = pytest.mark.anyio
pytest_plugins = ["tests.file_hosts"]

WRITE, CONF, OLD = "write_remote_file", "/srv/app/app.conf", b"echo old\n"
FILE = {"server_id": WEB, "path": CONF}
SMALL = "echo new\n"
LARGE = "".join(f"# line {n} of a file too large to travel with a command\n" for n in range(900))
WAYS = ["write", "edit", "content", "file", "bulk", "folder", "script"]


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def replacing(way, text, **more):
    """The call by which each tool replaces CONF with this text."""
    Path("app").mkdir(exist_ok=True)
    Path("app/app.conf").write_text(text)
    upload = {"server_id": WEB, "allow_overwrite": True}
    encoded = base64.b64encode(text.encode()).decode()
    tool, arguments = {
        "write": (WRITE, FILE | {"content": text, "expected_sha256": sha256(OLD)}),
        "edit": (
            "edit_remote_file",
            {"hosts": "web-01", "path": CONF, "old": OLD.decode(), "new": text},
        ),
        "content": (
            "webftp_upload_content",
            upload | {"file_content": encoded, "remote_file_path": CONF},
        ),
        "file": (
            "webftp_upload_file",
            upload | {"local_file_path": "app/app.conf", "remote_file_path": "/srv/app/"},
        ),
        "bulk": (
            "webftp_bulk_upload",
            upload | {"local_file_paths": ["app/app.conf"], "remote_directory": "/srv/app"},
        ),
        "folder": (
            "webftp_upload_file",
            upload | {"local_file_path": "app", "remote_file_path": "/srv/"},
        ),
        "script": (
            "execute_file",
            FILE
            | {"content": text, "write_file": True, "overwrite": True, "interpreter": "/bin/sh"},
        ),
    }[way]
    return tool, arguments | more


async def replace(gateway, way, text, **more):
    tool, arguments = replacing(way, text, **more)
    return await gateway.call(tool, **arguments)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.slow
async def test_a_replaced_file_keeps_its_mode_and_nothing_is_left(gateway, any_host, way):
    web = any_host()
    for text in (SMALL, LARGE):
        file = web.put(CONF, OLD)
        if file:
            file.chmod(0o640)
        assert (await replace(gateway, way, text))["status"] == "success"
        assert web.get(CONF) == text.encode()
        assert not file or (file.stat().st_mode & 0o777 == 0o640 and not litter(web, CONF))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("obstacle", ["permission", "full disk", "refused", "no shell"])
@pytest.mark.slow
async def test_a_write_that_fails_leaves_the_old_file(sim, gateway, real_host, way, obstacle):
    web = real_host()
    web.put(CONF, OLD, mode=0o444 if obstacle == "permission" else 0o644)
    web.host.room = 1024 if obstacle == "full disk" else None
    web.host.has_shell = obstacle != "no shell"
    sim.world.policy.refuses = lambda command: obstacle == "refused"
    result = await replace(gateway, way, LARGE[:5000])
    assert result["status"] == "error" and web.get(CONF) == OLD
    if obstacle == "permission" and way not in ("bulk", "folder"):
        assert "not_writable" in str(result)
    assert ("unsafe_writes" in str(result)) == (obstacle in ("refused", "no shell"))


@pytest.mark.parametrize("way", [way for way in WAYS if way != "edit"])
async def test_unsafe_writes_sends_the_plain_upload(sim, gateway, way):
    host = sim.world.host(WEB)
    host.files[CONF] = OLD
    assert (await replace(gateway, way, SMALL, unsafe_writes=True))["status"] == "success"
    assert not any("line" in body for body in submits(sim))
    assert (await gateway.data("read_remote_file", **FILE))["content"] == SMALL


@pytest.mark.parametrize("way", ["content", "file", "bulk", "folder", "script"])
@pytest.mark.parametrize("size", [1, 200_000])
@pytest.mark.slow
async def test_creating_a_file_needs_no_command(sim, gateway, way, size):
    sim.world.policy.refuses = lambda command: "alpacon_gateway" in command.line
    if way != "folder":
        sim.world.host(WEB).folders.add("/srv/app")
    text = SMALL + "#" * 9 * (1 if way == "script" else size)
    assert (await replace(gateway, way, text))["status"] == "success"
    assert (await gateway.data("read_remote_file", **FILE))["size"] == len(text)


async def test_a_rename_is_used_where_it_can_be_and_links_stay(gateway, web):
    file = web.put("/srv/real.conf", OLD, mode=0o600)
    web.put("/srv/app/other", "")
    web.local(CONF).symlink_to("../real.conf")
    with file.open("rb") as reader:
        await replace(gateway, "write", SMALL)
        assert reader.read() == OLD  # whoever has it open never meets half a file
    assert web.local(CONF, follow=False).is_symlink() and file.read_text() == SMALL


@pytest.mark.parametrize("case", ["hard link", "locked folder", "another owner"])
@pytest.mark.parametrize("text", ["x", LARGE], ids=["shorter", "longer"])
async def test_where_a_rename_would_change_it_the_file_is_copied_in_place(gateway, web, case, text):
    if case == "another owner" and not IS_ROOT:
        pytest.skip("only root can make another account's file")
    web.put(CONF, OLD).unlink()
    file = web.put(CONF, OLD, mode=0o666, as_root=case == "another owner")
    if case == "hard link":
        web.local("/srv/twin").hardlink_to(file)
    if case == "locked folder":
        file.parent.chmod(0o555)
    before = file.stat()
    assert (await replace(gateway, "write", text))["status"] == "success"
    assert file.read_text() == text and file.stat()[:6] == before[:6]
    assert not litter(web, CONF, "/srv/twin")


async def test_a_copy_in_place_that_fails_half_way_is_rolled_back(gateway, real_host):
    web = real_host()
    web.local("/srv/twin").hardlink_to(web.put(CONF, OLD))
    fails_once = '[ "$1" != "${1%/new}" ] || exec /bin/cat "$@"\nprintf xx; exit 1'
    web.put("/srv/bin/cat", f"#!/bin/sh\n{fails_once}\n", mode=0o755)
    result = await replace(gateway, "write", LARGE[:500])
    assert result["error_code"] == "write_failed" and web.get(CONF) == OLD


async def test_exit_0_alone_proves_nothing(gateway, real_host):
    web = real_host()
    web.put(CONF, OLD)
    web.put("/srv/bin/base64", "#!/bin/sh\nexit 0\n", mode=0o755)
    assert (await replace(gateway, "write", SMALL))["error_code"] == "write_failed"
    assert web.get(CONF) == OLD


@pytest.mark.parametrize("text", [SMALL, LARGE], ids=["small", "large"])
@pytest.mark.slow
async def test_of_two_gateways_with_one_hash_one_writes(sim, gateway, real_host, text):
    web = real_host()
    web.put(CONF, OLD)
    # A slow checksum, so that both would pass the check if they did not take turns.
    web.put("/srv/bin/sha256sum", "#!/bin/sh\n/usr/bin/sha256sum; sleep 0.2\n", mode=0o755)
    texts = [f"{text}{n}" for n in range(3)]
    with pytest.MonkeyPatch.context() as patch:  # as separate processes, they share no lock
        patch.setattr("tools.webftp.writing.turn_at", lambda site, path: asyncio.Lock())
        results = await asyncio.gather(*(replace(gateway, "write", new) for new in texts))
    codes = [result.get("error_code") for result in results]
    assert sorted(codes, key=str) == [None, "file_changed", "file_changed"]
    assert web.get(CONF).decode() == texts[codes.index(None)]


@pytest.mark.slow
async def test_a_held_write_is_private_named_and_finishes_once_approved(sim, gateway, real_host):
    web = real_host()
    web.put(CONF, OLD)
    sim.world.policy.holds = lambda command: "=replace" in command.line
    held = await replace(gateway, "write", LARGE)
    (stage,) = re.findall(r"/tmp/\S+", held["message"])
    assert held["status"] == "pending_approval" and web.get(CONF) == OLD
    assert web.get(f"{stage}/new") and web.local(stage).stat().st_mode & 0o077 == 0
    assert "line 899" not in str(submits(sim)) and all(body["purpose"] for body in submits(sim))
    sim.decide_latest()
    await gateway.data("continue_fleet_run", run_id=held["run_id"])
    assert web.get(CONF) == LARGE.encode() and not litter(web, CONF)


@pytest.mark.slow
async def test_the_next_write_clears_up_after_a_held_one_which_then_does_no_harm(
    sim, gateway, real_host
):
    web = real_host()
    web.put(CONF, OLD)
    sim.world.policy.holds = lambda command: "=replace" in command.line
    held = await replace(gateway, "content", LARGE)
    assert held["status"] == "pending_approval" and litter(web, CONF)[0] in held["message"]
    sim.world.policy.holds = never
    await replace(gateway, "write", SMALL)
    assert not litter(web, CONF)
    sim.decide_latest()
    late = await gateway.call("get_command", command_id=held["command_id"])
    assert late["status"] == "failed" and web.get(CONF) == SMALL.encode()


@pytest.mark.parametrize("way", ["content", "bulk", "folder"])
async def test_where_every_command_is_held_two_approvals_finish_an_upload(sim, gateway, way):
    files = sim.world.host(WEB).files
    files[CONF], sim.world.policy.holds = OLD, lambda command: True
    for _ in ("the stage", "the swap"):
        for _ in range(2 if not submits(sim) else 1):  # a repeat before the approval adds none
            held = await replace(gateway, way, LARGE)
            assert held["status"] == "pending_approval" and files[CONF] == OLD
        sim.decide_latest()
    await gateway.data("get_command", command_id=held["command_id"])
    assert files[CONF] == LARGE.encode() and len(submits(sim)) == 2


async def test_a_new_folder_does_not_wait_for_a_held_command(sim, gateway):
    sim.world.policy.holds = lambda command: True
    assert (await replace(gateway, "folder", SMALL))["status"] == "success"
    assert sim.world.host(WEB).files[CONF] == SMALL.encode()


@pytest.mark.slow
async def test_a_command_killed_while_it_validates_blocks_no_later_write(gateway, real_host):
    web = real_host()
    web.put(CONF, OLD)
    killed = await replace(gateway, "edit", SMALL, validate="kill -9 $PPID")
    assert killed["data"]["counts"] == {"unknown": 1} and litter(web, CONF)
    await gateway.data("undo_remote_edit", run_id=killed["run_id"])
    assert web.get(CONF) == OLD and not litter(web, CONF)


async def test_a_folder_spares_the_hosts_files_and_names_them(gateway, any_host):
    web = any_host()
    Path("site/css").mkdir(parents=True)
    Path("site/empty").mkdir()
    for name in ("index.html", "css/a b.css"):
        Path("site", name).write_text("new")
    site = {"server_id": WEB, "local_file_path": "site", "remote_file_path": "/srv/"}
    await gateway.data("webftp_upload_file", **site)
    web.put("/srv/site/index.html", "edited")
    Path("site/more").write_text("more")
    refusal = await gateway.error("webftp_upload_file", **site)
    assert refusal["existing"] == ["css/a b.css", "index.html"]
    assert web.get("/srv/site/index.html") == b"edited" and web.get("/srv/site/more") is None
    await gateway.data("webftp_upload_file", **site, allow_overwrite=True)
    assert web.get("/srv/site/index.html") == b"new" and web.get("/srv/site/more") == b"more"


async def test_without_commands_a_folder_that_exists_is_refused(sim, gateway):
    sim.world.host(WEB).files[CONF], sim.world.policy.refuses = OLD, lambda command: True
    for more in ({}, {"unsafe_writes": True}):
        result = await replace(gateway, "folder", SMALL, allow_overwrite=False, **more)
        assert result["error_code"] == "file_exists" and sim.world.host(WEB).files[CONF] == OLD


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"a=1\r\nb=2\nc=3\r\n", "a=1\nb=2\nc=4\n", b"a=1\r\nb=2\nc=4\r\n"),
        (b"a=1\r\nb=2\nc=3\r\n", "a=0\nb=2\nc=4\n", b"a=0\r\nb=2\nc=4\r\n"),
        (b"a\r\nb\r\n", "a\r\nnew\nb\r\n", b"a\r\nnew\r\nb\r\n"),
        (b"\xef\xbb\xbfa\r\nb\r\n", "a\nc\n", b"\xef\xbb\xbfa\r\nc\r\n"),
        ("a\r\n".encode("utf-16"), "é\n", "é\r\n".encode("utf-16")),
    ],
    ids=["mixed", "mixed-inside", "added-line", "bom", "utf-16"],
)
async def test_a_write_follows_the_files_endings_and_encoding(
    gateway, real_host, before, content, after
):
    web = real_host()
    web.put(CONF, before)
    read = await gateway.data("read_remote_file", **FILE)
    written = await gateway.data(WRITE, **FILE, content=content, expected_sha256=read["sha256"])
    assert web.get(CONF) == after and written["sha256"] == sha256(after)


async def test_crlf_is_converted_on_purpose(sim, gateway):
    files = sim.world.host(WEB).files
    files[CONF] = b"a\r\n"
    same = await gateway.call(WRITE, **FILE, content="a\n", allow_overwrite=True)
    assert not same["data"]["written"] and "verbatim=true" in same["note"]
    await gateway.data(WRITE, **FILE, content="a\n", allow_overwrite=True, verbatim=True)
    assert files[CONF] == b"a\n"


async def test_a_write_shows_its_diff_and_needs_the_hash_that_was_read(sim, gateway):
    lines = "".join(f"{n}\n" for n in range(1, 3001))
    file = {"server_id": WEB, "path": "/srv/n"}
    created = await gateway.data(WRITE, **file, content=lines)
    assert created["created"] and not submits(sim) and transfers(sim) == 1
    edit = file | {"content": lines.replace("\n2000\n", "\nx\n")}
    preview = await gateway.data(WRITE, **edit, dry_run=True)
    assert preview["diff"].startswith("@@ -1997,7 +1997,7 @@\n 1997\n") and not preview["written"]
    assert (await gateway.error(WRITE, **edit))["error_code"] == "file_exists"
    before = transfers(sim)
    await gateway.data(WRITE, **edit, expected_sha256=created["sha256"])
    assert (transfers(sim) - before, len(submits(sim))) == (1, 1)  # one read and one command
    assert not (await gateway.data(WRITE, **edit, expected_sha256=created["sha256"]))["written"]
    stale = {"content": "x", "expected_sha256": created["sha256"], "allow_overwrite": True}
    assert (await gateway.error(WRITE, **file, **stale))["error_code"] == "file_changed"


class Saboteur:
    """Counts the requests that change something, and gives the chosen one a fault."""

    def __init__(self, step=None, kind=None):
        self.step, self.kind, self.sent = step, kind, 0

    def draw(self, request):
        is_step = request.method != "GET" or request.path.endswith("/upload/")
        if not is_step or request.path.startswith(PUSH_PATHS):
            return None
        self.sent += 1
        return Fault(self.kind) if self.sent == self.step else None

    @property
    def kills_now(self):
        return self.kind == "stall-applied" and self.sent >= self.step


def is_busy(sim):
    return any(command.run and command.run.is_live for command in sim.world.commands.values())


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
async def test_no_failure_at_any_step_leaves_a_file_neither_old_nor_new(sim, real_host, way):
    web, dice = real_host(), random.Random(way)
    sim.world.variants.transfer_s = 0

    async def attempt(label, saboteur=None):
        web.put(CONF, OLD)
        text, sim.faults = f"{LARGE}# {label}\n", saboteur or Saboteur()
        async with connect(sim) as gateway:
            call = asyncio.ensure_future(replace(gateway, way, text, timeout=20))
            while not (call.done() or sim.faults.kills_now):
                await asyncio.wait([call], timeout=0.01)
            call.cancel()  # like a gateway that was killed, it sends nothing more
            (result,) = await asyncio.gather(call, return_exceptions=True)
        await asyncio.to_thread(eventually, lambda: not is_busy(sim))
        assert not isinstance(result, Exception), result
        assert web.get(CONF) in (OLD, text.encode()), label
        if isinstance(result, dict):
            assert result["status"] != "success" or web.get(CONF) != OLD, label
            claims_nothing = re.search("Nothing was written|is unchanged", str(result))
            assert not claims_nothing or web.get(CONF) == OLD, (label, result)

    await attempt("no fault")
    for step in range(1, sim.faults.sent + 1):
        lost = dice.choice(["reset-applied", "502-applied", "cut-applied"])
        for kind in (lost, dice.choice(["403", "reset"]), "stall-applied"):
            await attempt(f"{kind} at {step}", Saboteur(step, kind))
    for hindrance in ("holds", "denies", "refuses"):
        for job in ("stage", "replace|unpack"):
            wanted = re.compile(f"alpacon_gateway=({job}) ")
            setattr(sim.world.policy, hindrance, lambda c, wanted=wanted: wanted.search(c.line))
            await attempt(f"{hindrance} {job}")
            assert web.get(CONF) == OLD
            if (hindrance, job) == ("holds", "stage"):  # or the next upload would wait for it too
                sim.decide_latest()
        setattr(sim.world.policy, hindrance, never)
    for program in ("mktemp", "mkdir", "cp", "cat", "chmod", "sync", "mv"):
        failure = dice.choice(["exit 1", "kill -9 0"])
        broken = web.put(f"/srv/bin/{program}", f"#!/bin/sh\n{failure}\n", mode=0o755)
        await attempt(f"{program} fails")
        broken.unlink()
    await attempt("afterwards")
    left = [path for path in litter(web, CONF, "/srv/bin") if ".backup." not in path]
    assert web.get(CONF) != OLD and not left
