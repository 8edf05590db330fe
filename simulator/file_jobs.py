"""The gateway's own file commands, on a make-believe host.

A script's first line names its job and gives its values. The job is then acted out, and reports
as the script would. tests/test_file_jobs.py holds the two to the same results.
"""

import base64
import bz2
import gzip
import hashlib
import io
import lzma
import posixpath
import re
import secrets
import shlex
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NoReturn, Protocol

from simulator.host import DEFAULT_ACCOUNT, Host, Run

_OPENING = "set -u && alpacon_gateway="
_MARK = "alpacon-gateway: "
_END = f"{_MARK}end of file\n".encode()
_ALWAYS_SENT = rb"alpacon-gateway: end of file$|-----(BEGIN|END) |: +[|>][-+0-9]*[^!-~]*$"
_UNPACKERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh9": bz2.decompress,
    b"\xfd7zX": lzma.decompress,
    b"\xff\xfe": lambda content: content.decode("utf-16").encode(),
    b"\xfe\xff": lambda content: content.decode("utf-16").encode(),
    b"\x28\xb5\x2f\xfd": lambda content: gzip.decompress(content[:2]),  # fails: it has no zstd
}
_CHANGED_AT = 1_790_000_000


def gateway_values(line: str) -> dict[str, str] | None:
    if not line.startswith(_OPENING):
        return None
    words = shlex.shlex(line.removeprefix("set -u && "), posix=True)
    words.whitespace_split, words.commenters = True, ""
    values = {}
    for word in words:
        name, is_assignment, value = word.partition("=")
        if not is_assignment:
            break
        values[name] = value
    return values


class Disk(Protocol):
    host: Host

    def paths(self) -> list[str]: ...
    def content(self, path: str) -> bytes | None: ...
    def files_under(self, path: str) -> list[str] | None: ...
    def plant(self, path: str, content: bytes) -> None: ...


class _Stopped(Exception):
    pass


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _text_lines(content: bytes) -> list[bytes]:
    unpack = next((how for start, how in _UNPACKERS.items() if content.startswith(start)), bytes)
    try:
        return (unpack(content).replace(b"\0", b"") + _END).split(b"\n")[:-1]
    except (OSError, EOFError, ValueError, lzma.LZMAError):
        return []


