"""The pages, in headless Chromium. SCREENSHOTS=folder keeps pictures."""

import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import API, DB, LATER, OFFLINE, ROOT, WEB, cli, environment

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = [pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH"), pytest.mark.slow]
expect.set_options(timeout=30_000)

HOST = '<body style="margin:0"><iframe sandbox="allow-scripts" style="width:100%;border:0">'
EMBED = """([html, theme, messages]) => {
  const frame = document.querySelector("iframe");
  const post = (message) => frame.contentWindow.postMessage({jsonrpc: "2.0", ...message}, "*");
  addEventListener("message", ({data}) => {
    if (data.method === "ui/initialize") post({id: data.id, result: {hostContext: {theme}}});
    if (data.method === "ui/notifications/initialized") messages.forEach(post);
    if (data.method === "ui/notifications/size-changed")
      frame.style.height = data.params.height + "px";
  });
  frame.srcdoc = html;
}"""


@pytest.fixture
def page():
    quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)
        yield browser.new_page(viewport={"width": 760, "height": 720}, timezone_id="Asia/Seoul")
        browser.close()


def keep(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def result_of(sim, tool, *pairs):
    return json.loads(cli("call", tool, *pairs, "--json", env=environment(sim)).stdout)


def embed(page, theme="light", **notifications):
    messages = [
        {"method": f"ui/notifications/tool-{name}", "params": params}
        for name, params in notifications.items()
    ]
    page.set_content(HOST)
    page.evaluate(EMBED, [(ROOT / "utils/serving/chart.html").read_text(), theme, messages])
    chart = page.frame_locator("iframe")
    expect(chart.locator("h1")).not_to_contain_text("Waiting")
    height = chart.locator("body").evaluate("body => body.offsetHeight")
    page.wait_for_function(f"document.querySelector('iframe').offsetHeight == {height}")
    return chart


def draw(page, result, theme="light"):
    return embed(page, theme, result={"structuredContent": result})


@pytest.mark.parametrize(
    ("tool", "theme", "background"),
    [
        ("triage_server", "light", "rgb(255, 255, 255)"),
        ("triage_server", "dark", "rgb(21, 24, 30)"),
        ("get_disk_io", "light", "rgb(255, 255, 255)"),
    ],
)
def test_the_chart_draws_a_result_and_asks_for_nothing(sim, page, tool, theme, background):
    sim.world.host(API).record["name"] = name = "api-01 <img src=x>"
    result, trouble = result_of(sim, tool, f"host={name}"), []
    page.on("request", trouble.append)
    page.on("pageerror", trouble.append)
    chart = draw(page, result, theme)
    keep(page, f"{tool}-{theme}")
    assert chart.locator("h1").inner_text() == name and chart.locator("img").count() == 0
    assert chart.locator("figure svg").count() == json.dumps(result).count('"trend"') > 1
    assert all(text.endswith("GMT+9") for text in chart.locator(".times").all_inner_texts())
    assert all(len(text.split()) == 3 for text in chart.locator(".scale").all_inner_texts())
    expect(chart.locator("body")).to_have_css("background-color", background)
    assert not trouble and chart.locator(".old").count() == 0


@pytest.mark.parametrize(("server", "card"), [(DB, "disk /"), (API, "memory")])
def test_a_cards_colour_is_that_of_its_finding(sim, page, server, card):
    result = result_of(sim, "triage_server", f"server_id={server}")
    findings = result["data"]["findings"]
    severity = next(f["severity"] for f in findings if f["finding"].lower().startswith(card))
    chart = draw(page, result)
    assert chart.locator(f"figure.{severity} figcaption span").all_inner_texts() == [card]


def test_the_chart_says_what_was_not_read_and_what_is_old(sim, page):
    sim.fail("500", path="disk-usage", times=100)
    result = result_of(sim, "get_server_metrics_summary", f"server_id={OFFLINE}", "hours=24")
    chart = draw(page, result)
    keep(page, "unread-and-old")
    expect(chart.locator("figure.missing").first).to_contain_text(re.compile("disk.*Not read"))
    assert result["note"] in chart.locator("ul").inner_text()
    assert chart.get_by_text("last sample 2 h ago").count() == chart.locator("svg").count()


def test_a_long_name_stays_whole_inside_its_card(sim, page):
    result = result_of(sim, "get_disk_usage", f"server_id={DB}")
    mount = "/var/lib/docker/volumes/postgres_data_of_the_primary_cluster"
    result["data"]["statistics"][0]["mount_point"] = mount
    card = draw(page, result).locator("figure").first
    keep(page, "long-name")
    assert mount in card.inner_text()
    assert card.evaluate("card => card.scrollWidth <= card.clientWidth")


@pytest.mark.parametrize(
    ("ending", "shown"),
    [
        ({"cancelled": {}}, "The call was cancelled."),
        ({"result": {"content": [{"type": "text", "text": "Timed out"}]}}, "Timed out"),
    ],
)
def test_the_chart_stops_waiting_when_no_result_comes(page, ending, shown):
    text = (
        embed(page, input={"arguments": {"host": "db-01"}}, **ending).locator("body").inner_text()
    )
    assert "db-01" in text and shown in text


def test_the_approval_pages_rows_never_move(sim, page):
    def hold(line):
        asked = (f"server_id={WEB}", f"command={line}", "username=root", "purpose=Free the disk")
        assert result_of(sim, "execute_command", *asked)["status"] == "pending_approval"

    hold("rm /tmp/<b>first\u202e")
    page.goto(f"{sim.url}/console")
    row = page.locator("article", has_text="rm /tmp/<b>first\\u{202e}")
    assert all(fact in row.inner_text() for fact in ("web-01", "root", "Free the disk"))
    row.scroll_into_view_if_needed()
    place = row.get_by_role("button", name="Approve").bounding_box()
    page.mouse.move(place["x"] + 5, place["y"] + 5)

    hold("rm /tmp/second")
    session = ("description=Patch nginx", "scopes=command,webftp", f"expires_at={LATER}")
    result_of(sim, "work_session_create", *session, f"servers={DB}")
    expect(page.locator("article", has_text="Patch nginx")).to_contain_text("command, webftp")
    places = [article.bounding_box() for article in page.locator("article").all()]
    page.mouse.dblclick(place["x"] + 5, place["y"] + 5, delay=100)
    expect(row.locator("output")).to_have_text("approved")
    keep(page, "console")
    assert [line for _, line in sim.world.runs] == ["rm /tmp/<b>first\u202e"]
    assert places == [article.bounding_box() for article in page.locator("article").all()]

    decided = page.request.get(f"{sim.url}/console/rows").json()
    (first,) = (row["id"] for row in decided if "first" in row["facts"].get("Command", ""))
    assert page.request.post(f"{sim.url}/console/{first}/rejected").json()["status"] == "approved"
