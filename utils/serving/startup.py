"""What must happen before the big imports, and after them, for a quick start."""

import gc
import os


def prepare() -> None:
    # Imports make objects that live for ever, so collecting among them is wasted time.
    gc.disable()
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    os.environ["FASTMCP_LOG_ENABLED"] = "false"  # its own handler would bypass our masking
    os.environ["FASTMCP_ENV_FILE"] = os.devnull  # a .env in the working folder is not ours
    os.environ["FASTMCP_ENABLE_SUBSCRIPTIONS_LISTEN"] = "false"  # our lists never change
    if not any(name.startswith("OTEL_") for name in os.environ):
        os.environ.setdefault("FASTMCP_TELEMETRY_MODE", "off")


def settle() -> None:
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    gc.enable()
