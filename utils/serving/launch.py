"""Running the event loop."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

from utils.serving.startup import settle

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    settle()
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)
