"""`python -m docs.generate`: write the tool reference, schema snapshot and demo picture."""

import asyncio
import io
import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from rich.console import Console

from server import local_session
from simulator.tour import tour
from tools.catalog import CATALOG
from tools.prompts import WORKFLOWS
from utils.handler.declaration import ToolSpec
from utils.serving.surface import published

ROOT = Path(__file__).parent.parent
TOOLS = list(CATALOG.everything(compact=True).reachable.values())

_INTRODUCTION = """\
# Tools

<!-- Written by `python -m docs.generate` from the tools' declarations. Do not edit. -->

[Results](results.md) describes what comes back, and the arguments that many tools share:
`workspace`, `region`, `max_chars`, `fields`, `skip` and `timeout`. They are left out here.
Required arguments are bold. `alpacon-gateway tools NAME` shows each argument's type and meaning.

| Mark | Meaning |
| --- | --- |
| read, write, destructive | Its effect. `--read-only` keeps only the reads |
| asks | A person [confirms](security.md#confirmation) first; "retype": by the target's name |
| runs a command | It is off when `commands` is, or `execute_command` is excluded |
| writes a file | It is off when `webftp` is |
| waits | It takes `timeout`, and may come back `running` |
| MFA | In remote mode, the workspace's MFA rule for commands or for files applies |
| no API token | Alpacon refuses it to `alpat-` and `alpst-` tokens, so it is not sent |
| local | It needs this machine's files, so remote mode does not list it |
| compact | Listed under `--compact`; the `discovery` tools are listed only there |
"""
# Rich's own template fetches a font from the web.
_PICTURE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px/{line_height}px Menlo, "DejaVu Sans Mono", monospace }}
.{unique_id}-title {{ font: bold 18px sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})"><g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def _table(title: str, header: list[str], rows: list[list[str]]) -> str:
    cells = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells))
    return "\n".join([f"## {title}\n", *lines, ""])


def _power(mark: str, when: bool | Sequence[str]) -> str:
    return mark if isinstance(when, bool) else f"{mark} with `{'` or `'.join(when)}`"


def _row(spec: ToolSpec) -> list[str]:
    marks = {
        spec.effect.value: True,
        "asks, retype" if spec.confirm and spec.confirm.retype else "asks": spec.confirm,
        f"asks {spec.asks}": spec.asks,
        _power("runs a command", spec.runs_command): spec.runs_command,
        _power("writes a file", spec.writes_file): spec.writes_file,
        "waits": spec.waits,
        "MFA": spec.mfa,
        "no API token": spec.credential == "jwt",
        "local": spec.local_files,
        "compact": spec.everyday,
    }
    arguments = (
        f"**`{name}`**" if parameter.required and not parameter.alias else f"`{name}`"
        for name, parameter in spec.own_parameters.items()
    )
    shown = ", ".join(mark for mark, applies in marks.items() if applies)
    return [f"`{spec.name}`<br>{shown}", spec.description, ", ".join(arguments)]


def reference() -> str:
    doubts = defaultdict(list)
    for spec in TOOLS:
        doubts[spec.doubt].append(f"`{spec.name}`")
    sections = [
        _table(toolset, ["Tool", "What it does", "Arguments"], [*map(_row, specs)])
        for toolset, specs in groupby(TOOLS, lambda spec: spec.toolset)
    ]
    addresses = ((spec, *uri.partition("?")) for spec in TOOLS for uri in spec.uris)
    resources = [
        [f"`alpacon://{path}`", f"`{spec.name}`" + (f" with `{fixed}`" if fixed else "")]
        for spec, path, _, fixed in addresses
    ]
    prompts = [
        [f"`{each.name}`", each.description, ", ".join(f"`{name}`" for name in each.arguments)]
        for each in WORKFLOWS
    ]
    unconfirmed = [[", ".join(names), doubt] for doubt, names in doubts.items() if doubt]
    return "\n".join(
        [
            _INTRODUCTION,
            *sections,
            _table("Resources", ["URI", "Gives the result of"], resources),
            _table("Prompts", ["Prompt", "What it guides", "Arguments"], prompts),
            _table("Endpoints whose meaning is in doubt", ["Tools", "Doubt"], unconfirmed),
        ]
    )


def snapshot() -> str:
    """One tool a line, as clients receive it, so that a diff shows which changed."""
    tools = (published(spec).model_dump(by_alias=True, exclude_none=True) for spec in TOOLS)
    return "".join(json.dumps(tool) + "\n" for tool in tools)


def picture() -> str:
    console = Console(record=True, file=io.StringIO(), width=110, markup=False, highlight=False)
    asyncio.run(tour(local_session, console))
    return console.export_svg(title="alpacon-gateway demo", code_format=_PICTURE, unique_id="demo")


CHECKED = {"docs/tools.md": reference, "tests/schemas.jsonl": snapshot}

if __name__ == "__main__":
    for path, content in (CHECKED | {"docs/demo.svg": picture}).items():
        (ROOT / path).write_text(content(), "utf-8")
