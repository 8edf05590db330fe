"""The simulator is as harsh as the real agent. These speak to it directly, with no gateway."""

import io
import zipfile
from dataclasses import dataclass

import httpx
import pytest

from simulator.agent import STORAGE_REFUSED
from simulator.shell import read_file
from tests.support import OFFLINE, WEB, eventually

pytest_plugins = ["tests.real_hosts"]
CONF = "/srv/app/app.conf"


class Alpacon(httpx.Client):
    def __init__(self, sim, token=None):
        headers = {"Authorization": f"token={token or sim.world.issue_token('login')}"}
        super().__init__(base_url=f"{sim.url}/api/", headers=headers, verify=False)

    def send_command(self, line, server=WEB, **body):
        body = {"server": server, "shell": "system", "line": line} | body
        return self.post("events/commands/", json=body)

    def submit(self, line, **body):
        return self.send_command(line, **body).json()[0]["id"]

    def record(self, command_id):
        return self.get(f"events/commands/{command_id}/").json()

    def ended(self, command_id):
        eventually(lambda: self.record(command_id)["handled_at"])
        return self.record(command_id)

    def run(self, line, **body):
        return self.ended(self.submit(line, **body))

    def upload(self, path, content, name="file", **body):
        """Gives the host's complaint, if it has one."""
        body = {"server": WEB, "path": path, "name": name} | body
        upload = self.post("webftp/uploads/", json=body).json()
        httpx.put(upload["upload_url"], content=content, verify=False)
        self.get(f"webftp/uploads/{upload['id']}/upload/")
        return self._complaint(f"webftp/uploads/{upload['id']}/status/")

    def download(self, path):
        """Gives the bytes, or the host's complaint."""
        download = self.post("webftp/downloads/", json={"server": WEB, "path": path}).json()
        complaint = self._complaint(f"webftp/downloads/{download['id']}/status/")
        return complaint or httpx.get(download["download_url"], verify=False).content

    def _complaint(self, path):
        eventually(lambda: self.get(path).json()["success"] is not None)
        status = self.get(path).json()
        return None if status["success"] else status["message"]


@dataclass
class MakeBelieveHost:
    host: object

    def put(self, path, content, mode=0o644):
        self.host.files[path] = content
        if not mode & 0o200:
            self.host.unwritable.add(path)
        if not mode & 0o400:
            self.host.unreadable.add(path)

    def get(self, path):
        return read_file(self.host, path)


@pytest.fixture
def api(sim):
    with Alpacon(sim) as client:
        yield client


@pytest.fixture(params=["make-believe", "sh", "busybox"])
def web(request, sim):
    if request.param == "make-believe":
        return MakeBelieveHost(sim.world.host(WEB))
    return request.getfixturevalue("real_host")("web-01", busybox=request.param == "busybox")


@pytest.mark.parametrize("cause", ["permission", "room"])
def test_a_failed_write_deletes_the_target(api, web, cause):
    web.put(CONF, b"old", 0o444 if cause == "permission" else 0o644)
    web.host.room = 100 if cause == "room" else None
    assert api.upload(CONF, b"new" * 100) == f"{CONF} already exists."
    assert web.get(CONF) == b"old"
    assert api.upload(CONF, b"new" * 100, allow_overwrite=True).startswith("write ")
    assert web.get(CONF) is None


def test_an_upload_makes_no_folder_and_takes_no_dots(api, web):
    assert "no such file" in api.upload("/srv/missing/file", b"x")
    assert "invalid path" in api.upload("/srv/a..b", b"x")
    assert api.upload("/srv/", b"x", name="fine") is None and web.get("/srv/fine") == b"x"


def test_unpacking_replaces_files_whatever_the_switch_says(api, web):
    web.put(CONF, b"old", 0o444)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("app/app.conf", "new")
    assert api.upload("/srv/", packed.getvalue(), name="app.zip", allow_unzip=True) is None
    assert (web.get(CONF), web.get("/srv/app.zip")) == (b"new", None)


def test_downloads_fail_as_the_agent_s_do(api, web):
    web.put(CONF, b"text")
    web.put("/srv/empty", b"")
    assert api.download(CONF) == b"text"
    assert zipfile.ZipFile(io.BytesIO(api.download("/srv/app"))).namelist() == ["app/app.conf"]
    assert api.download("/srv/empty") == STORAGE_REFUSED
    assert "no such file" in api.download("/srv/absent")
    web.host.growing.add(CONF)
    assert "ContentLength=4 with Body length" in api.download(CONF)
    web.put("/srv/app/private", b"x", 0o000)
    assert "permission denied" in api.download("/srv/app")


