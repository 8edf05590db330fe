"""Sign in to a remote gateway as an MCP client and its user's browser would."""

import base64
import hashlib
import http.client
import json
import secrets
from html.parser import HTMLParser
from typing import Any
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

REDIRECT_URI = "http://127.0.0.1:33418/callback"


class ConsentForm(HTMLParser):
    """The page's first form: its hidden fields, and its first button that does not refuse."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self.action: str | None = None
        self.hidden: dict[str, str] = {}
        self.button: dict[str, str] | None = None
        self.feed(page.partition("</form>")[0])

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        field = {attributes["name"]: attributes.get("value", "")} if "name" in attributes else {}
        if tag == "form":
            self.action = attributes.get("action", "")
        elif attributes.get("type") == "hidden":
            self.hidden |= field
        elif (tag == "button" or attributes.get("type") == "submit") and self.button is None:
            refuses = attributes.get("value", "").lower() in {"deny", "cancel", "no"}
            self.button = None if refuses else field


class Browser:
    """Keeps cookies, and sends every URL's path to the gateway's plain-HTTP loopback port."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.cookies: dict[str, str] = {}

    def send(self, url: str, form: Any = None, data: Any = None) -> tuple[str, str]:
        """Return the reply's Location and body."""
        headers = {"Cookie": "; ".join(f"{k}={v}" for k, v in self.cookies.items())}
        body = None
        if form is not None:
            body, headers["Content-Type"] = urlencode(form), "application/x-www-form-urlencoded"
        if data is not None:
            body, headers["Content-Type"] = json.dumps(data), "application/json"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        target = urlsplit(url)._replace(scheme="", netloc="").geturl()
        connection.request("GET" if body is None else "POST", target, body, headers)
        reply = connection.getresponse()
        text = reply.read().decode()
        connection.close()
        if reply.status >= 400:
            raise SystemExit(f"sign-in got {reply.status} at {urlsplit(url).path}: {text[:300]}")
        for cookie in reply.headers.get_all("Set-Cookie", []):
            name, _, value = cookie.partition(";")[0].partition("=")
            self.cookies[name] = value
        return reply.headers.get("Location", ""), text

    def follow(self, url: str, until: str) -> dict[str, str]:
        """Follow redirects and consent until a URL starts with `until`; return its query."""
        for _ in range(6):
            location, page = self.send(url)
            if not location:
                form = ConsentForm(page)
                fields = form.hidden | (form.button or {})
                location, _ = self.send(urljoin(url, form.action), form=fields)
            url = urljoin(url, location)
            if url.startswith(until):
                return dict(parse_qsl(urlsplit(url).query))
        raise SystemExit(f"sign-in never reached {until}")


def sign_in(port: int, issuer: str, user_jwt: str) -> str:
    """Return the bearer that the gateway issues. The stand-in Auth0 redeems a code for itself."""
    browser = Browser(port)
    metadata = json.loads(browser.send("/.well-known/oauth-authorization-server")[1])
    registration = {
        "client_name": "compare",
        "redirect_uris": [REDIRECT_URI],
        "token_endpoint_auth_method": "none",
        "response_types": ["code"],
        "grant_types": ["authorization_code", "refresh_token"],
    }
    registered = json.loads(browser.send(metadata["registration_endpoint"], data=registration)[1])
    client = {"client_id": registered["client_id"], "redirect_uri": REDIRECT_URI}
    verifier = secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    query = client | {
        "response_type": "code",
        "state": "s" * 16,
        "scope": "openid profile email offline_access",
        "code_challenge": challenge.decode(),
        "code_challenge_method": "S256",
    }
    at_auth0 = browser.follow(f"{metadata['authorization_endpoint']}?{urlencode(query)}", issuer)
    answer = urlencode({"code": user_jwt, "state": at_auth0["state"]})
    code = browser.follow(f"{at_auth0['redirect_uri']}?{answer}", REDIRECT_URI)["code"]
    grant = client | {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
    return str(json.loads(browser.send(metadata["token_endpoint"], form=grant)[1])["access_token"])
