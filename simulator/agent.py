"""How the host's agent runs commands and moves files, with the real one's hazards."""

import posixpath
import re
import tempfile
import zipfile
from pathlib import Path

from pydantic_core import from_json

from simulator.host import DEFAULT_ACCOUNT, Host, Machine, Run
from simulator.shell import MakeBelieve
from simulator.web import Json

STORAGE_REFUSED = "You do not have permission to read on the directory. or directory does not exist"
MAX_SCRIPT_BYTES = 65_536


class Failure(Exception):
    """The agent gives up, with what it reports as the result."""

    def __init__(self, message: str, phase: str | None = None) -> None:
        self.message, self.phase = message, phase


def machine_of(host: Host) -> Machine:
    return host.machine or MakeBelieve(host)


def can_parse(record: Json) -> bool:
    """What the agent cannot parse, it acknowledges and then drops."""
    if not all(isinstance(value, str) for value in (record.get("env") or {}).values()):
        return False
    try:
        return not record.get("data") or isinstance(from_json(record["data"]), dict)
    except (TypeError, ValueError):
        return False


def check_account(host: Host, record: Json) -> None:
    account, group = record.get("username") or DEFAULT_ACCOUNT, record.get("groupname")
    if account not in host.accounts:
        raise Failure(f"there is no corresponding {account} username in this server")
    if group and not any(group in groups for groups in host.accounts.values()):
        raise Failure(f"there is no corresponding {group} groupname in this server")
    if group and group not in host.accounts[account]:
        raise Failure(f"groupname {group} is not in the group list of {account}")


def check_command(host: Host, record: Json) -> None:
    """All that can fail before a process starts."""
    if record["shell"] == "osquery":
        raise Failure("Invalid command shell argument.")
    check_account(host, record)
    if not (file := record.get("file")):
        return
    try:
        on_host = _content(machine_of(host), file["path"])
    except OSError as error:
        raise Failure(_said("open", file["path"], error), "file_open_failed") from None
    if len(on_host) > MAX_SCRIPT_BYTES:
        raise Failure("The file is too large.", "file_too_large")
    if on_host != file["content"].encode():
        raise Failure("The file differs from what was reviewed.", "file_hash_mismatch")


def execute(host: Host, record: Json, run: Run, sudo_denial: str | None) -> int:
    machine, env = machine_of(host), record.get("env") or {}
    if file := record.get("file"):
        argv = [file["interpreter"], file["path"], *file.get("args", ())]
        return machine.run(argv, env, run, sudo_denial)
    if host.has_shell:
        return machine.run(["/bin/sh", "-c", record["line"]], env, run, sudo_denial)
    exit_code, argv = 0, []
    for word in [*record["line"].split(), ";"]:
        if word not in ("&&", "||", ";"):
            variable = re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", word)
            argv.append(env.get(variable[1] or variable[2], word) if variable else word)
        elif argv:
            exit_code, argv = machine.run(argv, env, run, sudo_denial), []
            if word == ("&&" if exit_code else "||"):
                break
    return exit_code


def receive(host: Host, upload: Json, blob: Path) -> None:
    """Write an upload in place. If that fails, the target is deleted, whatever it held."""
    machine, path = machine_of(host), upload["path"]
    check_account(host, upload)
    if path.endswith("/"):
        path += upload["name"]
    if ".." in path:
        raise Failure(f"invalid path: {path}")
    if not blob.exists():
        raise Failure("The file is not in storage.")
    if machine.exists(path) and not upload.get("allow_overwrite"):
        raise Failure(f"{path} already exists.")
    try:
        machine.write(path, blob)
    except OSError as error:
        machine.remove(path)
        raise Failure(_said("write", path, error)) from None
    if upload.get("allow_unzip") and zipfile.is_zipfile(blob):
        with zipfile.ZipFile(blob) as archive:
            for name in archive.namelist():
                if ".." in name or name.startswith("/"):
                    raise Failure(f"invalid path in the archive: {name}")
                if not name.endswith("/"):
                    machine.plant(posixpath.join(posixpath.dirname(path), name), archive.read(name))
        machine.remove(path)


def hand_over(host: Host, download: Json, blob: Path) -> None:
    """Copy what was asked for into storage. A folder arrives as a zip, however it was asked for."""
    machine, asked = machine_of(host), download["path"]
    check_account(host, download)
    if not isinstance(asked, str):
        _pack(machine, asked, blob)
    elif machine.files_under(asked) is not None:
        _pack(machine, [asked], blob)
    else:
        try:
            machine.read(asked, blob)
        except OSError as error:
            raise Failure(_said("open", asked, error)) from None
        size = blob.stat().st_size
        if asked in host.growing:
            raise Failure(f"http: ContentLength={size} with Body length {size + 64}")
        if not size:  # it is sent with no length, which storage refuses
            raise Failure(STORAGE_REFUSED)


def _pack(machine: Machine, asked: list[str], blob: Path) -> None:
    parent = posixpath.dirname(asked[0].rstrip("/")) or "/"
    with zipfile.ZipFile(blob, "w") as archive:
        for top in asked:
            below = machine.files_under(top)
            for path in [top] if below is None else below:
                try:
                    archive.writestr(posixpath.relpath(path, parent), _content(machine, path))
                except OSError as error:
                    raise Failure(_said("open", path, error)) from None


def _content(machine: Machine, path: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        machine.read(path, copy := Path(folder, "copy"))
        return copy.read_bytes()


def _said(verb: str, path: str, error: OSError) -> str:
    return f"{verb} {path}: {str(error.strerror).lower()}"
