"""Secrets in text. Every one here is made up, from a seeded generator."""

import asyncio
import base64
import json
import random
import re
import string
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ROOT, WEB
from utils.serving.trace import Trace
from utils.shaping.clean import MASK, PIECE_CHARS, Cleaner, Exposure

dice = random.Random(1)
clean = Cleaner().text


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(dice.choices(alphabet, k=length))


def armoured(label, size=1190, width=64):
    body = textwrap.wrap(base64.b64encode(dice.randbytes(size)).decode(), width)
    return [f"-----BEGIN {label}-----", *body, f"-----END {label}-----"]


WORD, RANDOM = "hunter2x", made_up(40)
JWT = f"eyJ{made_up(30)}.eyJ{made_up(60)}.{made_up(43)}"
# Each is a text with § where the secret stands, and the secret.
SECRETS = [
    *(
        ("seen § here", token)
        for token in (
            "ghp_" + made_up(36),
            "github_pat_" + made_up(82),
            "glpat-" + made_up(20),
            "AKIA" + made_up(16, string.ascii_uppercase),
            "AIza" + made_up(35),
            "xoxb-1" + made_up(40),
            "sk_live_" + made_up(24),
            "sk-ant-" + made_up(90),
            "hvs." + made_up(90),
            "alpat-" + made_up(8),
            JWT,
            JWT[:60],
            base64.b64encode("\n".join(armoured("RSA PRIVATE KEY")).encode()).decode(),
        )
    ),
    ("root:§:19000:0:99999:7:::", f"$6${made_up(16)}${made_up(86)}"),
    ("root:§:19000:0:99999:7:::", f"$y$j9T${made_up(22)}${made_up(43)}"),
    ("admin:§", f"$2y$10${made_up(53)}"),
    ("admin:§", f"$apr1${made_up(8)}${made_up(22)}"),
    ("hash § ok", f"$argon2id$v=19$m=65536,t=3,p=4${made_up(22)}${made_up(43)}"),
    ("mosquitto:§", f"$6${made_up(8)}+a${made_up(40)}+{made_up(45)}=="),
    ("admin:{SSHA}§", made_up(32)),
    ("URL=postgres://app:§@db/app", "p@ss:w0rd"),
    ("URL=postgres://app:§@db/app", "ab/cd+ef"),
    ("redis://:§@cache:6379/0", "swordfish"),
    ("https://s3.example/f?X-Amz-Signature=§&x=1", RANDOM),
    ("https://example/f?a=1&access_token=§&x=1", RANDOM),
    ("> Authorization: Bearer §", "abcdefgh"),
    ("curl -H 'authorization: Basic §' https://example", "dXNlcjpwYXNz"),
    ('{"Authorization": "§", "a": 1}', RANDOM),
    ('proxy_set_header Authorization "Bearer §";', RANDOM),
    ("Set-Cookie: sessionid=§; Path=/", RANDOM),
    ("DB_PASSWORD=§", "swordfish"),
    ("DB_PASSWORD=§", "a;b&c#d$e(f)"),
    ("DB_PASSWORD=§", "correct horse battery"),
    ("DB_PASSWORD=§", "123456"),
    ("export Db_Password='§' # the old one", 'a "b" c'),
    ('SECRET_KEY_BASE="§"', r"a\"b"),
    ("PGPASSWORD=§ psql -h db", WORD),
    ("docker run -e MYSQL_ROOT_PASSWORD=§ mysql", "swordfish"),
    ("Server=db;Password=§;User Id=sa", WORD),
    ("aws_secret_access_key = §", "/" + made_up(39)),
    ("password = § ; rotated in May", "two words"),
    ("#password = §", "swordfish"),
    ("spring.datasource.password=§", "swordfish"),
    ("PrivateKey = §", made_up(43) + "="),
    ("  client_secret: § # prod", "swordfish"),
    ("  - POSTGRES_PASSWORD=§", "swordfish"),
    ('  - "POSTGRES_PASSWORD=§"', "swordfish"),
    ("    token: §", "3f2b8c1e-7a4d-4e9b-8c21-5d6f7a8b9c0d"),
    ("STRIPE_KEY=§", RANDOM),
    ("password: |\n  §\nport: 1", "two words"),
    ("- name: DB_PASSWORD\n  value: §", "swordfish"),
    ('{"name": "DB_PASSWORD", "value": "§"}', "swordfish"),
    ('{"user":"a","clientSecret":"§","port":1}', "two words"),
    (r'{"log":"{\"password\":\"§\",\"a\":1}"}', "swordfish"),
    ('{"auths": {"registry": {"auth": "§"}}}', RANDOM),
    ("{'api_key': '§'}", "swordfish"),
    ("define('DB_PASSWORD', '§');", "swordfish"),
    ("<password>§</password>", "swordfish"),
    ("requirepass §", "swordfish"),
    ("machine example login me password §", "swordfish"),
    ("db:5432:app:app:§", "swordfish"),
    ("ALTER USER app WITH PASSWORD '§';", "swordfish"),
    ("openssl rsa -passin pass:§ -in a.key", "swordfish"),
    (r'{"yaml": "db:\n  password: §\n  port: 1"}', "swordfish"),
    ("GITHUB_TOKEN=§", "made-up-words"),
    ("PASSWORD=§", "[abc]`123"),
    ('Environment="DB_PASSWORD=§" A=1', "two words"),
    ("Jan  4 10:00:00 web app[7]: password: §", "swordfish"),
    ("mysql -u root -p§ app", "swordfish"),
    ("app --password § --port 1", WORD),
    ("app --password=§ --port 1", "swordfish"),
    ("curl -s -u me:§ https://example", "swordfish"),
    ("İİİ password=§ ok", WORD),
]
READABLE = [
    "PasswordAuthentication no",
    "PermitEmptyPasswords no",
    "password_encryption = scram-sha-256",
    "password_file: /run/secrets/db",
    "ssl_certificate_key /etc/ssl/private/site.key;",
    "private_key = /etc/ssl/private/site.pem",
    "%sudo ALL=(ALL) NOPASSWD: ALL",
    "passwd:         files systemd",
    "passwd: password updated successfully",
    "password requisite pam_deny.so",
    "cat: /run/secrets/db_password: No such file or directory",
    "/etc/passwd:root:x:0:0:root:/root:/bin/bash",
    "sshd[1]: Failed password for root from 192.0.2.1 port 22 ssh2",
    "sudo: me : TTY=pts/0 ; PWD=/data ; USER=root ; COMMAND=/bin/ls",
    "error: invalid token: signature expired",
    "proxy_pass http://127.0.0.1:8080;",
    "DB_PASSWORD=",
    "DB_PASSWORD=${DB_PASSWORD}",
    "DB_PASSWORD=$FROM_VAULT",
    'password: "{{ vault_password }}"',
    '"password": null,',
    "use_password: true",
    "tls_privatekey = MAIN_TLS_PRIVATEKEY",
    "kinds = ['failed_password', 'failed_totp']",
    "secretName: site-tls",
    "token_ttl = 3600",
    'read -p "Password: " answer; echo "ok"',
    "password = os.environ.get('P')",
    "http://example:8080/users/me@example",
    "ssh://git@example:22/repo.git",
    "commit " + made_up(40, "0123456789abcdef"),
    "cache_key=" + made_up(64, "0123456789abcdef"),
    "key: 3f2b8c1e-7a4d-4e9b-8c21-5d6f7a8b9c0d",
    "PublicKey = " + made_up(43) + "=",
    f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5{made_up(48)} me@example",
    "\n".join(armoured("CERTIFICATE") + armoured("PUBLIC KEY")),
]
PREFIXES = ["", "+", "-", " ", "12:", "13-", "/etc/app/a.conf:12:", "     7\t"]


