"""Logging to stderr, as text or JSON, with nothing in it that a caller or a host wrote."""

import json
import logging
import re
import sys
import time
import traceback

from utils.shaping.clean import Cleaner

log = logging.getLogger("gateway")

_URL_QUERY = re.compile(r"\?\S*=\S*")
_clean = Cleaner().text


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, bare: bool) -> None:
        super().__init__()
        self.as_json, self.bare = as_json, bare

    def format(self, record: logging.LogRecord) -> str:
        # A library's arguments may quote a request, so only its own wording is kept.
        ours = record.name == log.name
        message = record.getMessage() if ours else str(record.msg).partition("\n")[0]
        entry = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created)),
            "level": record.levelname,
            "logger": record.name,
            "message": _URL_QUERY.sub("", _clean(message)),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's text often holds the input that caused it; its frames do not.
            frames = traceback.extract_tb(error.__traceback__)
            entry["error"] = type(error).__name__
            entry["frames"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        if self.as_json:
            return json.dumps(entry)
        when, level, _, text = (entry.pop(key) for key in ("time", "level", "logger", "message"))
        fields = (f"{key}={value!r}" for key, value in entry.items())
        stamp = [] if self.bare else [when, level]
        return " ".join([*stamp, text.replace("\n", " "), *fields])


def configure_logging(level: str, as_json: bool, bare: bool = False) -> None:
    """`bare` leaves the time and level out of text lines, for a person at a terminal."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json, bare))
    # Below WARNING, libraries log URLs and tool arguments, so `level` applies to ours alone.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    log.setLevel(level)
