"""A make-believe shell and file system. It knows a few commands by heart and runs none."""

import gzip
import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from simulator.world import Host

MAX_OUTPUT_CHARS = 80 * 2**20


@dataclass
class Run:
    output: str = ""
    exit_code: int = 0
    seconds: float = 0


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
    return _stock_files(host.trouble) | host.files


def read_file(host: Host, path: str) -> bytes | None:
    content = files_of(host).get(path)
    return content.read_bytes() if isinstance(content, Path) else content


def interpret(host: Host, script: str, may_sudo: bool) -> Run:
    """Understands `;`, `&&` and newlines."""
    run = Run()
    for joint, line in re.findall(r"(^|;|&&|\n)((?:(?!&&)[^;\n])*)", script):
        if joint == "&&" and run.exit_code:
            continue
        try:
            words = shlex.split(line, comments=True)
            if not words:
                continue
            output, run.exit_code = _builtin(host, words, run, may_sudo)
        except (ValueError, IndexError):
            words, output, run.exit_code = [""], "sh: syntax error\n", 2
        run.output += output
        if words[0] == "exit":
            break
    return run


def _builtin(host: Host, words: list[str], run: Run, may_sudo: bool) -> tuple[str, int]:
    match words:
        case ["sudo", *rest] if may_sudo:
            return _builtin(host, rest, run, may_sudo)
        case ["sudo", *_]:
            return "Alpacon denied this sudo command (SUDO_NO_WORKSESSION_POLICY).\n", 1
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
        case ["df", *_]:
            used = 97 if host.trouble == "disk" else 41
            header = "Filesystem  Size  Used Avail Use% Mounted on"
            return f"{header}\n/dev/sda1   100G   {used}G  {100 - used:3}G  {used}% /\n", 0
        case ["hostname"]:
            return f"{host.record['name']}\n", 0
        case ["whoami"]:
            return "operator\n", 0
        case ["uname", *_]:
            return "Linux 6.8.0 x86_64\n", 0
        case ["uptime"]:
            return "up 41 days,  3:07,  0 users,  load average: 0.42, 0.38, 0.35\n", 0
    known = "cat, df, echo, exit, hostname, seq, sleep, sudo, systemctl, uname, uptime, whoami"
    return f"sh: {words[0]}: not found (this simulated host knows: {known})\n", 127
