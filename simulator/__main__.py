"""`python -m simulator`: serve until stdin closes, and print the variables that point here."""

import json
import sys

import click

from simulator.demo import remote_flags
from simulator.server import Simulator


@click.command()
@click.option("--hosts", default=12, help="The size of the fleet.")
@click.option("--rows", default=3, help="Records in each ordinary list.")
@click.option("--port", default=0)
@click.option("--latency", default=0.0, help="Seconds that each reply is delayed.")
@click.option("--gateway", multiple=True, help="The base URL of a remote gateway to register.")
def main(hosts: int, rows: int, port: int, latency: float, gateway: tuple[str, ...]) -> None:
    with Simulator(hosts, rows, port) as simulator:
        simulator.latency_s = latency
        variables = simulator.variables(simulator.world.issue_token("login"))
        for base in gateway:
            flags = remote_flags(simulator, base)
            named = ("auth0_domain", "auth0_client_id", "auth0_client_secret")
            variables |= {name.upper(): flags[name] for name in named}
            variables["ALPACON_ACCOUNT_URL"] = flags["account_url"]
        print(json.dumps(variables), flush=True)
        sys.stdin.read()


main()
