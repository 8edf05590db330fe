"""The consent page in headless Chromium."""

import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from playwright.sync_api import sync_playwright

from tests.remote.cluster import User, query_of

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")]


@pytest.fixture(scope="module")
def browser():
    quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


class Welcome(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Signed in")


@pytest.fixture
def redirect():
    """Where the client waits for the browser."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Welcome) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/callback"
        server.shutdown()


def open_consent(page, user, redirect, **asking):
    page.goto(
        f"{user.url}/oauth/authorize?{urlencode(user.asking(redirect_uri=redirect, **asking))}"
    )


def ends_signed_in(page, user, redirect):
    page.wait_for_url(f"{redirect}?*")
    return user.redeem(query_of(page.url).get("code", ""), redirect_uri=redirect).is_success


def trips_to_auth0(sim):
    return sum(request.path == "/authorize" for request in sim.requests)


def test_a_double_click_signs_in_once(sim, user, page, redirect):
    sim.latency_s = 0.6
    open_consent(page, user, redirect)
    page.get_by_role("button", name="Allow and sign in").evaluate(
        "button => { button.click(); setTimeout(() => button.click(), 250) }"
    )
    assert ends_signed_in(page, user, redirect) and trips_to_auth0(sim) == 1


def test_enter_takes_the_main_action(sim, cluster, page, redirect):
    user = User(cluster.url, name="Editor <img src=x>")
    open_consent(page, user, redirect)
    assert "Editor <img src=x>" in page.inner_text("main") and redirect in page.inner_text("main")
    page.get_by_label("Verify MFA now").check()
    page.keyboard.press("Enter")
    assert ends_signed_in(page, user, redirect)
    assert [[*methods] for methods in sim.world.tenant.devices.values()] == [["otp"]]


def test_a_step_up_says_what_needs_mfa(user, page, redirect, mfa_for_commands):
    challenge = user.sign_in().post("list_commands").headers["www-authenticate"]
    open_consent(page, user, redirect, scope=re.search(r' scope="(.*?)"', challenge)[1])
    assert page.title() == "Verify MFA to go on"
    assert "Workspace demo needs a fresh MFA for commands." in page.inner_text("main")
    page.get_by_role("button", name="Allow and verify").click()
    assert ends_signed_in(page, user, redirect)
    assert user.call("list_commands")["status"] == "success"
