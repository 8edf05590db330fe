"""Running a file whose exact bytes Alpacon has reviewed."""

from typing import Annotated, Unpack

from annotated_types import Ge, Le

from tools.alpacon.outcome import run_command
from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath
from tools.alpacon.runs.opening import ASKS
from tools.alpacon.submit import Deferrable, single_fields
from tools.alpacon.webftp import file_name, read_bytes, upload
from utils.client.api import without_unset
from utils.errors import InvalidArgument, TransferFailed, Unfinished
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
    keywords="run script bash python",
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
    acting = {"server": server_id, **call.acting_as(options)}
    try:
        if read_from_server:
            advice = "Run it with execute_command instead."
            content = _as_text(await read_bytes(call, path, MAX_SCRIPT_BYTES, advice, **acting))
        if not 0 < len(content.encode()) <= MAX_SCRIPT_BYTES:
            raise InvalidArgument("content", "must be 1 to 65,536 bytes of UTF-8")
        if write_file:
            source = Source.of_bytes(file_name(path), content.encode())
            group = options.get("groupname")
            body = {"path": path, "allow_overwrite": overwrite, "groupname": group, **acting}
            await upload(call, source, "overwrite", **body)
    except Unfinished as late:
        step = "Once the transfer is done, call execute_file again, without write_file."
        raise TransferFailed(f"{late.message} The script was not run.", next_action=step) from None

    file = without_unset(
        path=path, interpreter=interpreter, args=args or [], content=content, reuse_days=reuse_days
    )
    body = {"file": file, **single_fields(call, options)}
    return await run_command(call, server_id, body, again=options.get("again", False))


def _as_text(script: bytes) -> str:
    try:
        return script.decode()
    except UnicodeDecodeError:
        raise InvalidArgument("path", "names a file that is not UTF-8 text") from None
