"""`hosts`: the servers that a selector stands for."""

import click

from utils.cli import options
from utils.cli.assembly import Program
from utils.cli.shell import exit_codes
from utils.cli.shell.paging import all_pages
from utils.cli.shell.shell import Shell
from utils.cli.shell.suggestions import selectors
from utils.shaping.fit import dumps
from utils.shaping.rows import rows_of
from utils.shaping.values import Json
from utils.shaping.visible import visible


@click.command()
@click.argument("selector", required=False, shell_complete=selectors)
@click.option("-1", "--names", is_flag=True, help="Print only the names, one a line.")
@options.as_json
@options.workspace
@click.pass_obj
def hosts(
    program: Program, /, selector: str | None, names: bool, as_json: bool, **place: str | None
) -> None:
    """List the hosts, or those of SELECTOR.

    A selector is terms joined by commas, such as 'web-*,!web-03' or 'tag:role:db,&is:online'.
    """
    shell = Shell(program, False, **place)

    async def job() -> int:
        arguments = {} if selector is None else {"hosts": selector}
        envelope = await all_pages(shell, shell.tool("list_servers"), arguments)
        rows = rows_of(envelope.get("data"))
        if selector is None:  # a selector's hosts come in order
            rows.sort(key=lambda row: str(row.get("name")))
        if as_json:
            shell.screen.write(f"{dumps(envelope)}\n")
        elif envelope["status"] != "success":
            shell.complain(envelope)
        elif names:
            shell.screen.write("".join(f"{visible(str(row.get('name')))}\n" for row in rows))
        else:
            from utils.cli.rendering import print_rows

            print_rows([_summary(row) for row in rows])
        return exit_codes.of_result(envelope)

    shell.exit_after(job)


def _summary(row: Json) -> Json:
    return {
        "name": row.get("name"),
        "state": {True: "online", False: "offline", None: None}.get(row.get("is_connected")),
        "address": row.get("remote_ip"),
        "os": " ".join(str(row[key]) for key in ("os_name", "os_version") if key in row),
    }