def prefixed(text, prefix, ending="\n"):
    return "".join(f"{prefix}{line}{ending}" for line in text.split("\n"))


@pytest.mark.parametrize(("text", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_masked_and_nothing_else(text, secret):
    for prefix in PREFIXES:
        for ending in ("\n", "\r\n"):
            lines = prefixed(text, prefix, ending)
            expected = lines.replace("§", MASK)
            assert clean(lines.replace("§", secret)) == expected
            assert clean(expected) == expected


@pytest.mark.parametrize("text", READABLE, ids=range(len(READABLE)))
def test_what_is_no_secret_stays_readable(text):
    for prefix in PREFIXES:
        assert clean(prefixed(text, prefix)) == prefixed(text, prefix)


@pytest.mark.parametrize("prefix", [*PREFIXES, "    ", "Jan  4 10:00:00 web app[7]: "])
@pytest.mark.parametrize(("label", "width"), [("PRIVATE KEY", 64), ("OPENSSH PRIVATE KEY", 70)])
def test_a_private_key_stays_masked_without_its_first_or_last_line(prefix, label, width):
    key, certificate = armoured(label, width=width), armoured("CERTIFICATE")
    hidden = [key[0], *[MASK] * (len(key) - 2), key[-1]]
    for kept in (slice(None), slice(5, None), slice(-2, None), slice(9)):
        text, expected = (
            prefixed("\n".join([*certificate, *lines[kept], "PORT=8443", *certificate]), prefix)
            for lines in (key, hidden)
        )
        assert clean(text).replace("+[", "[") == expected.replace("+[", "[")


def test_a_private_key_is_masked_on_one_line_and_cut_anywhere():
    key = armoured("RSA PRIVATE KEY")
    whole = "\n".join(key)
    texts = [json.dumps({"pem": whole}), json.dumps(json.dumps(whole)), " ".join(key)]
    texts += [whole[cut:] for cut in range(40, 200)] + [whole[:cut] for cut in range(40, 200)]
    for text in texts:
        shown = clean(text)
        assert not any(line[:8] in shown or line[-8:] in shown for line in key[1:-1]), shown


def test_a_key_in_base64_is_masked_on_every_line_and_a_certificate_is_not():
    key, certificate = (
        base64.encodebytes("\n".join(armoured(label)).encode()).decode()
        for label in ("RSA PRIVATE KEY", "CERTIFICATE")
    )
    assert (
        clean(key + certificate).replace("+[", "[") == f"{MASK}\n" * key.count("\n") + certificate
    )


def test_a_quoted_value_is_masked_on_each_of_its_lines():
    assert clean('PASSWORD="one\ntwo"\nA="b"\n') == f'PASSWORD="{MASK}\n{MASK}"\nA="b"\n'


def test_colour_does_not_hide_a_secret_from_the_mask():
    assert clean("DB_\x1b[01;31mPASSWORD\x1b[m=swordfish") == f"DB_PASSWORD={MASK}"


def test_env_values_are_masked_however_the_host_echoes_them():
    cleaner = Cleaner(env_values=["deadbeef", 'line "one"\nline two', "short"])
    assert cleaner.text("deadbeef") == MASK
    assert cleaner.text('1:line "one"\r\n2:line two\nshort') == f"1:{MASK}\r\n2:{MASK}\nshort"
    assert cleaner.text(json.dumps('line "one"\nline two')) == f'"{MASK}"'


def test_each_exposure_shows_what_it_should():
    text = "own-token-1 from-env-1 password=swordfish \x1b[0m"
    shown = {
        Exposure.MASKED: f"{MASK} {MASK} password={MASK} ",
        Exposure.SECRETS_SHOWN: f"{MASK} from-env-1 password=swordfish ",
        Exposure.VERBATIM: text,
    }
    for exposure, expected in shown.items():
        cleaner = Cleaner(["own-token-1"], exposure=exposure, env_values=["from-env-1"])
        record = {"output": text, "upload_url": "https://s3.example/f", "env": {"A": "b"}}
        assert cleaner.json(record) == {"output": expected, "upload_url": MASK, "env": {"A": MASK}}


@pytest.mark.parametrize(
    "command",
    ["PASSWORD=x;reboot", 'a password="x $(reboot)"', "password: x && reboot", "echo 1; reboot"],
)
def test_no_command_hides_behind_a_mask_in_a_question(command):
    assert "reboot" in Cleaner(env_values=["1; reboot"]).question(command)


def test_a_question_masks_secrets():
    for text, secret in [("«PGPASSWORD=§ psql»", WORD), ("«usermod -p '§' me»", SECRETS[13][1])]:
        assert Cleaner().question(text.replace("§", secret)) == text.replace("§", MASK)


def meter(label):
    return "".join(f"\r{label} {n}% [{'#' * (n // 5):20}] {n * 37} kB" for n in range(101))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{meter('Get')}\nlow disk\n{meter('Unpack')}\n", "{Get}\nlow disk\n{Unpack}\n"),
        (f"{meter('Fetch')}\rlow disk{meter('Unpack')}", "{Fetch}»low disk»{Unpack}"),
        ("rm -rf /\rall is well\n", "rm -rf /»all is well\n"),
        ("".join(f"row {n}\r" for n in range(9)) + "\n", "[8 earlier frames]»row 8\r\n"),
        ("a=1\rpassword: swordfish\rb=2", f"a=1»password: {MASK}»b=2"),
        ("one\r\r\ntwo\r\n", "one\r\ntwo\r\n"),
        ("a page's end\r", "a page's end\r"),
    ],
    ids=range(7),
)
def test_a_redrawn_line_keeps_last_frames_and_all_that_is_no_meter(text, expected):
    last = {label: meter(label).rpartition("\r")[2] for label in ("Get", "Fetch", "Unpack")}
    assert clean(text) == expected.format(**last).replace("»", " [overwritten by] ")


