"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path)


def combined(*decorators: Decorator) -> Decorator:
    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def switch(*names: str, help: str) -> Decorator:
    """None where it is not given, so that a variable or a tool's default applies."""
    return click.option(*names, is_flag=True, default=None, help=help)


config_file = click.option("--config-file", type=PATH, help="The token file to use.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
yes = click.option("-y", "--yes", is_flag=True, help="Confirm without being asked.")
workspace = combined(
    click.option("--workspace", metavar="NAME", help="The workspace's name, as in its URL."),
    click.option("--region", metavar="NAME", help="ap1 or us1."),
)
work_session = click.option(
    "--work-session", "work_session_id", metavar="ID", help="For a login token."
)
acting_as = combined(
    click.option("-u", "--user", "username", metavar="ACCOUNT", help="Default: your own."),
    work_session,
)
timeout = click.option(
    "--timeout", type=int, metavar="SECONDS", help="Stop waiting after this. Default: never."
)
