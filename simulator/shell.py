"""A make-believe shell and file system. It knows a few commands by heart and runs none."""

import errno
import gzip
import os
import posixpath
import re
import shlex
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from simulator.file_jobs import FileJob, gateway_values
from simulator.host import Host, Run

__all__ = ["MakeBelieve", "Run", "files_of", "read_file"]

MAX_OUTPUT_CHARS = 80 * 2**20
USUAL_FOLDERS = ("/home/operator", "/opt", "/root", "/srv", "/tmp", "/usr/local/bin", "/var/tmp")


@cache
def _stock_files(trouble: str | None) -> dict[str, bytes | Path]:
    lines = [f"app[812]: INFO request {n} served in {n % 40 + 3} ms" for n in range(1, 2001)]
    if trouble in ("disk", "memory"):
        cause = "No space left on device" if trouble == "disk" else "Cannot allocate memory"
        lines[1700::100] = [f"app[812]: ERROR write failed: {cause}"] * 3
    log = "".join(f"{line}\n" for line in lines).encode()
    return {
        "/etc/os-release": b'NAME="Ubuntu"\nVERSION_ID="24.04"\n',
        "/etc/app/app.conf": b"[server]\nport = 8080\nworkers = 4\nlog_level = debug\n",
        "/var/log/app.log": log,
        "/var/log/app.log.1.gz": gzip.compress(log),
        "/usr/bin/app": b"\x7fELF\x02\x01\x01\x00" * 64,
    }


def files_of(host: Host) -> dict[str, bytes | Path]:
    stock = _stock_files(host.trouble)
    return {path: stock[path] for path in stock if path not in host.removed} | host.files


def read_file(host: Host, path: str) -> bytes | None:
    content = files_of(host).get(path)
    return content.read_bytes() if isinstance(content, Path) else content


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


@dataclass
class MakeBelieve:
    """The machine of a host that has no other."""

    host: Host
    is_real: bool = False

    def run(self, argv: list[str], env: dict[str, str], run: Run, sudo_denial: str | None) -> int:
        match argv:
            case ["/bin/sh", "-c", line] if values := gateway_values(line):

                def passes(command: str) -> tuple[bool, str]:
                    checked = Run()
                    _interpret(self.host, command, checked, sudo_denial)
                    return not checked.exit_code, checked.output

                FileJob(self, values, env, run, passes).carry_out()
            case ["/bin/sh" | "sh", "-c", script, *_]:
                _interpret(self.host, script, run, sudo_denial)
            case [program, path, *_] if program[0] == "/" and (file := read_file(self.host, path)):
                _interpret(self.host, file.decode(errors="replace"), run, sudo_denial)
            case _:
                _interpret(self.host, shlex.join(argv), run, sudo_denial)
        return run.exit_code

    def paths(self) -> list[str]:
        return sorted(files_of(self.host))

    def content(self, path: str) -> bytes | None:
        return read_file(self.host, path)

    def exists(self, path: str) -> bool:
        return path in files_of(self.host) or self.files_under(path) is not None

    def files_under(self, path: str) -> list[str] | None:
        inside = f"{path.rstrip('/')}/"
        found = [file for file in files_of(self.host) if file.startswith(inside)]
        folders = (*USUAL_FOLDERS, *self.host.folders)
        return found if found or any(f"{name}/".startswith(inside) for name in folders) else None

    def read(self, path: str, into: Path) -> None:
        if (content := files_of(self.host).get(path)) is None:
            raise _error(errno.ENOENT)
        if path in self.host.unreadable:
            raise _error(errno.EACCES)
        if isinstance(content, Path):
            shutil.copyfile(content, into)
        else:
            into.write_bytes(content)

    def write(self, path: str, source: Path) -> None:
        if self.files_under(posixpath.dirname(path)) is None:
            raise _error(errno.ENOENT)
        if self.files_under(path) is not None:
            raise _error(errno.EISDIR)
        if path in self.host.unwritable:
            raise _error(errno.EACCES)
        if self.host.room is not None and source.stat().st_size > self.host.room:
            raise _error(errno.ENOSPC)
        self.host.files[path] = source

    def remove(self, path: str) -> None:
        if path in files_of(self.host):
            self.host.files.pop(path, None)
            self.host.removed.add(path)
            self.host.folders.add(posixpath.dirname(path))

    def plant(self, path: str, content: bytes) -> None:
        self.host.files[path] = content