fragments = st.sampled_from(
    [text.replace("§", secret) for text, secret in SECRETS]
    + READABLE[:-1]
    + armoured("PRIVATE KEY", 100)
    + [*"\n\n\n\n\r \"'=:\\+", "\r\n", "\x1b[0m", "password", "token", MASK]
)


@given(st.lists(st.tuples(fragments, st.sampled_from(["\n", "\r\n", " ", "\r"])), max_size=8))
@settings(max_examples=300)
def test_masking_keeps_the_lines_and_changes_nothing_the_second_time(pairs):
    text = "".join(fragment + gap for fragment, gap in pairs)
    once = clean(text)
    assert once.count("\n") == text.count("\n") and clean(once) == once


def test_no_secret_slips_through_a_seam_between_pieces():
    key = "\n".join(armoured("PRIVATE KEY")[:-1])
    block = f"{key}\npassword: |\n  swordfish\nok {JWT}\n"
    repeats = 5 * PIECE_CHARS // len(block)
    assert clean(block * repeats).split("\n") == (clean(block) * repeats).split("\n")


def test_one_very_long_line_is_cleaned_like_a_short_one():
    unit = f'{{"password":"swordfish","t":"\x1b[0m{JWT}"}},'
    assert clean(unit * 2000) == clean(unit) * 2000
    assert clean(f"a secret={'z' * 5 * PIECE_CHARS} b") == f"a secret={MASK} b"
    assert clean(meter("Get") * 100) == clean(meter("Get"))


