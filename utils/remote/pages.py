"""The two pages that a person sees. Every value in them is escaped."""

from html import escape
from importlib.resources import files
from string import Template

from starlette.responses import HTMLResponse

from utils.remote.clients import Client, is_loopback_redirect
from utils.remote.protocol import NO_STORE, OAuthError

# No form-action: browsers apply it to the redirect that follows the form, too.
_HEADERS = NO_STORE | {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_FRAME = Template(files("utils.remote").joinpath("page.html").read_text("utf-8"))
_LOOPBACK_WARNING = (
    '<p class="warning">That address is a program on your own computer, and any program there can '
    "use any name. Go on only if you have just started this sign-in yourself.</p>"
)


def _page(title: str, body: str, status: int = 200) -> HTMLResponse:
    return HTMLResponse(_FRAME.substitute(title=title, body=body), status, _HEADERS)


def error_page(error: OAuthError) -> HTMLResponse:
    body = f"<p>{escape(error.description)}</p><p><code>{escape(error.error)}</code></p>"
    return _page("Sign-in stopped", body, error.status)


def consent_page(client: Client, redirect: str, action: str, seal: str, mfa: bool) -> HTMLResponse:
    origin = f"published by {client.vouched_by}" if client.vouched_by else "name not verified"
    body = f"""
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
  <label><input type="checkbox" name="mfa" {"checked disabled" if mfa else ""}> Verify MFA now
    <span class="muted">(if your workspace asks for it before commands or transfers)</span></label>
  <div class="buttons">
    <button name="decision" value="deny">Deny</button>
    <button name="decision" value="allow" class="primary">Allow and sign in</button>
  </div>
</form>"""
    return _page("Connect to Alpacon?", body)
