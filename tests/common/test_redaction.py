"""Fake secrets are built from parts, so that no scanner trips on this file."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apex_refinery.common.redaction import find_secrets, redact

NOISE = "q7Zp2LmV9xKd4RtB8nWc3HyF6jGs1AeU5oPi0TbN"
KEY_LINE = NOISE + "+/" + NOISE[:22]
BEGIN, END = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
TOKENS = {
    "anthropic-key": "sk-" + "ant-api03-" + NOISE,
    "openai-key": "sk-" + "proj-" + NOISE,
    "github-token": "gh" + "p_" + NOISE[:36],
    "gitlab-token": "gl" + "pat-" + NOISE[:20],
    "aws-key": "AK" + "IA" + NOISE[:16].upper(),
    "google-key": "AI" + "za" + NOISE[:35],
    "slack-token": "xo" + "xb-1234567890-" + NOISE[:24],
    "stripe-key": "sk_" + "live_" + NOISE[:24],
    "huggingface-token": "hf" + "_" + NOISE[:34],
    "npm-token": "npm" + "_" + NOISE[:36],
    "sendgrid-key": "SG" + "." + NOISE[:22] + "." + NOISE,
    "pypi-token": "pypi" + "-Ag" + NOISE,
    "groq-key": "gsk" + "_" + NOISE,
    "xai-key": "xai" + "-" + NOISE,
    "perplexity-key": "pplx" + "-" + NOISE,
    "digitalocean-token": "dop" + "_v1_" + "0a1b2c3d" * 8,
    "docker-token": "dckr" + "_pat_" + NOISE,
    "shopify-token": "shp" + "at_" + "0a1b2c3d" * 4,
    "vault-token": "hvs" + "." + NOISE,
    "jwt": "ey" + "J" + NOISE[:17] + ".ey" + "J" + NOISE + "." + NOISE,
}


@pytest.mark.parametrize("kind", TOKENS)
@pytest.mark.parametrize("frame", ["{}", "use {}.", '"a\\n{}"', "KEY={}", "x%3D{}&y", "https://{}@host/x"])
def test_a_vendor_token_goes_wherever_it_stands(kind, frame):
    assert redact(frame.format(TOKENS[kind])) == frame.format(f"[REDACTED:{kind}]")


@pytest.mark.parametrize(
    ("frame", "secret", "kind"),
    [
        ("password={}", "swordfish", "password"),
        ("DB_PASSWORD={} ./run", "p@ss;w0rd!", "password"),
        ("password: {}", "swordfish", "password"),
        ("the password: {} was refused", "hunter2", "password"),
        ('{{"password": "{}", "user": "x"}}', "two words", "password"),
        ('"{{\\"api_key\\": \\"{}\\"}}"', "abc123def", "api-key"),
        ("api_key: {}", NOISE[:12], "api-key"),
        ("X-Api-Key: {}", NOISE[:12], "api-key"),
        ("tool --token {} --verbose", NOISE[:12], "token"),
        ("tool --password {} --verbose", "swordfish", "password"),
        ("tool --client-secret={}", NOISE[:12], "secret"),
        ("https://host/?access_token={}&page=2", NOISE[:12], "token"),
        ("aws_secret_access_key = {}", NOISE[:20] + "/" + NOISE[:19], "secret"),
        ("token={}", "0123abcd" * 5, "token"),
        ("postgres://app:{}@db:5432/x", "p@ss", "url-password"),
        ("redis://:{}@cache", "swordfish", "url-password"),
        ("curl -H 'Authorization: Bearer {}' x", "abcdefgh", "authorization"),
        ("Authorization: Basic {}", "dXNlcjpwYXNz", "authorization"),
        ("sent Bearer {} twice", NOISE, "authorization"),
        ("https://hooks.slack" + ".com/services/T01/B02/{}", NOISE[:24], "webhook"),
    ],
)
def test_a_labelled_secret_goes_and_its_label_stays(frame, secret, kind):
    assert redact(frame.format(secret)) == frame.format(f"[REDACTED:{kind}]")


@pytest.mark.parametrize("ending", [f"\n{END}", "", "\nq7Zp"])
@pytest.mark.parametrize("spell", [str, lambda text: json.dumps(text)[1:-1]])
def test_a_private_key_goes_whole_cut_short_or_escaped(ending, spell):
    text = spell(f"got {BEGIN}\n{KEY_LINE}\n{KEY_LINE}{ending}\nand then it failed")
    assert redact(text) == spell("got [REDACTED:private-key]\nand then it failed")


@pytest.mark.parametrize(
    "text",
    [
        "the token: budget was exceeded",
        "Unexpected token: 'else'",
        "Invalid password: try again",
        "max_tokens=4096, token_count: 12000",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "digest: sha256:" + "9f86d081" * 8,
        "password=$DB_PASSWORD token=${TOKEN} secret={{ vault.secret }}",
        "api_key: <your key> or --token <token>",
        "Authorization: Bearer $TOKEN",
        "postgres://app:${PASSWORD}@db/x and https://host:8080/a@b",
        'token = os.environ["TOKEN"]; password = settings.password',
        "pass --token to the command",
        "Use basic authentication or a bearer token.",
        "def login(password: str) -> None",
        "the task-management-and-planning-skill and scikit's sk-learn-compatible-estimators",
        "id-token: write",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "prefix",
    [
        *("gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "gldt-", "glrt-", "glptt-"),
        *("ya29.", "GOCSPX-", "xapp-1", "xoxp-1", "rk_test_", "whsec_", "hvb.", "sk-"),
    ],
)
def test_a_vendors_other_prefixes(prefix):
    assert redact(prefix + NOISE).startswith("[REDACTED:")


PIECES = [*TOKENS.values(), BEGIN, END, NOISE, "password", "--token", "Bearer ", "://", "[REDACTED:", "u"]


@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from([*PIECES, *" \n\\=:@\"'].&"]), max_size=14).map("".join))
def test_redacting_twice_changes_nothing(text):
    once = redact(text)
    assert redact(once) == once
    assert not find_secrets(once)


@pytest.mark.parametrize("unit", ["eyJ", "a", "://a:", "token", "token ", "bearer ", "-----BEGIN ", " "])
def test_a_long_repetition_is_no_trap(unit):
    text = unit * (200_000 // len(unit))
    assert redact(text) == text


@pytest.mark.parametrize(
    "frame", ["\x1b[01;31m\x1b[K{}\x1b[m", "#x1B[33m{}", '"\\u001b[1m{}"', "_{}_", "my_{}", "PROP-{}"]
)
@pytest.mark.parametrize("kind", ["github-token", "aws-key", "jwt"])
def test_colour_and_joined_words_do_not_hide_a_token(kind, frame):
    assert TOKENS[kind] not in redact(frame.format(TOKENS[kind]))


def test_colour_inside_a_token_does_not_split_it_and_other_colour_stays():
    token = TOKENS["github-token"]
    assert redact(f"\x1b[31m{token[:4]}\x1b[m{token[4:]}") == "[REDACTED:github-token]"
    assert redact("\x1b[31mFAILED\x1b[m") == "\x1b[31mFAILED\x1b[m"


@pytest.mark.parametrize(
    ("frame", "password"),
    [
        ("https://x:{}@example.com", "$ecr3tPass"),
        ("postgres://bob:{}@db/y", "pa/ss9word"),
        ("curl -s -u admin:{} x", "S3cr3tP4ss"),
    ],
)
def test_awkward_passwords(frame, password):
    assert password not in redact(frame.format(password))


@pytest.mark.parametrize(
    "text", ["http://localhost:4873/@scope/a@1", "https://x:$DB_PASS@h", "docker run -u 1000:1000 x"]
)
def test_what_only_looks_like_a_password(text):
    assert redact(text) == text
