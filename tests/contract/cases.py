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

LANES = 6  # cases in flight; each lane has a stub of its own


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

    def call(self, client: Client) -> tuple[Json, list[Request]]:
        self.stub.replies, self.stub.requests = self.case.get("replies", []), []
        params = {"name": self.case["tool"], "arguments": self.case["arguments"]}
        return client.request("tools/call", params), list(self.stub.requests)

    def problems(self, client: Client) -> list[str]:
        try:
            response, requests = self.call(client)
        except ServerError as error:
            return [str(error)]
        expect = self.case["expect"]
        problems = request_problems(expect, [request.as_json() for request in requests])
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
    def run_lane(lane: list[Run]) -> list[Outcome]:
        return [(f"case {run.case['id']}", run.problems(client)) for run in lane]

    stubs = {run.stub for run in runs}
    lanes = [[run for run in runs if run.stub is stub] for stub in stubs]
    with ThreadPoolExecutor(LANES) as pool:
        return sorted(itertools.chain.from_iterable(pool.map(run_lane, lanes)))
