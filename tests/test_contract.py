"""The vendor's interface: recorded cases, then the same rules with other values."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT, program
from tools.catalog import CATALOG

pytestmark = pytest.mark.slow

TOOLS = CATALOG.everything().reachable
CONTRACT = ROOT / "tests/contract"


def check(*options):
    command = [
        sys.executable,
        "-m",
        "tests.contract.check",
        *options,
        "--",
        *program("main", "--confirm", "never"),
    ]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300).stdout


def test_every_recorded_case_passes():
    assert check().endswith("721 passed, 0 failed\n")


def is_looked_up(tool, name):
    """Names and times are resolved or refused, so they are not sent as they come."""
    return name in ("partition", "interface", "tag") or TOOLS[tool].parameters[name].lookup


def variants(case, tool, replace):
    """The case with each free, directly sent argument replaced."""
    (request,) = case["expect"]["requests"]
    for name, value in case["arguments"].items():
        rules = tool["params"][name]
        sent_as, where = rules.get("as", name), "query" if request["method"] == "GET" else "json"
        is_free = not rules.keys() & {"format", "enum", "pattern", "nonblank", "min"}
        is_free = is_free and not is_looked_up(case["tool"], name)
        if is_free and sent_as in request.get(where, {}) and (new := replace(value)) is not None:
            changed = json.loads(json.dumps(case))
            changed["id"] += f".{name}.{new!r}"
            changed["arguments"][name] = new
            as_text = json.dumps(new) if not isinstance(new, str) else new
            changed["expect"]["requests"][0][where][sent_as] = as_text if where == "query" else new
            yield changed


def test_falsy_and_non_ascii_values_follow_the_same_rules(tmp_path):
    tools = {t["name"]: t for t in json.loads((CONTRACT / "tools.json").read_text())["tools"]}
    cases = []
    for case in map(json.loads, (CONTRACT / "cases.jsonl").read_text().splitlines()):
        tool = tools[case["tool"]]
        if case["id"].endswith(".all") and len(case["expect"]["requests"]) == 1:
            cases += variants(case, tool, lambda v: "서버 é&x=1 #" if isinstance(v, str) else None)
            if "notes" not in tool:  # the notes name the tools that drop empty values
                cases += variants(case, tool, lambda value: type(value)())
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    assert len(cases) > 200
    report = check("--cases", tmp_path / "cases.jsonl")
    assert report.endswith(" 0 failed\n"), report
