"""The docs and the packaging files say what the code does."""

import json
import re

import pytest

from docs.generate import CHECKED
from tests.support import ROOT
from utils.about import VERSION
from utils.config.settings import PREFIX
from utils.remote.settings import RemoteSettings

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
VARIABLES = {
    field.validation_alias.choices[0] if field.validation_alias else PREFIX + name.upper()
    for name, field in RemoteSettings.model_fields.items()
    if name != "variables"
}


def text_of(*paths):
    return "\n".join((ROOT / path).read_text("utf-8") for path in paths)


@pytest.mark.parametrize("path", CHECKED)
def test_generated_files_are_current(path):
    is_current = text_of(path) == CHECKED[path]()
    assert is_current, "Run: python -m docs.generate"


def test_every_setting_is_documented():
    manual = text_of("docs/configuration.md", "docs/remote.md")
    assert {name for name in VARIABLES if f"`{name}`" not in manual} == set()


def test_packaging_sets_only_real_variables_and_has_this_version():
    deployed = [path for path in ROOT.glob("deploy/**/*") if path.is_file()]
    named = re.findall(r"(?:ALPACON|AUTH0)_\w+", text_of("server.json", "manifest.json", *deployed))
    assert named and set(named) <= VARIABLES
    entry, bundle = (json.loads(text_of(name)) for name in ("server.json", "manifest.json"))
    assert {entry["version"], entry["packages"][0]["version"], bundle["version"]} == {VERSION}
    assert f"mcp-name: {entry['name']}" in text_of("README.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
