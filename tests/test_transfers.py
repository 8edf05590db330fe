import os
import zipfile
from pathlib import Path

import pytest
from mcp import types

from simulator.shell import read_file
from tests.support import OFFLINE, WEB, Progress, connect, writes

pytestmark = pytest.mark.anyio

UP, DOWN, CONF = "webftp_upload_file", "webftp_download_file", "/etc/app/app.conf"


def up(local, remote="/srv/a", **more):
    return {"server_id": WEB, "local_file_path": str(local), "remote_file_path": remote, **more}


def down(local, remote=CONF, **more):
    return up(local, remote, **more)


def on_host(sim, path):
    return read_file(sim.world.host(WEB), path)


@pytest.fixture
def key(home):
    (home / ".ssh").mkdir()
    (home / ".ssh/id_rsa").write_text("private")
    return home / ".ssh/id_rsa"


@pytest.mark.parametrize("size", [0, 5 * 2**20])
async def test_a_file_goes_there_and_back_with_progress(sim, gateway, size):
    content, sent, received = os.urandom(size), Progress(), Progress()
    Path("자료 1.bin").write_bytes(content)
    sim.world.variants.in_progress_is_error = True
    uploaded = await gateway.data(UP, **up("자료 1.bin", "/srv/"), progress=sent)
    assert on_host(sim, uploaded["remote_file_path"]) == content
    await gateway.data(DOWN, **down("new\\folder\\b.bin", "/srv/자료 1.bin"), progress=received)
    assert Path("new/folder/b.bin").read_bytes() == content
    assert not size or all((size, size) in [each[:2] for each in seen] for seen in (sent, received))


async def test_nothing_is_overwritten_unless_asked(sim, gateway):
    Path("a").write_text("mine")
    Path("a").chmod(0o755)
    for tool, arguments in ((UP, up("a", CONF)), (DOWN, down("a"))):
        assert "allow_overwrite=true" in (await gateway.error(tool, **arguments))["next_action"]
    assert Path("a").read_text() == "mine" and on_host(sim, CONF) != b"mine"
    await gateway.data(DOWN, **down("a", allow_overwrite=True))
    assert (
        Path("a").read_bytes() == on_host(sim, CONF) and Path("a").stat().st_mode & 0o777 == 0o755
    )


@pytest.mark.parametrize("fault", ["cut-applied", "403", "reset"])
async def test_a_broken_download_leaves_the_old_file_and_no_fragment(sim, gateway, fault):
    Path("a").write_text("old")
    sim.fail(fault, "GET", "/storage/", times=9)
    await gateway.error(DOWN, **down("a", allow_overwrite=True))
    assert [*Path().iterdir()] == [Path("a")] and Path("a").read_text() == "old"


async def test_a_retried_download_starts_over(sim, gateway):
    sim.fail("cut-applied", "GET", "/storage/")
    await gateway.data(DOWN, **down("a"))
    assert Path("a").read_bytes() == on_host(sim, CONF)


async def test_failures_on_the_way_are_errors(sim, gateway):
    Path("a").write_text("x")
    assert "no such file" in (await gateway.error(DOWN, **down("b", "/nope")))["message"]
    assert (
        "not connected" in (await gateway.error(UP, **up("a") | {"server_id": OFFLINE}))["message"]
    )
    sim.world.variants.has_storage = False
    for tool, arguments in ((UP, up("a")), (DOWN, down("b"))):
        assert (await gateway.error(tool, **arguments))["error_code"] == "no_storage_url"
    assert [*Path().iterdir()] == [Path("a")]


async def test_the_upload_trigger_is_sent_once(sim, gateway):
    Path("a").write_text("x")
    sim.fail("502-applied", "GET", "/upload/$", times=9)
    error = await gateway.error(UP, **up("a"))
    assert error["error_code"] == "outcome_unknown" and len(sim.world.runs) == 1
    assert error["file_id"] in sim.world.transfers


async def test_a_slow_transfer_says_which_call_finishes_it(sim, gateway):
    Path("a").write_text("x")
    sim.world.variants.transfer_s = 1.5
    uploading = await gateway.call(UP, **up("a"), timeout=0)
    assert uploading["status"] == "running" and "webftp_check_status" in uploading["resume"]
    staging = await gateway.call(DOWN, **down("b"), timeout=0)
    assert staging["status"] == "running" and not Path("b").exists()
    await gateway.data(DOWN, **down("b"), file_id=staging["file_id"])
    assert Path("b").exists() and writes(sim).count(("POST", "/api/webftp/downloads/")) == 1
    await gateway.data("webftp_check_status", file_id=uploading["file_id"], transfer_type="upload")


