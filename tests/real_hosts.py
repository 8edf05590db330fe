"""Simulated hosts that run a real /bin/sh on real files, in a temporary folder.

    pytest_plugins = ["tests.real_hosts"]

    def test_it(real_host):
        web = real_host("web-01")                # or real_host("web-01", busybox=True)
        web.put("/srv/app.conf", "port = 80\\n", mode=0o444)
        web.host.room = 4096                     # see simulator.host.Host for the other hazards

Each process sees its host's own /srv (the home), /tmp and name, and has no network. It runs as the
user of the tests, or as `nobody` in place of root, so file modes count. It needs Linux.
"""

import codecs
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from simulator.agent import Failure
from simulator.command import CHUNK_CHARS
from simulator.policy import never

IS_ROOT = os.geteuid() == 0
UID, GID = (65534, 65534) if IS_ROOT else (os.getuid(), os.getgid())
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
BUSYBOX = shutil.which("busybox")

ISOLATE = ["unshare", "--mount", "--uts", "--net", *([] if IS_ROOT else ["--map-root-user"])]
DROP_PRIVILEGES = (
    ["setpriv", f"--reuid={UID}", f"--regid={GID}", "--clear-groups"]
    if IS_ROOT
    else ["unshare", f"--map-user={UID}", f"--map-group={GID}"]
)
# /tmp is covered last, since the host's folder may lie in it. Ignoring XFSZ turns a write past the
# size limit into an error, as on a full disk.
ENTER = """set -e
root=$1 name=$2 shell=$3; shift 3
hostname "$name"
mount --bind "$root/srv" /srv
mount --bind "$root/programs" /mnt
[ -z "$shell" ] || mount --bind "$shell" /bin/sh
mount --bind "$root/tmp" /tmp
cd /srv; umask 022; trap "" XFSZ
exec "$@"
"""
SUDO = """#!/bin/sh
[ -n "$SUDO_DENIAL" ] || exec "$@"
echo "Alpacon denied this sudo command ($SUDO_DENIAL)." >&2
exit 1
"""


@functools.cache
def can_isolate():
    if not shutil.which("unshare"):
        return False
    return subprocess.run([*ISOLATE, *DROP_PRIVILEGES, "true"], capture_output=True).returncode == 0


