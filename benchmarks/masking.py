"""What masking costs, and what it hides in files that hold no real secret.

    python -m benchmarks.masking            # time
    python -m benchmarks.masking FOLDER...  # each masked line of the settings and logs in there

A folder is, say, a Debian package unpacked with `dpkg-deb -x`. Read the lines to judge them.
"""

import asyncio
import gzip
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from utils.shaping.clean import Cleaner, visible

_SETTINGS = re.compile(r"/etc/|/examples?/|\.(conf|cnf|cfg|ini|ya?ml|toml|xml|properties|sample)\b")
_LOGS = re.compile(r"/logs?/|\.log\b")
_LOG_LINES = (
    'web-01 nginx: 192.0.2.7 "GET /api/items?page=2 HTTP/1.1" 200 5120 "-" "Mozilla/5.0 (X11)"\n'
    "web-01 sshd[812]: Failed password for root from 192.0.2.9 port 50312 ssh2\n"
    '{"level":"info","request":"3f2b8c1e-7a4d-4e9b-8c21-5d6f7a8b9c0d","message":"cache miss"}\n'
)


def texts(folders: list[str]) -> Iterator[tuple[str, Path, str]]:
    for path in sorted(path for folder in folders for path in Path(folder).rglob("*")):
        kind = "logs" if _LOGS.search(str(path)) else "settings"
        if path.is_symlink() or not path.is_file():
            continue
        if kind == "logs" or (_SETTINGS.search(str(path)) and "/man/" not in str(path)):
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            if b"\0" not in data:
                yield kind, path, visible(data.decode(errors="replace"))


def list_masks(folders: list[str]) -> None:
    totals = {kind: {"files": 0, "lines": 0, "masked": 0} for kind in ("settings", "logs")}
    for kind, path, text in texts(folders):
        pairs = zip(text.split("\n"), Cleaner().text(text).split("\n"), strict=True)
        changed = [(before, after) for before, after in pairs if before != after]
        for before, after in changed:
            print(f"{path.name}: {before.strip()[:150]}  =>  {after.strip()[:150]}")
        totals[kind]["files"] += 1
        totals[kind]["lines"] += text.count("\n")
        totals[kind]["masked"] += len(changed)
    print(totals)


async def time_large_text() -> None:
    text = (_LOG_LINES * 100 + "DB_PASSWORD=made-up\n") * 2450
    began, longest_s = time.process_time(), 0.0
    masking = asyncio.create_task(Cleaner().large_text(text))
    while not masking.done():
        before = time.thread_time()
        await asyncio.sleep(0.001)
        longest_s = max(longest_s, time.thread_time() - before)
    print(
        f"{len(text) / 2**20:.0f} MiB of log in {time.process_time() - began:.1f} s of CPU; "
        f"the longest turn took {longest_s * 1000:.0f} ms of CPU"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        list_masks(sys.argv[1:])
    else:
        asyncio.run(time_large_text())
