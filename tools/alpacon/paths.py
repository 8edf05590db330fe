"""Paths on a host."""

import re
from typing import Annotated

from pydantic import AfterValidator

from utils.handler.params import must

_LEAVES_ITS_FOLDER = re.compile(r"\.\.[/\\]|[/\\]\.[/\\]|[/\\]\.\.\Z|[\x00<>|]")
_ON_A_DRIVE = re.compile(r"/?[A-Za-z]:[/\\]")


def is_windows(path: str) -> bool:
    return bool(_ON_A_DRIVE.match(path))


def is_glob(path: str) -> bool:
    return not set(path).isdisjoint("*?[")


def _as_sent(path: str) -> str:
    """Alpacon takes `C:\\app\\web.config` as `/C:/app/web.config`."""
    return "/" + path.replace("\\", "/").removeprefix("/") if is_windows(path) else path


RemoteGlob = Annotated[
    str,
    AfterValidator(_as_sent),
    must(lambda path: path.startswith("/"), "must be an absolute path, starting with / or C:\\"),
    must(lambda path: len(path) <= 4096, "must be at most 4,096 characters"),
    must(lambda path: not _LEAVES_ITS_FOLDER.search(path), "must hold no ../, /./ or any of <>|"),
]
RemotePath = Annotated[
    RemoteGlob, must(lambda path: set(path).isdisjoint("*?"), "must name one path, without * or ?")
]
RemoteFile = Annotated[RemotePath, must(lambda path: not path.endswith("/"), "must name a file")]
FileOrGlob = Annotated[RemoteGlob, "A file, folder or glob"]
