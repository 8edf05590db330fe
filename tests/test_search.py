"""find_tools, on requests in an operator's words."""

from pathlib import Path
from statistics import mean

import pytest

from tests.support import connect
from tools.catalog import CATALOG
from utils.handler.declaration import DESTRUCTIVE
from utils.handler.search import search
from utils.handler.topics import TOPICS

TOOLS = [*CATALOG.everything().reachable.values()]
LINES = Path(__file__).with_name("search_requests.tsv").read_text().splitlines()
REQUESTS = [line.split("\t") for line in LINES if not line.startswith("#")]


def hits(part, places):
    return [
        any(spec.name in right.split() for spec in search(TOOLS, request)[:places])
        for in_part, request, right in REQUESTS
        if in_part == part
    ]


@pytest.mark.parametrize(
    ("part", "share_first", "share_in_three"),
    [("tuning", 0.8, 0.95), ("held-out", 0.8, 0.95), ("later", 0.65, 0.8)],
)
def test_the_right_tool_comes_first_or_nearly(part, share_first, share_in_three):
    first, in_three = hits(part, 1), hits(part, 3)
    print(f"{part}: of {len(first)}, {sum(first)} first and {sum(in_three)} in the first three")
    assert len(first) >= 50
    assert mean(first) >= share_first and mean(in_three) >= share_in_three


def test_labels_and_topics_name_real_tools():
    names = {spec.name for spec in TOOLS}
    assert {name for _, _, right in REQUESTS for name in right.split()} <= names
    assert all(any(topic in name for name in names) for topic in TOPICS)


def test_a_question_never_has_a_destructive_tool_first():
    for spec in TOOLS:
        if spec.effect is DESTRUCTIVE:
            words = spec.name.replace("_", " ")
            for question in (f"who did {words}", f"{words}?"):
                assert all(first.effect is not DESTRUCTIVE for first in search(TOOLS, question)[:1])


@pytest.mark.parametrize("query", ['"', "NEAR( * ^ OR", "인증서", "the", "name:x AND"])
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