class RealHost:
    """A simulator.host.Machine, with `put`, `get` and `local` for tests."""

    is_real = True

    def __init__(self, host, root, busybox=False):
        self.host, self.root, self.busybox = host, root, busybox
        self._processes = set()
        for folder in ("srv", "tmp", "programs"):
            (root / folder).mkdir(parents=True)
            (root / folder).chmod(0o755)
            os.chown(root / folder, UID, GID)
        if busybox:
            for applet in subprocess.check_output([BUSYBOX, "--list"], text=True).split():
                (root / "programs" / applet).symlink_to(BUSYBOX)
        (root / "programs/sudo").write_text(SUDO)
        (root / "programs/sudo").chmod(0o755)
        host.machine = self

    def local(self, path, follow=True):
        """Where a path of this host really lies. Links lead where they would on the host."""
        found, names = self.root, os.path.normpath(path).strip("/").split("/")
        for position, name in enumerate(names, 1):
            found /= name
            if found.is_symlink() and (follow or position < len(names)):
                found = self.local(Path("/", found.parent.relative_to(self.root), found.readlink()))
        return found

    def put(self, path, content, mode=0o644, as_root=False):
        """Make a file and its folders. `as_root` leaves them to root, if the tests run as root."""
        assert path.startswith(("/srv/", "/tmp/")), "a host has only /srv and /tmp to itself"
        target, owner = self.local(path), (-1, -1) if as_root else (UID, GID)
        for folder in reversed(target.parents):
            if not folder.exists():
                folder.mkdir()
                folder.chmod(0o755)
                os.chown(folder, *owner)
        target.write_bytes(content.encode() if isinstance(content, str) else content)
        os.chown(target, *owner)
        target.chmod(mode)
        return target

    def get(self, path):
        return self.local(path).read_bytes() if self.local(path).is_file() else None

    def stop(self):
        for process in list(self._processes):
            _kill_group(process)

    def _spawn(self, argv, env=None, room=None, **pipes):
        path = "/srv/bin:/mnt" if self.busybox else f"/srv/bin:/mnt:{SYSTEM_PATH}"
        variables = {"PATH": path, "HOME": "/srv", "LANG": "C.UTF-8"} | (env or {})
        shell = BUSYBOX if self.busybox else ""
        return subprocess.Popen(
            [
                *(*ISOLATE, "sh", "-c", ENTER, "enter", self.root, self.host.name, shell),
                *([] if room is None else ["prlimit", f"--fsize={room}"]),
                *DROP_PRIVILEGES,
                *("env", "-i", *(f"{name}={value}" for name, value in variables.items()), *argv),
            ],
            env={"PATH": SYSTEM_PATH},
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL} | pipes,
        )

    def run(self, argv, env, run, sudo_denial):
        env = env | {"SUDO_DENIAL": sudo_denial or ""}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = self._spawn(argv, env, self.host.room, **pipes)
        self._processes.add(process)
        reader = threading.Thread(target=_relay, args=(process.stdout, run), daemon=True)
        reader.start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        _kill_group(process)  # so `nohup job &` dies here
        self._processes.discard(process)
        reader.join(5)  # what left the group may hold the pipe for ever
        exit_code = process.wait()
        return exit_code if exit_code >= 0 else 128 - exit_code

    def _as_account(self, argv, room=None, **pipes):
        with self._spawn(argv, room=room, stderr=subprocess.PIPE, **pipes) as process:
            said = process.stderr.read().decode()
        if process.returncode:
            raise OSError(process.returncode, said.rpartition(": ")[2].strip())

    def exists(self, path):
        return self.local(path).exists()

    def files_under(self, path):
        if not (folder := self.local(path)).is_dir():
            return None
        files = sorted(file for file in folder.rglob("*") if not file.is_dir())
        return [str(Path(path, file.relative_to(folder))) for file in files]

    def read(self, path, into):
        declared = self.local(path).stat().st_size
        with into.open("wb") as copy:
            self._as_account(["cat", "--", path], stdout=copy)
        if (sent := into.stat().st_size) != declared:
            raise Failure(f"http: ContentLength={declared} with Body length {sent}")

    def write(self, path, source):
        if not path.startswith(("/srv/", "/tmp/")):
            raise PermissionError(13, "Permission denied")
        with source.open("rb") as content:
            argv = ["tee", "--", path]
            self._as_account(argv, self.host.room, stdin=content, stdout=subprocess.DEVNULL)

    def remove(self, path):
        target = self.local(path, follow=False)
        if target.is_symlink() or target.is_file():
            with _writable(target.parent):
                target.unlink()

    def plant(self, path, content):
        target = self.local(path)
        with _writable(target if target.exists() else next(filter(Path.exists, target.parents))):
            if target.exists():
                target.write_bytes(content)
            else:
                self.put(path, content, as_root=True)


@contextlib.contextmanager
def _writable(path):
    """What root may do regardless, the owner can do by changing the mode for a moment."""
    mode = path.stat().st_mode
    path.chmod(mode | 0o200)
    try:
        yield
    finally:
        path.chmod(mode)


def _relay(pipe, run):
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with pipe:
        while block := pipe.read1(CHUNK_CHARS):
            run.stream(decoder.decode(block))
    if rest := decoder.decode(b"", final=True):
        run.stream(rest)


def _kill_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def real_hosts(sim):
    """Gives a function that makes a named host real. No command is held until a test says so."""
    made = []
    with tempfile.TemporaryDirectory(prefix="alpacon-hosts-", ignore_cleanup_errors=True) as base:

        def make_real(name="web-01", busybox=False):
            if busybox and not BUSYBOX:
                pytest.skip("BusyBox is not installed")
            made.append(RealHost(sim.world.named(name), Path(base, name), busybox))
            return made[-1]

        sim.world.policy.holds = never
        try:
            yield make_real
        finally:
            for host in made:
                host.stop()


@pytest.fixture
def real_host(sim):
    if not can_isolate():
        pytest.skip("hosts with a real shell need Linux namespaces")
    with real_hosts(sim) as make_real:
        yield make_real
