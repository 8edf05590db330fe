"""Which local files a transfer may touch. Every path is judged after its links are resolved."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Self

from utils.config import token_file
from utils.config.settings import Settings
from utils.errors import InvalidArgument, Refused
from utils.journal.places import default_file

STORES = (
    *(".ssh", ".aws", ".gnupg", ".kube", ".azure", ".docker", ".oci", ".terraform.d"),
    *(".alpacon", ".alpacon-mcp", ".password-store", ".vault-token", ".git-credentials"),
    *(".netrc", "_netrc", ".pgpass", ".my.cnf", ".npmrc", ".pypirc", ".s3cfg", ".boto"),
    *(".config/gcloud", ".config/gh", ".config/op", ".config/rclone", "Library/Keychains"),
    *(".local/share/keyrings", ".local/state/alpacon-gateway", "config/token.json"),
    # MCP clients keep the gateway's variables, and so its tokens, in these.
    *(".claude", ".claude.json", ".mcp.json", ".codex", ".gemini", ".cursor/mcp.json"),
    *(".vscode/mcp.json", "claude_desktop_config.json"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"),
)
_MARKS = tuple(f"/{store.casefold()}/" for store in STORES)


@dataclass(frozen=True)
class Confinement:
    allowed: Sequence[Path]
    stores: frozenset[tuple[int, int]]
    """Credential files and folders by device and inode, which no link or spelling can disguise."""
    journals: tuple[str, ...]
    """How the paths of the journal's files begin, whether or not they exist yet."""

    @classmethod
    def of(cls, settings: Settings, roots: Sequence[Path]) -> Self:
        home = Path.home().resolve()
        folders = [folder.resolve() for folder in roots or [Path.cwd()]]
        too_wide = {home, *home.parents[-2:]}  # the root, and /home or /Users below it
        narrow = [folder for folder in folders if folder not in too_wide and folder.name]
        extra = [folder.expanduser().resolve() for folder in settings.allow_path]
        stores = [home / store for store in STORES]
        # A store's entries are often links into a dotfiles checkout.
        stores += [entry for store in stores for entry in store.glob("*")]
        stores += [token_file.LOCAL_FILE, *filter(None, [settings.config_file, settings.trace])]
        journals = _journal_paths(settings)
        stores.append(journals[0].parent)
        stores += [file for path in journals for file in path.parent.glob(f"{path.name}*")]
        allowed = [*(narrow or [(home / "Downloads").resolve()]), *extra]
        return cls(allowed, _identities(stores), tuple(str(p).casefold() for p in journals))

    def resolve(self, text: str, argument: str) -> Path:
        """The real path that a caller's text means, if a transfer may touch it."""
        try:
            return self.check(self.allowed[0] / _as_path(text, argument).expanduser())
        except (OSError, ValueError, RuntimeError):
            raise InvalidArgument(argument, "is not a usable local path") from None

    def check(self, path: Path) -> Path:
        real = path.resolve()
        named = any(mark in f"{p.as_posix().casefold()}/" for p in (path, real) for mark in _MARKS)
        named = named or str(real).casefold().startswith(self.journals)
        if named or not self.stores.isdisjoint(_identities([real, *real.parents])):
            raise Refused(
                f"{path} is in a credential store, which transfers never touch.",
                code="protected_path",
                next_action="Do not work around this. Leave the file out.",
            )
        if not any(real.is_relative_to(folder) for folder in self.allowed):
            raise Refused(
                f"{real} is outside the allowed folders: {', '.join(map(str, self.allowed))}.",
                code="path_not_allowed",
                next_action="Use one of them, or have a person add --allow-path.",
            )
        return real


def _journal_paths(settings: Settings) -> list[Path]:
    """SQLite keeps more files beside the journal, under longer names."""
    usual = default_file().resolve()
    named = settings.journal.get_secret_value() if settings.journal else ""
    if not named or "://" in named:
        return [usual]
    path = Path(named).expanduser().resolve()
    return [usual, path / usual.name if path.is_dir() else path]


def _identities(paths: Iterable[Path]) -> frozenset[tuple[int, int]]:
    found = set()
    for path in paths:
        with contextlib.suppress(OSError):
            status = path.expanduser().stat()
            found.add((status.st_dev, status.st_ino))
    return frozenset(found)


def _as_path(text: str, argument: str) -> Path:
    text = text.strip().strip('"')  # Explorer's "Copy as path" adds quotes
    if not text:
        raise InvalidArgument(argument, "must not be blank")
    if os.name == "nt" or text.startswith("/"):
        return Path(text)
    windows = PureWindowsPath(text)
    if not windows.is_absolute():
        return Path(text.replace("\\", "/"))
    mounted = Path("/mnt", windows.drive[0].lower())  # where WSL shows a drive
    if not windows.drive.endswith(":") or not mounted.is_dir():
        raise InvalidArgument(argument, "is a Windows path, and this machine has no such drive")
    return mounted.joinpath(*windows.parts[1:])