def _interpret(host: Host, script: str, run: Run, sudo_denial: str | None) -> None:
    """Understands `;`, `&&` and newlines."""
    for joint, line in re.findall(r"(^|;|&&|\n)((?:(?!&&)[^;\n])*)", script):
        if joint == "&&" and run.exit_code:
            continue
        try:
            words = shlex.split(line, comments=True)
            if not words:
                continue
            output, run.exit_code = _builtin(host, words, run, sudo_denial)
        except (ValueError, IndexError):
            words, output, run.exit_code = [""], "sh: syntax error\n", 2
        run.output += output
        if words[0] == "exit":
            break


def _builtin(host: Host, words: list[str], run: Run, sudo_denial: str | None) -> tuple[str, int]:
    match words:
        case ["sudo", *rest] if sudo_denial is None:
            return _builtin(host, rest, run, sudo_denial)
        case ["sudo", *_]:
            return f"Alpacon denied this sudo command ({sudo_denial}).\n", 1
        case ["echo", *rest]:
            return " ".join(rest) + "\n", 0
        case ["sleep", seconds]:
            run.seconds += float(seconds)
            return "", 0
        case ["exit", code]:
            return "", int(code)
        case ["true"] | ["false"] | ["rm", *_] | ["systemctl", "restart" | "stop" | "reload", _]:
            return "", int(words == ["false"])
        case ["seq", last]:
            return "".join(f"{n}\n" for n in range(1, min(int(last), 8_000_000) + 1)), 0
        case ["yes", text, "|", "head", "-c", size]:
            length = min(int(size), MAX_OUTPUT_CHARS)
            return (f"{text}\n" * (length // (len(text) + 1) + 1))[:length], 0
        case ["cat", path]:
            content = read_file(host, path)
            if content is None:
                return f"cat: {path}: No such file or directory\n", 1
            return content.decode(errors="replace"), 0
        case ["systemctl", "is-active", _]:
            return ("failed\n", 3) if host.trouble == "memory" else ("active\n", 0)
        case ["systemctl", "status", unit]:
            if host.trouble == "memory":
                return f"{unit}.service\n   Active: failed (Result: oom-kill)\n", 3
            pid = 700 + sum(host.name.encode())
            return f"{unit}.service\n   Active: active (running)\n Main PID: {pid} ({unit})\n", 0
        case ["df", *_]:
            used = 97 if host.trouble == "disk" else 41
            header = "Filesystem  Size  Used Avail Use% Mounted on"
            return f"{header}\n/dev/sda1   100G   {used}G  {100 - used:3}G  {used}% /\n", 0
        case ["app", "--check-config"]:
            config = (read_file(host, "/etc/app/app.conf") or b"").decode(errors="replace")
            if re.search(r"(?m)^workers = [1-9]\d*$", config):
                return "configuration is valid\n", 0
            return "/etc/app/app.conf: workers must be a number above 0\n", 1
        case ["hostname"]:
            return f"{host.record['name']}\n", 0
        case ["whoami"]:
            return "operator\n", 0
        case ["uname", *_]:
            return "Linux 6.8.0 x86_64\n", 0
        case ["uptime"]:
            return "up 41 days,  3:07,  0 users,  load average: 0.42, 0.38, 0.35\n", 0
    known = (
        "app --check-config, cat, df, echo, exit, hostname, seq, sleep, sudo, systemctl, uname, "
        "uptime, whoami"
    )
    return f"sh: {words[0]}: not found (this simulated host knows: {known})\n", 127
