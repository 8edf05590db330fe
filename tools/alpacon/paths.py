"""Paths on a host."""

import re
from typing import Annotated

from utils.handler.params import must

_UNSAFE_IN_PATH = re.compile(r"\.\.[/\\]|[/\\]\.[/\\]|[/\\]\.\.\Z|[\x00<>|*?]")

RemotePath = Annotated[
    str,
    must(lambda path: path.startswith("/"), "must be an absolute path, starting with /"),
    must(lambda path: len(path) <= 4096, "must be at most 4,096 characters"),
    must(lambda path: not _UNSAFE_IN_PATH.search(path), "must hold no ../, /./ or any of <>|*?"),
]
