"""Running a file whose exact bytes Alpacon has reviewed."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Unpack

from annotated_types import Ge, Le

from tools.alpacon.files.contents import whole_file
from tools.alpacon.files.direct import StageHeld
from tools.alpacon.files.replace import UnsafeWrites, put_file
from tools.alpacon.files.shell import Site, site_of
from tools.alpacon.outcome import run_command
from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath
from tools.alpacon.runs.opening import ASKS
from tools.alpacon.submit import Deferrable, single_fields
from tools.alpacon.webftp import file_name
from utils.client.api import without_unset
from utils.errors import Held, InvalidArgument, TransferFailed, Unfinished
from utils.handler import DESTRUCTIVE, Call, Result, mcp_tool_handler
from utils.transfers.source import Source

MAX_SCRIPT_BYTES = 65_536


@mcp_tool_handler(
    DESTRUCTIVE,
    mfa="command",
    runs_command=True,
    asks=f"once the same has run {ASKS}",
    writes_file=["write_file"],
    waits=True,
)
async def execute_file(
    call: Call,
    server_id: ServerId,
    path: RemotePath,
    content: Annotated[str, "The script; the host's copy must match it byte for byte"] = "",
    interpreter: RemotePath = "/bin/bash",
    args: list[str] | None = None,
    reuse_days: Annotated[int, Ge(1), Le(366), "How long an approval stands"] | None = None,
    write_file: Annotated[bool, "Upload content to path first"] = False,
    overwrite: Annotated[bool, "Let write_file replace a file"] = False,
    unsafe_writes: UnsafeWrites = False,
    read_from_server: Annotated[bool, "Take content from the host's file"] = False,
    **options: Unpack[Deferrable],
) -> Result:
    """Run a script file (up to 64 KiB) on a server, once, and wait as execute_command does.
    Reviewers see its content, and one approval can cover later runs of the same bytes.
    """
    if read_from_server and (content or write_file):
        raise InvalidArgument("read_from_server", "cannot be combined with content or write_file")
    if overwrite and not write_file:
        raise InvalidArgument("overwrite", "needs write_file=true")
    if read_from_server:
        site = site_of(call, server_id, options)
        with _before_the_script("Make the same call again."):
            advice = "Run it with execute_command instead."
            async with whole_file(site, path, MAX_SCRIPT_BYTES, advice) as script:
                content = _as_text(script)
    if not 0 < len(content.encode()) <= MAX_SCRIPT_BYTES:
        raise InvalidArgument("content", "must be 1 to 65,536 bytes of UTF-8")

    async def upload() -> None:
        source = Source.of_bytes(file_name(path), content.encode())
        site = site_of(call, server_id, options)
        writer = Site(call, site.body | {"groupname": options.get("groupname")})
        with _before_the_script("Once it is written, call execute_file again, without write_file."):
            await put_file(
                writer, path, source, overwrite=overwrite, unsafe=unsafe_writes, switch="overwrite"
            )

    file = without_unset(
        path=path, interpreter=interpreter, args=args or [], content=content, reuse_days=reuse_days
    )
    body = {"file": file, **single_fields(call, options)}
    # A repeated call joins the first, and so uploads nothing over a script that is running.
    prepare = upload if write_file else None
    again = options.get("again", False)
    return await run_command(call, server_id, body, again=again, prepare=prepare)


@contextlib.contextmanager
def _before_the_script(next_action: str) -> Iterator[None]:
    """A transfer that is still running must not pass for a script that is."""
    try:
        yield
    except Held as held:
        held.message += " The script was not run."
        if not isinstance(held, StageHeld):
            held.next_action = next_action
        raise
    except Unfinished as late:
        message = f"{late.message} The script was not run."
        raise TransferFailed(message, next_action=next_action) from None


def _as_text(script: bytes) -> str:
    try:
        return script.decode()
    except UnicodeDecodeError:
        raise InvalidArgument("path", "names a file that is not UTF-8 text") from None
