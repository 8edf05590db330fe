"""The official conformance scenarios and the MCP Inspector, on both eras. Needs Node 22."""

import json
import subprocess
from pathlib import Path

from benchmarks.drivers import listening, pinned
from benchmarks.parts import Setup, table
from tests.support import eventually, free_port, is_listening

PACKAGES = (
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/inspector@2.19.0",
)
_BOTH = (
    "tools-list",
    "resources-list",
    "prompts-list",
    "completion-complete",
    "dns-rebinding-protection",
)
SCENARIOS = {
    "2025-11-25": (*_BOTH, "server-initialize", "ping", "logging-set-level"),
    "2026-07-28": (
        *_BOTH,
        "caching",
        "http-header-validation",
        "sep-2164-resource-not-found",
        "server-stateless",
    ),
}
_NEEDS_FIXTURE = "Not testable: server does not list the diagnostic tool"


def node(program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [str(Path("node_modules/.bin", program).absolute()), *arguments]
    return subprocess.run(command, env=pinned({}), capture_output=True, text=True, timeout=120)


def tally(url: str, version: str, scenario: str) -> list[int]:
    """Checks that passed, that failed, and that need one of the suite's own diagnostic tools."""
    folder = Path("results", version, scenario)
    chosen = ("--scenario", scenario, "--spec-version", version)
    node("conformance", "server", "--url", url, *chosen, "--output-dir", str(folder))
    checks = json.loads(next(folder.rglob("checks.json")).read_text())
    reasons = [check.get("errorMessage", "") for check in checks if check["status"] == "FAILURE"]
    failures = [reason for reason in reasons if not reason.startswith(_NEEDS_FIXTURE)]
    for reason in failures:
        print(f"{version} {scenario}: {reason}\n")
    passed = sum(check["status"] == "SUCCESS" for check in checks)
    return [passed, len(failures), len(reasons) - len(failures)]


def inspects(target: list[str], era: str) -> list[int]:
    def ask(*arguments: str) -> str:
        done = node(
            "mcp-inspector", "--cli", *target, "--protocol-era", era, "--format", "json", *arguments
        )
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    def call(tool: str, *pairs: str) -> dict:
        answer = json.loads(
            ask("--method", "tools/call", "--tool-name", tool, "--tool-arg", *pairs)
        )
        return answer["result"]["structuredContent"]["data"]

    listed = ask("--method", "tools/list", "--strict")
    server_id = call("list_servers", "name=db-01")["results"][0]["id"]
    ran = call("execute_command", f"server_id={server_id}", "command=hostname")
    checks = ["triage_server" in listed, ran["result"] == "db-01\n"]
    return [checks.count(True), checks.count(False), 0]


async def main(setup: Setup) -> bool:
    gateway = setup.gateway
    subprocess.run(["npm", "install", "--silent", "--prefix", ".", *PACKAGES], check=True)
    port, results = free_port(), {}
    url, stdio = f"http://127.0.0.1:{port}", [gateway.program, "-e", "ALPACON_MCP_DEMO=true"]
    with listening(f"{gateway.program}-sse", pinned({"ALPACON_MCP_DEMO": "true"}), port):
        eventually(lambda: is_listening(port))
        for version, scenarios in SCENARIOS.items():
            for scenario in scenarios:
                results[f"{version} {scenario}"] = tally(f"{url}/mcp", version, scenario)
        for era in ("legacy", "modern"):
            results[f"Inspector, stdio, {era}"] = inspects(stdio, era)
            results[f"Inspector, HTTP, {era}"] = inspects([f"{url}/mcp"], era)
        results["Inspector, SSE, legacy"] = inspects([f"{url}/sse"], "legacy")
    rows = [[name, *counts] for name, counts in results.items()]
    table(["Scenario", "Passed", "Failed", "Not testable"], rows)
    return all(passed and not failed for passed, failed, _ in results.values())
