"""`--demo`: settings that point the gateway at a simulator, and at no real credential."""

import atexit
import secrets
from typing import Any

from simulator.server import Simulator
from simulator.story import add_history
from simulator.tenant import AUDIENCE, CLIENT_ID, NAMESPACE
from utils.config.settings import Settings
from utils.logs import log


def _running_simulator() -> Simulator:
    simulator = Simulator()
    add_history(simulator.world)
    simulator.__enter__()
    atexit.register(simulator.__exit__)
    log.warning("Demo: every server is simulated. Approve holds at %s/console", simulator.url)
    return simulator


def pointed_at(simulator: Simulator, settings: Settings) -> Settings:
    # A login token is neither gated nor barred from the token tools, so every tool works.
    variables = simulator.variables(simulator.world.issue_token("login"))
    return settings.model_copy(update={"demo": True, "variables": variables, "work_session": ""})


def start_demo(settings: Settings) -> Settings:
    return pointed_at(_running_simulator(), settings)


def remote_flags(simulator: Simulator, base: str) -> dict[str, Any]:
    """Remote settings for a gateway at `base`, registered with the simulated Auth0."""
    simulator.world.tenant.callbacks.add(f"{base}/oauth/callback")
    return {
        "auth_enabled": True,
        "host": "127.0.0.1",
        "resource_url": base,
        "variables": simulator.variables(),
        "work_session": "",
        "account_url": f"{simulator.url}/account",
        "auth0_domain": simulator.url,
        "auth0_client_id": CLIENT_ID,
        "auth0_client_secret": simulator.world.tenant.client_secret,
        "auth0_audience": AUDIENCE,
        "auth0_mfa_audience": "",
        "auth0_namespace": NAMESPACE,
        "grant_secret": secrets.token_hex(32),
        "grant_secret_previous": "",
    }


def remote_demo_flags(settings: Settings) -> dict[str, Any]:
    simulator = _running_simulator()
    simulator.world.settings["security"] |= {
        "mfa_required": True,
        "mfa_required_actions": ["command"],
    }
    return remote_flags(simulator, f"http://127.0.0.1:{settings.port}")
