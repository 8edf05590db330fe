"""The two pages that a person sees. Every value in them is escaped."""

import base64
import hashlib
from html import escape
from importlib.resources import files
from string import Template

from starlette.responses import HTMLResponse

from utils.remote.challenges import ACTIONS, MfaNeed
from utils.remote.clients import Client, is_loopback_redirect
from utils.remote.protocol import NO_STORE, OAuthError

# A second click would start a second sign-in, after the client has taken the first.
_SUBMIT_ONCE = """
let last = -Infinity;
addEventListener("submit", (event) => {
  if (event.timeStamp - last < 2000) event.preventDefault();
  else last = event.timeStamp;
});
"""
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SUBMIT_ONCE.encode()).digest()).decode()
_MOST_NEEDS_SHOWN = 4

# No form-action: browsers apply it to the redirect that follows the form, too.
_HEADERS = NO_STORE | {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    f"script-src 'sha256-{_SCRIPT_HASH}'; base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_FRAME = Template(files("utils.remote").joinpath("page.html").read_text("utf-8"))
_LOOPBACK_WARNING = (
    '<p class="warning">That address is a program on your own computer, and any program there can '
    "use any name. Go on only if you have just started this sign-in yourself.</p>"
)
_MFA_BOX = (
    '<label><input type="checkbox" name="mfa"> Verify MFA now <span class="muted">'
    "(if your workspace asks for it before commands or transfers)</span></label>"
)


def _page(title: str, body: str, status: int = 200) -> HTMLResponse:
    return HTMLResponse(_FRAME.substitute(title=title, body=body), status, _HEADERS)


def error_page(error: OAuthError) -> HTMLResponse:
    body = f"<p>{escape(error.description)}</p><p><code>{escape(error.error)}</code></p>"
    return _page("Sign-in stopped", body, error.status)


def _why_mfa(needs: list[MfaNeed]) -> str:
    reasons = [
        f"<b>{escape(need.workspace)}</b> needs a fresh MFA for {ACTIONS[need.action]}."
        for need in needs[-_MOST_NEEDS_SHOWN:]
    ]
    usual = "Your workspace needs a fresh MFA for commands or file transfers."
    said = " ".join(f"Workspace {reason}" for reason in reasons) or usual
    return f'<p class="reason">{said} You will be asked for your second factor next.</p>'


def consent_page(
    client: Client, redirect: str, action: str, seal: str, needs: list[MfaNeed] | None
) -> HTMLResponse:
    """With `needs`, even none by name, it is a step-up."""
    origin = f"published by {client.vouched_by}" if client.vouched_by else "name not verified"
    if needs is None:
        title, reason, choice, allow = "Connect to Alpacon?", "", _MFA_BOX, "Allow and sign in"
    else:
        title, reason, choice, allow = (
            "Verify MFA to go on",
            _why_mfa(needs),
            "",
            "Allow and verify",
        )
    # Enter presses a form's first button, so that is the main one.
    body = f"""{reason}
<p><b><bdi>{escape(client.name)}</bdi></b> <span class="muted">({escape(origin)})</span>
asks to:</p>
<ul>
  <li>act as you in your Alpacon workspaces, which includes running commands and moving files</li>
  <li>see your name and email address <span class="muted">(openid, profile, email)</span></li>
  <li>stay signed in <span class="muted">(offline_access)</span></li>
</ul>
<p>After you sign in, access goes to:<br><code>{escape(redirect)}</code></p>
{_LOOPBACK_WARNING if is_loopback_redirect(redirect) else ""}
<form method="post" action="{escape(action)}">
  <input type="hidden" name="consent" value="{escape(seal)}">
  {choice}
  <div class="buttons">
    <button name="decision" value="allow" class="primary">{allow}</button>
    <button name="decision" value="deny">Deny</button>
  </div>
</form>
<script>{_SUBMIT_ONCE}</script>"""
    return _page(title, body)
