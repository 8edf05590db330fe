"""Local folders as archives, without the files that should not leave this machine unasked."""

import os
import re
import tarfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from utils.errors import InvalidArgument, Refused, TooLarge
from utils.transfers.confinement import Confinement
from utils.transfers.local import as_transfer_failure, printable

MAX_FOLDER_ENTRIES = 100_000

_SECRET_NAME = re.compile(
    r"""(?:/\.env(?:\.[^/]*)?|\.env|/\.envrc|/\.htpasswd
    |\.(?:key|p12|pfx|jks|keystore|ppk|kdbx|keytab|tfvars)|\.tfstate(?:\.[^/]*)?
    |/\.git/(?:modules/.*/)?config|/(?:secrets?|credentials)\.(?:json|ya?ml|toml)|/kubeconfig)
    (?<!\.example)(?<!\.sample)(?<!\.template)(?<!\.dist)\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?:\s|\\n)+\S{20}")
_SNIFFED_BYTES = 16_384


def holds_secrets(path: Path, name: str = "") -> bool:
    """By its own name, by that of the link which leads to it, or by a private key inside."""
    if _SECRET_NAME.search(path.as_posix()) or _SECRET_NAME.search(f"/{name}"):
        return True
    with as_transfer_failure(path), path.open("rb") as file:
        return bool(_PRIVATE_KEY.search(file.read(_SNIFFED_BYTES)))


def check_name(name: str, argument: str) -> str:
    if printable(name) != name or not set(name).isdisjoint("\n\r"):
        problem = f"has a name that is not UTF-8 on one line: {printable(name)!r}. Rename it"
        raise InvalidArgument(argument, problem)
    return name


@dataclass
class Contents:
    """Each mapping is from a name inside the folder to the real path."""

    plain: dict[str, Path] = field(default_factory=dict)
    secret: dict[str, Path] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """Credential stores, links to folders or to what is not allowed, and devices."""


def contents_of(folder: Path, confinement: Confinement) -> Contents:
    contents, entries = Contents(), 0

    def fail(error: OSError) -> None:
        raise error

    with as_transfer_failure(folder):
        for parent, folders, files in os.walk(folder, onerror=fail):
            for path in [Path(parent, name) for name in sorted(folders + files)]:
                if (entries := entries + 1) > MAX_FOLDER_ENTRIES:
                    raise TooLarge(f"The folder is over the limit of {MAX_FOLDER_ENTRIES:,} files.")
                name = check_name(path.relative_to(folder).as_posix(), "local_file_path")
                if (real := _sendable(path, confinement)) is None:
                    contents.left_out.append(name)
                    if path.name in folders:
                        folders.remove(path.name)
                elif real.is_file() and holds_secrets(real, name):
                    contents.secret[name] = real
                else:
                    contents.plain[name] = real
    return contents


def _sendable(path: Path, confinement: Confinement) -> Path | None:
    if not (path.is_file() or (path.is_dir() and not path.is_symlink())):
        return None
    try:
        return confinement.check(path)
    except Refused:
        return None


def pack_zip(entries: Mapping[str, Path], archive: Path) -> None:
    """For the agent to unpack."""
    with (
        as_transfer_failure(archive),
        zipfile.ZipFile(
            archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as packed,
    ):
        for name, path in entries.items():
            packed.write(path, name)


def pack_tar(entries: Mapping[str, Path], archive: Path) -> None:
    """For the gateway's own command to unpack, as the account: every host has tar."""

    def ownerless(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if entry.isdir() else entry.mode & 0o755 | 0o600
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mode = 0, 0, "", "", mode
        return entry

    with (
        as_transfer_failure(archive),
        tarfile.open(
            archive, "w:gz", compresslevel=1, format=tarfile.GNU_FORMAT, dereference=True
        ) as packed,
    ):
        for name, path in entries.items():
            packed.add(path, name, recursive=False, filter=ownerless)
