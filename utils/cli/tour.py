"""`demo`. The tour itself is the simulator's."""

import click

from utils.cli.assembly import Program
from utils.logs import configure_logging
from utils.serving import launch


@click.command()
@click.pass_obj
def demo(program: Program) -> None:
    """Tour a simulated workspace, through real MCP calls."""
    configure_logging("WARNING", as_json=False)
    launch.run(program.assembly.tour())
