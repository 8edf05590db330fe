"""`cp`: files and folders to a host, or from one."""

import os
import posixpath
import re
import tempfile
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from utils.cli import options
from utils.cli.assembly import Program
from utils.cli.shell import exit_codes
from utils.cli.shell.shell import Shell
from utils.cli.shell.suggestions import host_prefixes
from utils.errors import TransferFailed
from utils.shaping.values import Json

# As in scp, a colon after a slash belongs to a local name.
_REMOTE = re.compile(r"(?:([^@:/\\]+)@)?([^:/\\]+):(.*)", re.DOTALL)


@dataclass(frozen=True)
class Remote:
    username: str | None
    host: str
    path: str

    def arguments(self, transfer: Json) -> Json:
        username = self.username or transfer["username"]
        return transfer | {"host": self.host, "remote_file_path": self.path, "username": username}


def _remote(text: str) -> Remote | None:
    match = None if os.path.splitdrive(text)[0] else _REMOTE.fullmatch(text)
    if match and not match[3].startswith("/"):
        raise click.UsageError(f"Give {text} as one host and an absolute path: HOST:/PATH.")
    return Remote(*match.groups()) if match else None


@click.command("cp")
@click.argument(
    "sources", nargs=-1, required=True, metavar="SOURCE...", shell_complete=host_prefixes
)
@click.argument("target")
@click.option("-r", "--recursive", is_flag=True, help="Copy folders.")
@options.switch("-f", "--force", "allow_overwrite", help="Replace a file that exists.")
@options.switch("--unsafe-writes", help="Replace a host's file even if a failure could lose it.")
@options.acting_as
@options.timeout
@options.yes
@options.workspace
@click.pass_obj
def copy(
    program: Program,
    /,
    sources: tuple[str, ...],
    target: str,
    recursive: bool,
    yes: bool,
    workspace: str | None,
    region: str | None,
    **transfer: Any,
) -> None:
    """Copy files to a host or from one. A host's side is [ACCOUNT@]HOST:/PATH.

    \b
      cp nginx.conf web-01:/tmp/      end with / to copy into a host's folder
      cp web-01:/var/log/syslog .
    """
    destination, origins = _remote(target), [_remote(source) for source in sources]
    if any(bool(origin) == bool(destination) for origin in origins):
        raise click.UsageError("One side must be HOST:/PATH, and the other local.")
    if destination:
        local_paths = [Path(source).absolute() for source in sources]
        if not recursive and (folder := next(filter(Path.is_dir, local_paths), None)):
            raise click.UsageError(f"{folder} is a folder: add -r.")
        if len(sources) > 1:
            destination = replace(destination, path=posixpath.join(destination.path, ""))
    else:
        local_paths = [_landing(origin, target, len(sources)) for origin in origins if origin]
    if len({path.name for path in local_paths}) < len(local_paths):
        raise click.UsageError("Two sources have the same name, so one would be lost.")

    # Folders are confined because a model picks the path. Here a person has typed it.
    allowed = (*program.flags["allow_path"], *(path.resolve().parent for path in local_paths))
    program = replace(program, flags=program.flags | {"allow_path": allowed})
    shell = Shell(program, yes, workspace, region)

    async def job() -> int:
        codes = []
        for origin, local in zip(origins, local_paths, strict=True):
            if destination:
                arguments = destination.arguments(transfer)
                done = await shell.call(
                    "webftp_upload_file", local_file_path=str(local), **arguments
                )
            elif origin:
                done = await _download(shell, origin.arguments(transfer), local, recursive)
            codes.append(_report(shell, done))
        return next(filter(None, codes), 0)

    shell.exit_after(job)


def _landing(origin: Remote, target: str, count: int) -> Path:
    path = Path(target).absolute()
    if path.is_dir():
        return path / (posixpath.basename(origin.path.rstrip("/")) or origin.host)
    if count > 1 or target.endswith(("/", os.sep)):
        raise click.UsageError(f"{target} is not a folder.")
    return path


async def _download(shell: Shell, arguments: Json, local: Path, recursive: bool) -> Json:
    arguments = arguments | {"unsafe_writes": None}
    if not recursive:
        return await shell.call("webftp_download_file", local_file_path=str(local), **arguments)
    if local.exists():
        raise TransferFailed(f"{local} exists, and a folder is never merged into another.")
    try:
        with tempfile.TemporaryDirectory(prefix=".alpacon-", dir=local.parent) as scratch:
            archive = Path(scratch, "folder.zip")
            arguments |= {"local_file_path": str(archive), "resource_type": "folder"}
            done = await shell.call("webftp_download_file", **arguments)
            if done["status"] == "success":
                name = posixpath.basename(arguments["remote_file_path"].rstrip("/"))
                _unpack(archive, name).rename(local)
    except OSError as error:
        raise TransferFailed(f"{local}: {error.strerror}.") from None
    except zipfile.BadZipFile:
        raise TransferFailed("The host sent no folder. Copy a file without -r.") from None
    return done


def _unpack(archive: Path, name: str) -> Path:
    """Beside the archive. `extract` keeps every member inside, and makes no links."""
    unpacked = archive.with_suffix("")
    unpacked.mkdir()
    with zipfile.ZipFile(archive) as packed:
        for member in packed.infolist():
            path = Path(packed.extract(member, unpacked))
            if (mode := member.external_attr >> 16 & 0o755) and not member.is_dir():
                path.chmod(mode)
    return unpacked / name if list(unpacked.iterdir()) == [unpacked / name] else unpacked


def _report(shell: Shell, envelope: Json) -> int:
    if envelope["status"] != "success":
        shell.complain(envelope)
        for key in ("file_id", "command_id", "run_id", "resume"):
            if key in envelope:
                shell.screen.say(f"  {key}: {envelope[key]}")
        return exit_codes.of_result(envelope)
    if note := envelope.get("note"):
        shell.screen.say(note, "yellow")
    if left_out := envelope["data"].get("left_out"):
        shell.screen.say(f"Not copied, being no plain files: {', '.join(left_out)}", "yellow")
        return exit_codes.NOT_EXACT
    return 0
