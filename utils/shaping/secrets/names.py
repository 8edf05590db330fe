"""Which names of settings hold a secret, and which of their values are none."""

from enum import Enum, auto

from utils.shaping.secrets.spans import compiled, is_stand_in

# A name counts by how it ends: `db_password` holds a secret, and `password_file` does not.
ENDINGS = {
    "pass": r"pass(?:words?|wd|phrase|code)?(?:[_-]?hash)?",
    "pw": r"pwd?",
    "secret": r"secret(?:[_-]?(?:id|key[_-]?base))?",
    "token": r"token",
    "key": r"key(?:-data)?",
    "auth": r"auth",
    "credential": r"credentials?",
    "psk": r"psk",
    "salt": r"salt",
}
VARIANT = r"(?:_?\d{1,2}|[_-](?:prod|production|staging|dev|test|old|new|value|b64|base64))?"

_NEVER = r"""(?x)
    nopass(?:wd|word)$ | (?:ch|_k)passwd$
  | (?:by|com|sur|tres|over|under|multi|ask|proxy_|cgi_|wsgi_|grpc_|proxy)pass$
  | (?:pub|public|publishable|host|gpg|cache|idempotency|primary|foreign|sort|partition|object
      |site|s3|ssh)[_.-]?key$
  | (?:page|next|continuation|sync|cancel)[_-]?token$
"""
_ALWAYS = r"""(?x)
    pass(?:word|wd|phrase|code) | [_.-]pass$ | (?:db|require|ssh|store|key|admin|root|user)pass$
  | [_.-]pwd?$ | (?:root|bind)pw$ | secret$ | masterauth$ | psk$
  | (?:secret|api|private|priv|encryption|signing|master|pre-?shared|secret[_-]?access)[_.-]?key
  | (?:api|access|auth|refresh|bearer|bot)[_.-]?token$
"""
_SETTING = r"""(?ix)
    (?:yes|no|on|off|true|false|none|null|nil|undefined|unset|empty|required|optional|enabled?
      |disabled?|auto|default|always|never|prompt|ask|string|str|bool|[01yn~x!|>-]|-1|\(\w[\w\ ]*\)
      |[{\[(][\s\]})]*|!vault\b.*|!!?[a-z]+\ \S+|(?:env|file):\S+)[,;]?$
"""
_FILE = r"""(?x)
    (?:[~.]{1,2}|\$\w+|[A-Z]:)[/\\] | /(?:etc|var|usr|run|home|root|opt|srv|tmp|dev|mnt|path)(?:/|$)
  | /[a-z0-9_.-]+/[a-z0-9_./-]+$ | https?://
  | [\w./-]+\.(?:pem|key|crt|json|txt|p12|pfx|jks|gpg|conf|cnf|ya?ml|keytab)$
"""
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$"


class Secrecy(Enum):
    NONE = auto()
    IF_RANDOM = auto()
    """The name has other uses, so the value must look generated."""
    IF_NOT_A_WORD = auto()
    ALWAYS = auto()


def secrecy_of(name: str) -> Secrecy:
    """For a name in lower case that has one of the ENDINGS."""
    if compiled(_NEVER).search(name):
        return Secrecy.NONE
    if compiled(_ALWAYS).search(name):
        return Secrecy.ALWAYS
    if name.endswith(("token", "pwd", "secret_id")) or name == "pass":
        return Secrecy.IF_NOT_A_WORD
    return Secrecy.IF_RANDOM


def is_secret(name: str, secrecy: Secrecy, value: str) -> bool:
    if not value or is_stand_in(value) or compiled(_SETTING).match(value):
        return False
    if compiled(_FILE).match(value) or (name.endswith("pwd") and value.startswith("/")):
        return False
    if name.endswith("key") and compiled(r"[A-Z]++(?>(?:_[A-Z]++)+)$").match(value):  # a macro
        return False
    if secrecy is Secrecy.IF_RANDOM:
        return _looks_generated(name, value)
    if secrecy is Secrecy.IF_NOT_A_WORD:
        return len(value) >= 6 and not is_words(value)
    return secrecy is Secrecy.ALWAYS


def is_words(value: str) -> bool:
    """Whether it reads as prose or as a name in a program."""
    words = r"[(`'\"]?(?:[A-Z]?[a-z]{1,15}+|[A-Z]{1,15}+)(?:[ _.,:;'\"()/-]++|$)"
    return compiled(f"(?>(?:{words})+)$").match(value) is not None


def _looks_generated(name: str, value: str) -> bool:
    if len(value) < 16 or compiled(_UUID).match(value) or compiled(r"(?i)sha\d+:").match(value):
        return False
    if " " in value:  # as in WordPress's salts
        symbols = len(compiled(r"[^\w\s]").findall(value))
        return name.endswith(("_key", "_salt")) and len(value) >= 48 and symbols > len(value) / 5
    if name == "key" and value in (value.lower(), value.upper()):  # a checksum or a fingerprint
        return False
    runs = compiled(r"[A-Za-z0-9+/]{12,}").findall(value)
    return any(len(compiled(r"\d+|[a-z][A-Z]").findall(run)) >= len(run) / 6 for run in runs)
