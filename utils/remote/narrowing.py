"""A connection can give up tools by URL query or header. It can never gain any."""

from starlette.requests import HTTPConnection

from utils.config.settings import split_names
from utils.errors import ConfigError
from utils.handler.catalog import View

_HEADERS = {
    "toolsets": "x-mcp-toolsets",
    "read_only": "x-mcp-read-only",
    "compact": "x-mcp-compact",
}
_SWITCH = {"": True, "true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def narrowed(view: View, connection: HTTPConnection) -> View:
    asked = [(k.lower().replace("-", "_"), v) for k, v in connection.query_params.multi_items()]
    asked += [(k, v) for k, header in _HEADERS.items() for v in connection.headers.getlist(header)]
    for name, text in asked:
        # A misspelt `readonly=true` must not leave the connection able to write.
        if name not in _HEADERS:
            raise ConfigError(f"Unknown query parameter. Known: {', '.join(_HEADERS)}.")
        if name == "toolsets":
            view = view.narrowed(toolsets=view.catalog.select_toolsets(split_names(text)))
        elif text.strip().lower() not in _SWITCH:
            raise ConfigError(f"{name} must be true or false.")
        elif _SWITCH[text.strip().lower()]:
            view = view.narrowed(read_only=name == "read_only", compact=name == "compact")
    return view
