"""find_tools, on requests in an operator's words."""

from pathlib import Path
from statistics import mean

import pytest

from tests.support import connect
from tools.catalog import CATALOG
from utils.handler.declaration import DESTRUCTIVE
from utils.handler.search import entries, search

TOOLS = [*CATALOG.everything().reachable.values()]
LINES = Path(__file__).with_name("search_requests.tsv").read_text().splitlines()
REQUESTS = [line.split("\t") for line in LINES if not line.startswith("#")]


def hits(part, places):
    return [
        any(spec.name in right.split() for spec in search(TOOLS, request)[:places])
        for in_part, request, right in REQUESTS
        if in_part == part
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "share_first", "share_in_three"),
    [("tuning", 0.8, 0.95), ("held-out", 0.8, 0.95), ("later", 0.8, 0.95), ("last", 0.8, 0.95)],
)
def test_the_right_tool_comes_first_or_nearly(part, share_first, share_in_three):
    first, in_three = hits(part, 1), hits(part, 3)
    print(f"{part}: of {len(first)}, {sum(first)} first and {sum(in_three)} in the first three")
    assert len(first) >= 50
    assert mean(first) >= share_first and mean(in_three) >= share_in_three


def test_every_tool_has_phrasings_and_none_is_stale():
    names = {spec.name for spec in TOOLS}
    assert entries().keys() == names
    assert all(len(entry.phrasings) > 1 and all(entry.phrasings) for entry in entries().values())
    assert {name for _, _, right in REQUESTS for name in right.split()} <= names


@pytest.mark.slow
def test_every_tool_is_found_by_its_name_and_by_its_first_phrasing():
    for spec in TOOLS:
        assert search(TOOLS, spec.name.upper())[0] is spec
        assert spec in search(TOOLS, entries()[spec.name].phrasings[0])[:3]


@pytest.mark.parametrize(
    ("request_", "right"),
    [
        ("which webhooks are there?", "list_webhooks"),
        ("could you please add a webhook", "create_webhook"),
        ("switch the webhook off", "update_webhook"),
        ("that webhook is dead, get rid of it", "delete_webhook"),
        ("run hostname on db-07", "execute_command"),
        ("run hostname on db-*", "execute_command_multi_server"),
        ("give a colleague access to the web team", "add_iam_member"),
    ],
)
def test_the_intent_chooses_among_tools_of_one_subject(request_, right):
    assert search(TOOLS, request_)[0].name == right


def test_a_question_never_has_a_destructive_tool_first():
    for spec in TOOLS:
        if spec.effect is DESTRUCTIVE:
            words = spec.name.replace("_", " ")
            for question in (f"who did {words}", f"{words}?", f"Why {words}, or remove it"):
                assert all(first.effect is not DESTRUCTIVE for first in search(TOOLS, question)[:1])


@pytest.mark.parametrize(
    "query", ['"', "NEAR( * ^ OR", "인증서", "the", " ", "don\u2019t", "name:x AND"]
)
def test_a_query_is_words_and_never_syntax(query):
    assert set(search(TOOLS, query)) <= set(TOOLS)


@pytest.mark.anyio
async def test_no_query_gives_every_name_and_a_name_gives_its_tool(sim):
    async with connect(sim, compact=True) as gateway:
        for blank in ({}, {"query": ""}):
            index = await gateway.data("find_tools", **blank)
            assert sorted(" ".join(index.values()).split()) == sorted(spec.name for spec in TOOLS)
        [found] = await gateway.data("find_tools", query="delete_iam_group")
        assert found["name"] == "delete_iam_group" and found["input_schema"]["required"]
