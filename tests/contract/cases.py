"""Replaying the recorded cases."""

from __future__ import annotations

import base64
import contextlib
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.contract.client import Client, ServerError
from tests.contract.matching import request_problems
from tests.contract.outcomes import Json, Outcome, brief
from tests.contract.stub import Request, Stub

AT_ONCE = 6  # cases in flight, each with a stub of its own
PUSH_PATHS = ("/api/events/sessions/", "/api/events/subscriptions/")


@dataclass(frozen=True)
class Run:
    """A case, placeholders filled, with a workspace, token and folder of its own."""

    case: Json
    stub: Stub
    workspace: str
    token: str
    folder: Path

    @classmethod
    def prepare(cls, case: Json, number: int, stub: Stub, cwd: Path) -> Run:
        workspace = f"ws{number:04d}"
        folder = cwd / workspace
        folder.mkdir()
        for name, content in case.get("files", {}).items():
            (folder / name).write_bytes(content.encode())
        text = json.dumps(case)
        for name, value in {"workspace": workspace, "stub": stub.url, "dir": str(folder)}.items():
            text = text.replace("{{" + name + "}}", json.dumps(value)[1:-1])
        token = fake_jwt(workspace) if case.get("credential") == "jwt" else f"alpat-{workspace}"
        return cls(json.loads(text), stub, workspace, token, folder)

    def call(self, client: Client, schema: Json) -> tuple[Json, list[Request]]:
        self.stub.replies, self.stub.requests = self.case.get("replies", []), []
        tool, arguments = self.case["tool"], self.case["arguments"]
        replaces_a_file = arguments.get("allow_overwrite") or arguments.get("overwrite")
        if replaces_a_file and "unsafe_writes" in schema.get("properties", {}):
            arguments = arguments | {"unsafe_writes": True}  # the recorded way is a plain upload
        response = client.request("tools/call", {"name": tool, "arguments": arguments})
        passed_over = () if "subscription" in tool else PUSH_PATHS
        return response, [r for r in self.stub.requests if not r.path.startswith(passed_over)]

    def problems(self, client: Client, schema: Json) -> list[str]:
        try:
            response, requests = self.call(client, schema)
        except ServerError as error:
            return [str(error)]
        expect, sent = self.case["expect"], [request.as_json() for request in requests]
        if self.case["arguments"].get("username") and "groupname" not in self.case["arguments"]:
            # The agent refuses a group that the account is not in, so Alpacon is left to pick.
            for request in (*expect["requests"], *sent):
                if isinstance(request.get("json"), dict):
                    request["json"].pop("groupname", None)
        problems = request_problems(expect, sent)
        scheme = "Bearer " if self.case.get("credential") == "jwt" else "token="
        for request in requests:
            if request.authorization != (None if request.is_storage else scheme + self.token):
                problems.append(f"wrong Authorization on {request.method} {request.path}")
        if expect["status"] == "error" and not is_error(response):
            problems.append(f"expected an error, got {brief(response)}")
        if expect["status"] == "success" and is_error(response):
            problems.append(f"unexpected error: {brief(response)}")
        for name, content in expect.get("files", {}).items():
            saved = self.folder / name
            if not saved.is_file() or saved.read_bytes() != content.encode():
                problems.append(f"{name} was not saved with the downloaded content")
        return problems


def fake_jwt(subject: str) -> str:
    parts = [{"alg": "RS256", "typ": "JWT"}, {"sub": subject, "exp": int(time.time()) + 3600}, ""]
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts)
    return ".".join(part.decode().rstrip("=") for part in encoded)


def tool_payload(response: Json) -> Json:
    """Return the JSON object in a tool's result, or {} when it holds none."""
    result = response.get("result", {})
    payload = result.get("structuredContent")
    if payload is None:
        with contextlib.suppress(LookupError, ValueError):
            payload = json.loads(result["content"][0]["text"])
    return payload if isinstance(payload, dict) else {}


def is_error(response: Json) -> bool:
    if "error" in response or response.get("result", {}).get("isError"):
        return True
    return tool_payload(response).get("status") == "error"


def check_cases(client: Client, runs: list[Run]) -> list[Outcome]:
    tools = client.list_all("tools/list", "tools", "name")
    schemas = {name: tool["inputSchema"] for name, tool in tools.items()}

    def check_in_turn(stub: Stub) -> list[Outcome]:
        return [
            (f"case {run.case['id']}", run.problems(client, schemas.get(run.case["tool"], {})))
            for run in runs
            if run.stub is stub
        ]

    with ThreadPoolExecutor(AT_ONCE) as pool:
        by_stub = pool.map(check_in_turn, {run.stub for run in runs})
        return sorted(itertools.chain.from_iterable(by_stub))