async def test_a_folder_goes_up_and_comes_down(sim, gateway):
    Path("site/css").mkdir(parents=True)
    Path("site/css/a.css").write_text("a")
    Path("site/loop").symlink_to("..")
    assert (await gateway.data(UP, **up("site", "/srv/www")))["left_out"] == ["loop"]
    assert on_host(sim, "/srv/www/css/a.css") == b"a"
    await gateway.data(DOWN, **down("www.zip", "/srv/www/", resource_type="folder"))
    assert zipfile.ZipFile("www.zip").read("www/css/a.css") == b"a"


async def test_a_bulk_transfer_reports_each_file(sim, gateway):
    for name in ("new.conf", "app.conf"):
        Path(name).write_text(name)
    bulk = {
        "server_id": WEB,
        "local_file_paths": ["new.conf", "app.conf"],
        "remote_directory": "/etc/app",
    }
    result = await gateway.error("webftp_bulk_upload", **bulk)
    assert [file["status"] for file in result["data"]] == ["success", "error"]
    assert on_host(sim, "/etc/app/new.conf") == b"new.conf"
    twins = await gateway.error(
        "webftp_bulk_upload", **bulk | {"local_file_paths": ["new.conf", "./new.conf"]}
    )
    assert "one would be lost" in twins["message"]
    asked = {"server_id": WEB, "remote_paths": [CONF, "/etc/app/gone"], "local_file_path": "x.zip"}
    result = await gateway.error("webftp_bulk_download", **asked)
    assert [file["status"] for file in result["data"]["files"]] == ["success", "missing"]


async def test_credentials_can_be_neither_uploaded_nor_overwritten(sim, home, key):
    token_file = Path("tokens.json")
    token_file.write_text("{}")
    Path("link").symlink_to(key)
    Path("keys").symlink_to(key.parent)
    Path("hard").hardlink_to(key)
    Path("dotfiles-key").write_text("private")
    (key.parent / "work").symlink_to(Path("dotfiles-key").resolve())
    Path("folder").mkdir()
    Path("folder/innocent").symlink_to(key)
    paths = [key, "~/.ssh/id_rsa", "../.ssh/id_rsa", "link", "keys/id_rsa", "keys/new", "hard"]
    paths += [
        "dotfiles-key",
        token_file,
        "~/.alpacon-mcp/token.json",
        "~/.SSH/x",
        "config/token.json",
    ]
    async with connect(sim, allow_path=[home], config_file=token_file) as gateway:
        for path in paths:
            bulk = {"server_id": WEB, "local_file_paths": [str(path)], "remote_directory": "/"}
            zipped = {"server_id": WEB, "remote_paths": [CONF], "local_file_path": str(path)}
            for tool, arguments in (
                (UP, up(path)),
                (DOWN, down(path, allow_overwrite=True)),
                ("webftp_bulk_upload", bulk),
                ("webftp_bulk_download", zipped | {"allow_overwrite": True}),
            ):
                assert (await gateway.error(tool, **arguments))["error_code"] == "protected_path"
        for folder in ("folder", home):
            assert (await gateway.error(UP, **up(folder)))["error_code"] == "protected_path"
    assert not sim.requests and key.read_text() == "private"


async def test_allowed_folders_are_the_roots_else_the_working_folder(sim, home, era, monkeypatch):
    project = home / "my project"
    project.mkdir()

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=project.as_uri())])

    async with connect(sim, era=era, client={"list_roots_callback": roots}) as gateway:
        await gateway.data(DOWN, **down("a"))
        assert (await gateway.error(DOWN, **down(home / "work/a")))[
            "error_code"
        ] == "path_not_allowed"
    assert (project / "a").exists() and len(writes(sim)) == 1

    for too_wide in (home, "/"):
        monkeypatch.chdir(too_wide)
        async with connect(sim, era=era) as gateway:
            assert (await gateway.error(DOWN, **down(home / "a")))[
                "error_code"
            ] == "path_not_allowed"
            saved = await gateway.data(DOWN, **down("a", allow_overwrite=True))
        assert saved["local_file_path"] == str(home / "Downloads/a")


@pytest.mark.parametrize(
    ("path", "cause"),
    [("Q:\\Users\\a.txt", "Windows path"), ("a\0b", "usable"), ("pipe", "regular")],
)
async def test_a_bad_local_path_names_its_cause(gateway, path, cause):
    os.mkfifo("pipe")
    assert cause in (await gateway.error(UP, **up(path)))["message"]