def test_without_a_shell_only_three_operators_act(api, web):
    web.host.has_shell = False
    piped = api.run("echo 'a' | false > $OUT", env={"OUT": "file"})
    assert (piped["exit_code"], piped["result"]) == (0, "'a' | false > file\n")
    assert api.run('echo "a ; echo b"')["result"] == '"a\nb"\n'
    assert api.run("false || echo c")["result"] == "c\n"


def test_sudo_is_denied_until_a_person_grants_one_run(sim, api, web):
    sim.world.policy.sudo_needs_approval = lambda command: True
    denied = api.run("sudo echo hello")
    assert "(SUDO_APPROVAL_REQUIRED)" in denied["result"]
    assert denied["sudo_grant_status"] == "pending_approval"
    sim.decide_latest()
    assert api.record(denied["id"])["sudo_grant_status"] == "authorized"
    assert api.run("sudo echo hello")["result"] == "hello\n"
    assert api.record(denied["id"])["sudo_grant_status"] == "used"
    assert api.run("sudo echo hello")["exit_code"] == 1


def test_a_real_upload_writes_in_place_through_links(api, real_host):
    web = real_host()
    before = web.put(CONF, "old", 0o640).stat()
    web.local("/srv/link").symlink_to(CONF)
    assert api.upload("/srv/link", b"new", allow_overwrite=True) is None
    after = web.local(CONF).stat()
    assert (web.get(CONF), after.st_ino, after.st_mode) == (b"new", before.st_ino, before.st_mode)


@pytest.mark.parametrize("busybox", [False, True])
def test_a_real_host_has_its_own_name_files_and_utilities(api, real_host, busybox):
    real_host("web-01", busybox).put("/tmp/mine", "one\n")
    real_host("db-01", busybox).put("/tmp/theirs", "two\n")
    assert api.run("hostname; pwd; ls /tmp")["result"] == "web-01\n/srv\nmine\n"
    assert ("BusyBox" in api.run("sed --help 2>&1")["result"]) == busybox


@pytest.mark.slow
def test_a_background_job_dies_with_its_command_unless_it_leaves_the_group(api, real_host):
    web = real_host()
    job = "sh -c 'touch {0}-up; until [ -e go ]; do sleep 0.05; done; touch {0}' >/dev/null 2>&1 &"
    wait = "until [ -e nohup-up -a -e setsid-up ]; do sleep 0.05; done"
    api.run(f"nohup {job.format('nohup')} setsid {job.format('setsid')} {wait}")
    web.put("/srv/go", "")
    eventually(lambda: web.exists("/srv/setsid"))
    api.run("sleep 0.3")
    assert not web.exists("/srv/nohup")


@pytest.mark.parametrize(
    "body",
    [
        {"username": "nobody-by-this-name"},
        {"username": "postgres", "groupname": "alpacon"},
        {"groupname": "no-such-group"},
        {"shell": "osquery"},
    ],
)
def test_some_commands_fail_before_anything_starts(sim, api, body):
    assert api.run("true", **body)["status"] == "failed" and not sim.world.runs


@pytest.mark.parametrize("body", [{"data": "text"}, {"data": "[1]"}, {"env": {"PORT": 80}}])
def test_what_the_agent_cannot_parse_shows_as_running(sim, api, body):
    assert api.record(api.submit("true", **body))["status"] == "running" and not sim.world.runs


def test_rows_differ_from_records_and_come_in_the_order_asked_for(sim, api):
    sim.world.variants.rows_hold_output = False
    later = api.submit("true", scheduled_at="2099-01-01T00:00:00Z")
    record = api.run("echo hello", username="postgres")
    newest, _ = api.get("events/commands/?ordering=-added_at").json()["results"]
    assert (newest["id"], newest["username"], newest["result"]) == (record["id"], "postgres", "")
    assert "username" not in record and record["result"] == "hello\n"
    assert api.get("events/commands/").json()["results"][0]["id"] == later


def test_a_command_for_an_offline_host_runs_when_it_connects(sim, api):
    queued = api.submit("true", server=OFFLINE)
    assert api.record(queued)["status"] == "queued" and not sim.world.runs
    sim.world.connect(sim.world.host(OFFLINE))
    assert api.record(queued)["status"] == "success"


def test_any_command_can_be_refused_denied_or_held(sim, api):
    policy = sim.world.policy
    policy.refuses = lambda command: "one" in command.line
    policy.denies = lambda command: "two" in command.line
    policy.holds = lambda command: "three" in command.line
    assert api.send_command("echo one").status_code == 403 and not sim.world.commands
    assert api.record(api.submit("echo two"))["status"] == "denied"
    held = api.submit("echo three")
    assert api.record(held)["status"] == "awaiting_approval" and not sim.world.runs
    sim.decide_latest()
    assert api.record(held)["result"] == "three\n"
