import os
import zipfile
from pathlib import Path

import pytest
from mcp import Client, types

from server import local_session
from simulator import agent
from simulator.shell import read_file
from tests.support import OFFLINE, WEB, Gateway, Person, Progress, connect, writes
from utils.config.settings import Settings
from utils.journal.places import default_file
from utils.serving.sdk_server import sdk_server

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


async def test_a_file_goes_there_and_back_with_progress(sim, gateway):
    size = 5 * 2**20
    content, sent, received = os.urandom(size), Progress(), Progress()
    Path("자료 1.bin").write_bytes(content)
    sim.world.variants.in_progress_is_error = True
    uploaded = await gateway.data(UP, **up("자료 1.bin", "/srv/"), progress=sent)
    assert on_host(sim, uploaded["remote_file_path"]) == content
    await gateway.data(DOWN, **down("new\\folder\\b.bin", "/srv/자료 1.bin"), progress=received)
    assert Path("new/folder/b.bin").read_bytes() == content
    assert all((size, size) in [report[:2] for report in seen] for seen in (sent, received))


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
    assert (await gateway.call(UP, **up("a", timeout=0) | {"server_id": OFFLINE}))[
        "status"
    ] == "running"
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


@pytest.mark.slow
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
    assert "/etc/app/gone" in result["message"] and not Path("x.zip").exists()


async def test_a_zip_that_lacks_a_file_is_not_fooled_by_its_namesake(sim, gateway, monkeypatch):
    def skip_the_missing(machine, asked, blob):
        with zipfile.ZipFile(blob, "w") as archive:
            archive.writestr("old/app.conf", "old")

    monkeypatch.setattr(agent, "_pack", skip_the_missing)
    asked = {
        "server_id": WEB,
        "remote_paths": ["/srv/app.conf", "/srv/old"],
        "local_file_path": ".",
    }
    result = await gateway.error("webftp_bulk_download", **asked)
    assert [file["status"] for file in result["data"]["files"]] == ["missing", "success"]
    assert Path("srv.zip").exists()


async def test_a_download_to_a_folder_keeps_its_name(sim, gateway):
    Path("there").mkdir()
    for folder in ("there", "logs/"):
        await gateway.data(DOWN, **down(folder))
        assert Path(folder, "app.conf").read_bytes() == on_host(sim, CONF)
    sim.world.host(WEB).files["/srv/.mcp.json"] = b"{}"
    assert (await gateway.error(DOWN, **down(".", "/srv/.mcp.json")))[
        "error_code"
    ] == "protected_path"


async def test_an_empty_file_is_downloaded(sim, gateway):
    sim.world.host(WEB).files["/srv/empty"] = b""
    await gateway.data(DOWN, **down("a", "/srv/empty"))
    assert Path("a").read_bytes() == b""


async def test_a_download_that_the_host_failed_is_an_error_even_if_bytes_came(sim, gateway):
    refusal = {"success": False, "message": "read error"}
    sim.fail("200", "GET", "/downloads/.*/status/$", body=refusal)
    assert "read error" in (await gateway.error(DOWN, **down("a")))["message"]
    assert not [*Path().iterdir()]


@pytest.mark.parametrize("tool", [UP, "webftp_bulk_upload"])
@pytest.mark.slow
async def test_an_outage_after_delivery_is_an_unknown_outcome(sim, gateway, tool):
    Path("a").write_text("x")
    bulk = {"server_id": WEB, "local_file_paths": ["a"], "remote_directory": "/srv"}
    sim.fail("reset", "GET", "/status/$", times=99)
    error = await gateway.error(tool, **(up("a") if tool == UP else bulk), timeout=1)
    assert error["error_code"] == "outcome_unknown" and "Nothing was" not in str(error)
    assert next(iter(sim.world.transfers)) in str(error) and on_host(sim, "/srv/a") == b"x"


async def test_a_throttled_trigger_has_one_true_next_step(sim, gateway):
    Path("a").write_text("x")
    sim.fail("429", "GET", "/upload/$", retry_after=3000)
    error = await gateway.error(UP, **up("a"))
    assert "may be made again" in error["message"] and not {"resume", "file_id"} & error.keys()
    await gateway.data(UP, **up("a"))