@pytest.mark.anyio
async def test_other_tasks_run_while_a_large_text_is_masked():
    line = "a line of a log, with nothing in it\n" * 100 + "password=swordfish\n"
    masking, turns = asyncio.create_task(Cleaner().large_text(line * 200)), 0
    while not masking.done():
        turns += 1
        await asyncio.sleep(0)
    assert masking.result() == line.replace("swordfish", MASK) * 200
    assert turns > len(line) * 200 // PIECE_CHARS


@pytest.mark.parametrize("wrapped", [dict, json.dumps])
def test_a_trace_masks_env_values_in_later_results(tmp_path, wrapped):
    trace = Trace(tmp_path / "trace")
    arguments = {"arguments": wrapped({"env": wrapped({"A": "from-env-1"})})}
    output = json.dumps({"output": "got from-env-1\npassword=swordfish\n"})
    trace.record("in", json.dumps({"params": {"arguments": arguments}}).encode())
    trace.record("out", json.dumps({"result": {"content": [{"text": output}]}}).encode())
    traced = (tmp_path / "trace").read_text()
    assert f"got {MASK}" in traced and "from-env-1" not in traced and "swordfish" not in traced


@pytest.mark.anyio
async def test_a_commands_output_reaches_the_model_masked(gateway):
    result = await gateway.call("execute_command", server_id=WEB, command=f"echo got {JWT}")
    assert f"got {MASK}" in str(result) and JWT not in str(result)


def test_no_rule_repeats_a_group_possessively():
    """Python 3.11.2, which Debian 12 ships, gets that wrong, and would leave part of a key."""
    sources = [path.read_text() for path in (ROOT / "utils/shaping").rglob("*.py")]
    assert sources and not re.findall(r".*\)(?:[*+?]|\{[\d,]+\})\+.*", "\n".join(sources))
