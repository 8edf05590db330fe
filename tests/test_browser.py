"""The consent page and the chart, in headless Chromium. SCREENSHOTS=folder keeps pictures."""

import json
import os
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import sync_playwright

from tests.remote.cluster import REDIRECT, Cluster, User, query_of
from tests.support import API, ROOT, cli, environment

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

HOST = '<body style="margin:0"><iframe sandbox="allow-scripts" style="width:100%;border:0">'
EMBED = """([html, theme, result]) => {
  const frame = document.querySelector("iframe");
  const post = (message) => frame.contentWindow.postMessage({jsonrpc: "2.0", ...message}, "*");
  addEventListener("message", ({data}) => {
    if (data.method === "ui/initialize") post({id: data.id, result: {hostContext: {theme}}});
    if (data.method === "ui/notifications/initialized")
      post({method: "ui/notifications/tool-result", params: {structuredContent: result}});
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
        yield browser.new_page(viewport={"width": 760, "height": 640})
        browser.close()


def keep(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def test_a_person_consents_and_verifies_mfa(sim, page):
    with Cluster(sim) as cluster:
        user = User(cluster.url, name="Editor <img src=x>")
        page.goto(f"{cluster.url}/oauth/authorize?{urlencode(user.asking())}")
        assert "Editor <img src=x>" in page.inner_text("main") and REDIRECT in page.inner_text(
            "main"
        )
        keep(page, "consent")
        page.get_by_label("Verify MFA now").check()
        with page.expect_request(lambda request: request.url.startswith(REDIRECT)) as returned:
            page.get_by_role("button", name="Allow and sign in").click(no_wait_after=True)
        assert user.redeem(query_of(returned.value.url)["code"]).is_success
    assert [[*methods] for methods in sim.world.tenant.devices.values()] == [["otp"]]


@pytest.mark.parametrize(
    ("tool", "theme", "cards", "background"),
    [
        ("triage_server", "light", 6, "rgb(255, 255, 255)"),
        ("triage_server", "dark", 6, "rgb(21, 24, 30)"),
        ("get_disk_io", "light", 2, "rgb(255, 255, 255)"),
    ],
)
def test_the_chart_draws_a_result_and_asks_for_nothing(sim, page, tool, theme, cards, background):
    sim.world.host(API).record["name"] = "api-01 <img src=x>"
    result = json.loads(
        cli("call", tool, f"server_id={API}", "--json", env=environment(sim)).stdout
    )
    trouble = []
    page.on("request", trouble.append)
    page.on("pageerror", trouble.append)
    page.set_content(HOST)
    page.evaluate(EMBED, [(ROOT / "utils/serving/chart.html").read_text(), theme, result])
    chart = page.frame_locator("iframe")
    chart.locator("figure .line").nth(cards - 1).wait_for(state="attached")
    page.wait_for_function("document.querySelector('iframe').offsetHeight > 170")
    keep(page, f"{tool}-{theme}")
    assert chart.locator("figure").count() == cards and chart.locator("img").count() == 0
    assert (
        chart.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        == background
    )
    assert not trouble