async def test_a_name_that_is_not_utf8_is_refused_by_name(sim, gateway):
    Path("site").mkdir()
    Path(os.fsdecode(b"site/caf\xe9.txt")).write_text("x")
    assert "xe9.txt" in (await gateway.error(UP, **up("site")))["message"] and not writes(sim)


async def test_secret_files_stay_unless_a_person_agrees(sim):
    secret = [".env", "server.key", "terraform.tfstate", "tls.pem", ".git/config"]
    for name in [*secret, ".env.example", "index.html", ".claude/settings.json"]:
        Path("site", name).parent.mkdir(parents=True, exist_ok=True)
        Path("site", name).write_text(
            f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}" if "pem" in name else "x"
        )

    def arrived(folder):
        return {path.removeprefix(folder) for path in sim.world.host(WEB).files if folder in path}

    person = Person(answer=False)
    async with connect(sim, client=person.client) as gateway:
        sent = await gateway.data(UP, **up("site", "/srv/a"))
        assert sent["left_out"] == [*secret, ".claude"] and not person.questions
        bulk = {"server_id": WEB, "local_file_paths": ["site/.env"], "remote_directory": "/srv"}
        for tool, arguments in (
            (UP, up("site", "/srv/b", include_secrets=True)),
            (UP, up("site/tls.pem", "/srv/b")),
            ("webftp_bulk_upload", bulk),
        ):
            assert (await gateway.error(tool, **arguments))["error_code"] == "not_confirmed"
        person.answer = True
        await gateway.data(UP, **up("site", "/srv/b", include_secrets=True))
    assert (
        arrived("/srv/a/") == {".env.example", "index.html"} and "server.key" in person.questions[0]
    )
    assert arrived("/srv/b/") == {*secret, ".env.example", "index.html"}
    async with connect(sim, confirm="auto") as unasking:
        refusal = await unasking.error(UP, **up("site/.env", "/srv/c"))
    assert refusal["error_code"] == "confirmation_unavailable"


async def test_the_journal_is_out_of_reach(sim, home):
    async with connect(sim, allow_path=[home], journal=str(home / "work/runs.db")) as gateway:
        await gateway.run("hostname")
        Path("twin").hardlink_to("runs.db")
        for path in ("runs.db", "runs.db-journal", "twin", default_file().with_name("other")):
            refusal = await gateway.error(DOWN, **down(path, allow_overwrite=True))
            assert refusal["error_code"] == "protected_path"


async def test_the_roots_of_a_client_on_another_machine_are_ignored(sim, home):
    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=(home / "elsewhere").as_uri())])

    settings = Settings.load(variables=sim.variables(sim.world.issue_token("login")))
    for address, folder in (("127.0.0.1", "elsewhere"), ("0.0.0.0", "work")):
        session = local_session(settings.model_copy(update={"host": address}))
        session.runtime.transport = "sse"  # nothing listens: the client is connected in memory
        async with Client(sdk_server(session), list_roots_callback=roots) as client:
            saved = await Gateway(client).data(DOWN, **down("a"))
        assert saved["local_file_path"] == str(home / folder / "a")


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
        assert not sim.requests
        assert (await gateway.data(UP, **up("folder")))["left_out"] == ["innocent"]
        assert ".ssh" in (await gateway.data(UP, **up(home, "/srv/b")))["left_out"]
    assert key.read_text() == "private" and not sim.world.host(WEB).files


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


async def test_a_host_that_is_known_to_be_offline_is_sent_nothing(sim, gateway):
    Path("a").write_text("x")
    for tool, local in ((UP, "a"), (DOWN, "b")):
        refusal = await gateway.error(
            tool, host="worker-01", local_file_path=local, remote_file_path=CONF
        )
        assert refusal["error_code"] == "offline" and not writes(sim)


async def test_a_folder_that_was_asked_for_as_a_file_is_called_a_zip(gateway):
    assert "zip" in (await gateway.call(DOWN, **down("a", "/etc/app")))["note"]


@pytest.mark.slow
async def test_a_repeated_script_joins_the_first_and_is_not_uploaded_again(sim, gateway):
    script = {"server_id": WEB, "path": "/srv/run.sh", "content": "sleep 60", "write_file": True}
    first, second = [await gateway.call("execute_file", **script, timeout=1) for _ in range(2)]
    assert first["command_id"] == second["command_id"] and len(sim.world.transfers) == 1
