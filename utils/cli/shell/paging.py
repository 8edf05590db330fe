"""`--all`: following a list's `call_again_with` to its end."""

import click

from utils.cli.shell.shell import Shell
from utils.client.pages import FULL_PAGE
from utils.handler.declaration import READ, ToolSpec
from utils.shaping.rows import dig, rows_of
from utils.shaping.values import Json


async def all_pages(shell: Shell, spec: ToolSpec, arguments: Json) -> Json:
    """One result with every row. A failure on the way keeps its status, and the rows so far."""
    if spec.effect is not READ:
        raise click.UsageError(f"--all is for lists, and {spec.name} changes things.")
    size = next((name for name in ("page_size", "limit") if name in spec.parameters), None)
    if size and not arguments.keys() & {size, "page"}:  # a page's number depends on its size
        arguments = arguments | {size: FULL_PAGE}
    envelope = await shell.call(spec.name, **arguments)
    rows, asked = rows_of(envelope.get("data")), [arguments]
    while onward := envelope.pop("call_again_with", None):
        if (arguments := arguments | onward) in asked:
            circle = "Alpacon's pages run in a circle, so rows may be missing."
            envelope |= {"status": "error", "error_code": "bad_reply", "message": circle}
            break
        asked.append(arguments)
        shell.screen.progress(len(rows), dig(envelope, "data", "count"), f"{len(rows):,} rows")
        envelope = await shell.call(spec.name, **arguments)
        rows += rows_of(envelope.get("data"))
    if len(asked) == 1:
        return envelope
    envelope.pop("pagination", None)  # it is about the last call alone
    return envelope | {"data": {"count": len(rows), "results": rows}}