@dataclass
class FileJob:
    disk: Disk
    values: dict[str, str]
    env: dict[str, str]
    run: Run
    passes: Callable[[str], tuple[bool, str]]
    """Runs a caller's command: whether it exited 0, and its output."""

    def carry_out(self) -> None:
        jobs = {
            "excerpt": self._excerpt,
            "search": self._search,
            "list": self._list,
            "digest": self._digest,
            "stage": self._stage,
            "replace": self._replace,
            "unpack": self._unpack,
        }
        self._say("began")
        try:
            jobs[self.values["alpacon_gateway"]]()
        except _Stopped:
            self.run.exit_code = 1
        else:
            self._say("done")

    def _say(self, *words: object) -> None:
        self.run.output += f"{_MARK}{' '.join(map(str, words))}\n"

    def _stop(self, *words: object) -> NoReturn:
        self._say(*words)
        raise _Stopped

    def _print(self, printed: bytes) -> None:
        most = int(self.values["most"])
        kept = printed[-most:] if self.values.get("keep") == "tail" else printed[:most]
        self.run.output += f"{kept.decode(errors='replace')}\n"

    def _one_file(self) -> bytes:
        path = self.values["file"]
        if self.disk.files_under(path) is not None:
            self._stop("not_a_file")
        if (content := self.disk.content(path)) is None:
            self.run.output += f"ls: cannot access '{path}': No such file or directory\n"
            self._stop("unreachable")
        if path in self.disk.host.unreadable:
            self._stop("unreadable")
        return content

    def _matches(self, lines: list[bytes]) -> Iterator[tuple[int, bytes]]:
        if not (pattern := self.values["pattern"].encode()):
            yield from enumerate(lines, 1)
            return
        # In POSIX brackets a backslash and a [ stand for themselves.
        pattern = re.sub(
            rb"\\.|\[(\^?\]?[^\]]*)\]",
            lambda found: (
                b"[%s]" % re.sub(rb"[\\[&|~]", rb"\\\g<0>", found[1]) if found[1] else found[0]
            ),
            pattern,
        )
        flags = re.IGNORECASE if "i" in self.values["options"] else 0
        wanted, context = (
            re.compile(pattern + b"|" + _ALWAYS_SENT, flags),
            int(self.values["context"]),
        )
        lines = [re.sub(rb"\x1b\[[0-9;]*[A-Za-z]", b"", x) if b"\x1b" in x else x for x in lines]
        found = [at for at, line in enumerate(lines) if wanted.search(line)]
        near = {at + step for at in found for step in range(-context - 1, context + 1)}
        yield from ((at + 1, lines[at]) for at in sorted(near) if 0 <= at < len(lines))

    def _excerpt(self) -> None:
        content = self._one_file()
        first, count, tail, lead = (int(self.values[n]) for n in ("first", "count", "tail", "lead"))
        lines = _text_lines(content)
        total = len(lines) - (lines[-1:] == [_END[:-1]])
        first = max(total - tail + 1, 1) if tail else first
        before = max(first - lead - 1, 0)
        is_counted = tail or not self.values["pattern"]
        self._say("file", len(content), before, total if is_counted else -1, 0, content[:16].hex())
        printed = []
        for number, line in self._matches(lines[before:]):
            if count and number + before >= first + count:
                printed.append(f"{_MARK}end of range\n".encode())
                break
            numbered = b"%d:%s" % (number, line)
            printed.append((numbered[:300] if number + before < first else numbered) + b"\n")
        self._print(b"".join(printed))

    def _named(self) -> list[str]:
        """The files and folders that the path, folder or glob stands for."""
        path = self.values["path"]
        if self.disk.files_under(path) is not None:
            path = f"{path.rstrip('/')}/*"
        wanted = path.split("/")
        starts = {"/".join(found.split("/")[: len(wanted)]) for found in self.disk.paths()}
        return sorted(
            start
            for start in starts
            if start.count("/") == path.count("/")
            and (start == path or all(map(fnmatchcase, start.split("/"), wanted)))
        )

    def _search(self) -> None:
        printed = []
        for path in self._named():
            if path in self.disk.host.unreadable:
                printed.append(f"{_MARK}unreadable {path}\n".encode())
            elif (content := self.disk.content(path)) is not None:
                printed.append(f"{_MARK}file {content[:16].hex()} {path}\n".encode())
                printed += [b"%d:%s\n" % found for found in self._matches(_text_lines(content))]
        self._print(b"".join(printed) + f"{_MARK}searched\n".encode())

    def _owner(self, path: str) -> str:
        return "root" if path in self.disk.host.unwritable else DEFAULT_ACCOUNT

    def _list(self) -> None:
        rows = []
        for path in self._named():
            content, owner = self.disk.content(path), self._owner(path)
            mode, size = ("drwxr-xr-x", 4096) if content is None else ("-rw-r--r--", len(content))
            rows.append(f"{mode} {owner} {owner} {size} {_CHANGED_AT} {path}\n")
        self._print("".join(rows).encode())

    def _digest(self) -> None:
        content, owner = self._one_file(), self._owner(self.values["file"])
        self._say("file", len(content), 644, f"{owner}:{owner}", _sha256(content), "-")

    def _stage(self) -> None:
        stage = f"/tmp/alpacon-gateway.stage.{self.values['target']}.{secrets.token_hex(3)}"
        self.disk.host.folders.add(stage)
        self._say("stage", stage)

    def _take_stage(self) -> bytes | None:
        """The staged bytes. Every stage for this path is gone afterwards."""
        host, staged = self.disk.host, self.disk.content(f"{self.values['stage']}/new")
        ours = f"/tmp/alpacon-gateway.stage.{self.values['target']}."
        host.folders -= {folder for folder in host.folders if folder.startswith(ours)}
        for path in [path for path in host.files if path.startswith(ours)]:
            del host.files[path]
        return staged

    def _check_arrived(self, new: bytes | None) -> bytes:
        if new is None:
            self._stop("overtaken")
        if self.disk.host.room is not None and len(new) > self.disk.host.room:
            self.run.output += "write error: No space left on device\n"
            self._stop("no_room")
        if _sha256(new) != self.values["wanted"]:
            self._stop("garbled")
        return new

    def _replace(self) -> None:
        path, expected = self.values["file"], self.values["expected"]
        old, new = self.disk.content(path), self._take_stage()
        if self.disk.files_under(path) is not None:
            self._stop("not_a_file")
        if path in self.disk.host.unwritable | self.disk.host.unreadable:
            self._stop("not_writable")
        if expected != "any" and (found := old is not None and _sha256(old)) != expected:
            self._stop("already" if found == self.values["wanted"] else "changed")
        if not self.values["stage"]:
            kept = old or b""
            start = kept[: int(self.values["keep_first"])]
            end = kept[len(kept) - int(self.values["keep_last"]) :]
            new = start + base64.b64decode(self.env.get("NEW_BYTES", "")) + end
        new = self._check_arrived(new)
        if self.disk.files_under(posixpath.dirname(path)) is None:
            self._stop("not_written")
        self.disk.plant(path, new)
        is_valid, said = self.passes(self.values["validate"])
        if old is not None and not is_valid:
            self.run.output += "".join(f"| {line}\n" for line in said.splitlines())
            self.disk.plant(path, old)
            self._stop("invalid")

    def _unpack(self) -> None:
        folder, archive = self.values["folder"], self._check_arrived(self._take_stage())
        with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
            opened = {entry.name: packed.extractfile(entry) for entry in packed}
            files = {name: file.read() for name, file in opened.items() if file}
        if self.disk.files_under(posixpath.dirname(folder)) is None:
            self._stop("not_written")
        taken = [name for name in files if self.disk.content(f"{folder}/{name}") is not None]
        if taken and self.values["overwrite"] == "no":
            for name in taken:
                self._say("exists", name)
            self._stop("taken")
        self.disk.host.folders.add(folder)
        for name, content in files.items():
            if f"{folder}/{name}" in self.disk.host.unwritable:
                self._say("refused", name)
                self.run.exit_code = 1
            else:
                self.disk.plant(f"{folder}/{name}", content)
