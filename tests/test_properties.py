import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tools.alpacon.params import ServerId
from tools.alpacon.paths import RemotePath
from utils.config.settings import Settings
from utils.errors import GatewayError, InvalidArgument
from utils.handler.arguments import validate
from utils.handler.params import Id
from utils.handler.schema import Parameter
from utils.remote.seal import Sealer
from utils.shaping.clean import Cleaner
from utils.shaping.envelope import Listing, shape
from utils.shaping.excerpt import excerpt
from utils.shaping.result import Result
from utils.transfers.confinement import Confinement

TOKEN = "the-callers-token"
texts = st.builds(
    str.__mul__, st.text(st.characters(), max_size=20) | st.just(TOKEN), st.integers(0, 400)
)
keys = texts | st.sampled_from(["results", "next", "count", "url", "env", "key", "id", "server"])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
any_json = st.recursive(
    scalars,
    lambda inner: (
        st.builds(list.__mul__, st.lists(inner, max_size=3), st.integers(1, 12))
        | st.dictionaries(keys, inner, max_size=5)
    ),
    max_leaves=12,
)
listings = st.none() | st.builds(
    Listing, st.sampled_from([(), ("id", "server.name")]), st.integers(0, 3), st.none() | st.just(1)
)


@given(any_json, any_json, st.integers(2000, 24_000), listings)
@settings(max_examples=250, suppress_health_check=list(HealthCheck))
@pytest.mark.slow
def test_any_json_becomes_bounded_valid_json(data, extra, limit, listing):
    result = Result(data, command_id="c1", extra=extra)
    reply = shape(result, Cleaner([TOKEN], hide=["url"]), limit, listing, True)
    parsed = json.loads(reply.text, parse_constant=pytest.fail)
    assert len(reply.text) <= limit and TOKEN not in reply.text and "\\u001b" not in reply.text
    assert (parsed["status"], parsed["command_id"]) == ("success", "c1")


@given(
    st.lists(st.text("ab", max_size=3), max_size=30),
    st.sampled_from(["a", "^b$", "^$", "b*"]),
    st.integers(0, 3),
)
def test_grep_agrees_with_the_obvious_way(lines, pattern, context):
    hits = [at for at, line in enumerate(lines) if re.search(pattern, line)]
    shown = [at for at in range(len(lines)) if any(abs(at - hit) <= context for hit in hits)]
    expected = "".join(f"{at + 1}{':' if at in hits else '-'}{lines[at]}\n" for at in shown)
    text = "".join(f"{line}\n" for line in lines)
    assert excerpt(text, {"grep": pattern, "context": context}, 9999)[0] == expected


def accepted(kind, value):
    try:
        return validate({"v": Parameter(kind)}, {"v": value}).get("v")
    except InvalidArgument:
        return None


pieces = st.lists(st.sampled_from([*"/\\.?#%*a1-~ \n\0é", "..", "%2e"]), max_size=8).map("".join)


@given(pieces | st.uuids().map(str) | st.tuples(st.uuids().map(str), pieces).map("".join))
@settings(max_examples=400)
def test_an_accepted_id_is_exactly_one_path_segment(value):
    for kind in (Id, ServerId):
        if accepted(kind, value) is not None:
            url = urlsplit(f"https://host/api/{value}/")
            assert url.path.split("/") == ["", "api", value, ""]
            assert value not in ("", ".", "..") and "%" not in value


@given(pieces.map("/".__add__))
@settings(max_examples=400)
def test_an_accepted_remote_path_never_climbs(value):
    if accepted(RemotePath, value) is not None:
        assert ".." not in re.split(r"[/\\]", value) and not {*value} & {*"*?\0"}


def test_no_local_path_escapes_or_reaches_a_store(home):
    work = Path.cwd()
    (home / ".ssh").mkdir()
    (work / "sub").mkdir()
    for name, target in (
        ("up", home),
        ("keys", home / ".ssh"),
        ("in", work / "sub"),
        ("loop", "loop"),
    ):
        (work / name).symlink_to(target)
    confinement = Confinement.of(Settings(), [])
    steps = st.sampled_from(
        ["..", ".", "up", "keys", "in", "sub", "loop", "work", ".ssh", "~", "", "x"]
    )
    allowed = []

    @given(st.lists(steps, min_size=1, max_size=6), st.sampled_from("/\\"))
    @settings(max_examples=500)
    def check(parts, separator):
        try:
            path = confinement.resolve(separator.join(parts), "path")
        except GatewayError:
            return
        allowed.append(path)
        assert path.resolve().is_relative_to(work) and ".ssh" not in path.resolve().parts

    check()
    assert allowed


SEALER = Sealer([b"k" * 32], "https://gateway.example/")


@given(st.text(), st.integers(0), st.text(max_size=2), st.integers(0, 2))
@settings(max_examples=400)
def test_any_change_to_a_seal_is_refused(text, at, inserted, removed):
    sealed = SEALER.seal("access", {"v": text}, 60)
    at %= len(sealed) + 1
    changed = sealed[:at] + inserted + sealed[at + removed :]
    assert SEALER.open("access", sealed)["v"] == text
    assert changed == sealed or SEALER.open("access", changed) is None
