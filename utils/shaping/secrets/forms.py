"""Secrets that their own form, or the words just before them, give away."""

from collections.abc import Collection, Iterator

from utils.shaping.secrets.spans import Span, compiled, is_stand_in

ALPACON_TOKEN = r"alp[as]t-[\w-]{8,}"

_BASE64 = "[A-Za-z0-9+/]"
_CRYPT = "[A-Za-z0-9./+=]"
_ARGUMENT = r"""(?:'([^'\n]{1,256})'|"([^"\n]{1,256})"|([^\s'";|&<>-][^\s'";|&<>]*+))"""
_SAME_COMMAND = r"[^\n;|&]{0,200}?"

# Each table maps a cue, which the text must hold, to a pattern. A token begins a word.
_TOKENS = {
    "alpat-": ALPACON_TOKEN,
    "alpst-": ALPACON_TOKEN,
    "gh": r"gh[pousr]_[A-Za-z0-9]{30,}",
    "github_pat_": r"github_pat_\w{30,}",
    "gl": r"gl(?:pat|dt|rt|ptt|cbt|ft|oas|soat|agent|imt)-[\w-]{20,}+(?:\.\w++){0,2}|"
    r"gl(?:sa|c)_[\w+/=]{32,}",
    "ATATT3": r"ATATT3[\w=-]{40,}",
    "AKIA": r"AKIA[A-Z0-9]{16}\b",
    "ASIA": r"ASIA[A-Z0-9]{16}\b",
    "AIza": r"AIza[\w-]{35}",
    "ya29.": r"ya29\.[\w.-]{30,}",
    "GOCSPX-": r"GOCSPX-[\w-]{24,}",
    "_v1_": r"do[opr]_v1_[a-f0-9]{64}",
    "hv": r"hv[sbr]\.[\w-]{24,}",
    "xox": r"xox[abeoprs]-\d[\w-]{16,}",
    "xapp-": r"xapp-\d-[\w-]{16,}",
    "k_live_": r"[sr]k_live_[A-Za-z0-9]{16,}",
    "k_test_": r"[sr]k_test_[A-Za-z0-9]{16,}",
    "whsec_": r"whsec_[A-Za-z0-9+/=]{24,}",
    "sk-": r"sk-(?:(?:ant|proj|svcacct|admin)-[\w-]{32,}|[A-Za-z0-9]{32,})",
    "SG.": r"SG\.[\w-]{22}\.[\w-]{43}",
    "npm_": r"npm_[A-Za-z0-9]{36,}",
    "pypi-": r"pypi-AgE[\w-]{50,}",
    "hf_": r"hf_[A-Za-z0-9]{34,}",
    "dckr_": r"dckr_[po]at_[\w-]{24,}",
    "tskey-": r"tskey-[a-z]{1,10}-[\w-]{20,}",
    "SWMTKN-": r"SWMTKN-1-[a-z0-9-]{40,}",
    "AGE-SECRET": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    # A JWT, which may be cut short. Looking behind keeps a run of "eyJeyJ..." linear.
    "eyJ": r"eyJ(?<![\w-]eyJ)[\w-]{10,}+\.(?:eyJ[\w-]*+|[\w-]*+(?=\.[\w-]{16}))(?:\.[\w-]++){0,3}",
}
# In the tables below, the group that matched is the secret.
_EXACT_CASE = {
    "$": rf"(\$(?:(?:1|5|6|7|y|gy|apr1|sha1|md5)\$(?:[\w./=,+]{{1,64}}\$){{1,3}}{_CRYPT}{{20,}}+"
    rf"|2[abxy]?\$\d\d\${_CRYPT}{{50,}}+|[PHS]\${_CRYPT}{{31,}}+"
    r"|(?:argon2(?:id|i|d)|scrypt|pbkdf2[\w-]{0,10})\$[\w$=,+/.]{30,}+))",
    "SHA": rf"SHA(?:(?:256|512)?\}}|-256\$(?=\d))({_BASE64}[\w+/=$:]{{26,}}+)",
    "pbkdf2": r"pbkdf2[_:.]sha\d{1,3}[$:.]([\w$+/=.]{30,}+)",
    "*": r"\*(?<![\w*]\*)([0-9A-F]{40})\b",  # MySQL's password hash
    "hooks.slack": r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,}+)",
    "/api/webhooks/": r"/api/webhooks/\d{10,20}/([\w-]{40,}+)",
    "@tcp(": r":([^\s:'\"]{1,128})@tcp\(",
    ":5432:": r"(?m):5432:[\w*-]{1,64}:[\w*.@-]{1,64}:(\S{1,256})[ \r]*$",  # .pgpass
    "mysql": rf"mysql\w{{0,10}} (?:{_SAME_COMMAND} )?-p{_ARGUMENT}",
    " pass:": rf"-pass(?:in|out|word)? pass:{_ARGUMENT}",  # openssl
    "sshpass": rf"sshpass -p ?{_ARGUMENT}",
    "redis-cli": rf"redis-cli (?:{_SAME_COMMAND} )?-a {_ARGUMENT}",
    "curl ": rf"curl (?:{_SAME_COMMAND} )?(?:-u ?|--user[ =])['\"]?[\w.@-]{{0,64}}:([^\s'\"]++)",
}
_URL_USER = r"[^\s:/?#\"'<>\[\\]{0,128}+"
_SCHEMES = "(?:bearer|basic|token|digest|negotiate|ntlm|apikey|bot|splunk|aws4-hmac-sha256)"
_ANY_CASE = {
    # The password may hold "@" or "/", but a port before a path is none, nor is an image's tag.
    "@": rf"://(?:{_URL_USER}:(?:([^\s/\"<>]{{1,2048}})|(?!\d++[/?#])([^\s@\"<>]{{1,256}}))"
    r"|([a-z0-9]{32,256}+))@(?!sha256:)",
    "sig": r"sig(?<=[?&;-]sig)(?:(?<!-sig)|(?<=amz-sig)|(?<=goog-sig))(?:nature)?=([^&\s\"'\[]++)",
    "x-amz-": r"x-amz-(?:credential|security-token)=([^&\s\"'\[]++)",
    "x-goog-": r"x-goog-(?:credential|security-token)=([^&\s\"'\[]++)",
    "authorization": r"authorization\\?[\"']?\]?(?: ?[:=]>? {0,8}\[?\\?[\"']?| [\"'])"
    rf"(?:(?:digest|oauth|aws4-hmac-sha256) (\w{{1,20}}=[^\r\n']++)"
    rf"|(?:{_SCHEMES} {{1,8}}|token=\\?\"?)([\w+/=.~:|%-]{{4,}}+)"
    r"|(?:[\w-]{1,20} )?(?=[a-z_-]{0,64}\d)([\w+/=.~:|%-]{16,}+))",
    "bearer ": r"bearer (?=[a-z_.-]{0,64}\d)([\w+/=.~-]{20,}+)",
    "cookie:": r"cookie: [\w.-]{1,64}=([^\s;\"']{8,}+(?>(?:; [\w.-]{1,64}=[^\s;\"']{16,}+)*))",
    "identified ": r"identified (?:with \w{1,40} )?(?:by|as) '([^'\n]{1,256})'",
}

FORM_CUES = (*_TOKENS, *_EXACT_CASE, *_ANY_CASE)


def find_forms(text: str, lowered: str, cues: Collection[str]) -> Iterator[Span]:
    for cue in (cue for cue in _TOKENS if cue.lower() in cues):
        for match in compiled(_TOKENS[cue]).finditer(text):
            if _begins_a_word(text, match.start()) or _TOKENS[cue] is ALPACON_TOKEN:
                yield match.span()
    for searched, table in ((text, _EXACT_CASE), (lowered, _ANY_CASE)):
        for cue in (cue for cue in table if cue.lower() in cues):
            for match in compiled(table[cue]).finditer(searched):
                start, end = match.span(match.lastindex or 0)
                if cue == "$" or not is_stand_in(text[start:end]):
                    yield start, end


def _begins_a_word(text: str, at: int) -> bool:
    """Inside a certificate's base64, any few letters turn up by chance."""
    before = text[max(at - 3, 0) : at]
    return compiled(r"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2})\Z").search(before) is not None
