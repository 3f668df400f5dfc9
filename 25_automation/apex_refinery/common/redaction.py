"""The one redactor, and the table of what a secret looks like.

Every pattern runs in linear time: it starts at a literal or at the edge of a word, and its open-ended
repeats are possessive. Patterns are compiled on first use, so importing this module is cheap.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_MARK = "[REDACTED:"

# Credentials that announce themselves with a prefix. The first match wins.
VENDOR_TOKENS = {
    "anthropic-key": r"sk-ant-[\w-]{16}",
    "openai-key": r"sk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{16}|[A-Za-z0-9]{20})",
    "github-token": r"gh[pousr]_[A-Za-z0-9]{20}|github_pat_\w{20}",
    "gitlab-token": r"gl(?:pat|dt|rt|ptt)-[\w-]{20}",
    "aws-key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "google-key": r"AIza[\w-]{30}|ya29\.[\w-]{20}|GOCSPX-[\w-]{20}",
    "slack-token": r"(?:xox[abeprs]|xapp)-\d[\w-]{10}",
    "stripe-key": r"[sr]k_(?:live|test)_[A-Za-z0-9]{16}|whsec_[A-Za-z0-9]{24}",
    "huggingface-token": r"hf_[A-Za-z0-9]{30}",
    "npm-token": r"npm_[A-Za-z0-9]{30}",
    "pypi-token": r"pypi-Ag[\w-]{30}",
    "groq-key": r"gsk_[A-Za-z0-9]{30}",
    "xai-key": r"xai-[A-Za-z0-9]{30}",
    "perplexity-key": r"pplx-[A-Za-z0-9]{30}",
    "sendgrid-key": r"SG\.[\w-]{20,24}\.[\w-]{30}",
    "digitalocean-token": r"do[opr]_v1_[a-f0-9]{40}",
    "docker-token": r"dckr_pat_[\w-]{20}",
    "shopify-token": r"shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32}",
    "vault-token": r"hv[sb]\.[\w-]{24}",
    "jwt": r"eyJ[\w-]{8,2000}+\.[\w-]{8,}+\.",
}
# Each of those patterns holds one of these, which are far quicker to look for.
_VENDOR_HINTS = (
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "k_", "whsec_", "hf_", "npm_", "_v1_", "shp", "sk-"),
    *("glp", "gld", "glr", "AKIA", "ASIA", "ABIA", "ACCA", "AIza", "ya29", "GOCSPX", "xox", "xapp"),
    *("pypi-", "xai-", "pplx-", "SG.", "hvs.", "hvb.", "eyJ"),
)
# JSON and logs spell a line break `\n`, and URLs spell `=` as `%3D`: a word starts there too.
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][0-9A-F]))"
# A terminal's colour codes, raw or as JSON, XML and shells spell them.
_COLOUR = r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033|e)|#x1B|\^\[)\[[0-9;]{0,40}[mK]"
_BREAK = r"(?:\s|\\{1,4}[nr])"
_KEY_LABEL = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY = (
    rf"(?P<secret>-----BEGIN {_KEY_LABEL}"
    rf"(?:(?:(?!-----)[\s\S])*+-----END {_KEY_LABEL}"
    # Cut short: take the headers and the lines of base64, and leave the prose that follows.
    rf"|(?:{_BREAK}*+(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*+"
    r"|[A-Za-z0-9+/=]{16,}+|[A-Za-z0-9+/=]++(?=[\r\n\\\"'…]|\.\.|\Z)))*+))"
)
# Digits and then a slash are a port and a path. Otherwise a password may hold a slash.
_URL_PASSWORD = (
    r"://[^\s:/@\[\]\"'<>]*+:"
    r"(?P<secret>[^\s/\"'`]{1,256}|(?![\d${<]|/)[^\s@\"'`]{1,64}(?<!/))@(?=[\w\[$<{])"
)
_CURL_PASSWORD = (
    r"\bcurl\b[^\n]{0,300}? (?:-u|--user)[ =]?[\"']?[^\s:\"']{0,64}+:(?P<secret>[^\s\"']{1,256}+)"
)
_WEBHOOK = (
    r"://(?:hooks\.slack\.com/services/\w++/\w++|discord(?:app)?\.com/api/webhooks/\d++)/"
    r"(?P<secret>[\w-]{20,}+)"
)
_HEADER = (
    r"(?i)(?P<header>authorization\\?[\"']?[ \t]{0,8}[:=][ \t]{0,8}\\?[\"']?)?"
    r"\b(?:bearer|basic|(?(header)token|bearer))[ \t]{1,8}(?P<secret>[\w.~+/-]{4,}+=*+)"
)
_MAYBE_ASSIGNMENT = r"(?:pass|word|wd|phrase|secret|token|credentials?|key)[\\\"' \t:=]"
_ASSIGNMENT = (
    r"(?i)(?P<key>pass(?:word|wd|phrase)|[_-](?:pass|pwd)|secret|token|credentials?"
    r"|(?:api|access|account|secret|private|signing|encryption|auth|license)[_ -]?key)"
    r"(?P<sign>\\?[\"']?[ \t]{0,8}(?::=|=>|[:=](?![:=]))[ \t]{0,8}|[ \t]{1,8})"
    r"(?=(?P<quote>\\?[\"'`])?"
    r"(?P<secret>(?(quote)(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,4096}+|[^\s\"'`\\]{1,4096}+)))"
)
# "The password is ..." is usually followed by prose, so only a value with a digit counts.
_TOLD_PASSWORD = (
    r"(?i)\bpass(?:word|phrase) (?:is|was):? [\"'`]?(?!base64|sha-?\d|utf-?\d|argon2|\d++-)"
    r"(?=[^\s\d]{0,64}+\d)(?P<secret>[^\s\"'`]{5,256}[^\s\"'`.,;)])"
)
_PLACEHOLDER = (
    r"(?i)\$(?:[{(].*|env:.*|(?-i:[A-Z_][A-Z\d_]*+|[A-Za-z_]++\d?)(?!\w).*)"
    r"|\{.*|<.*|%\w+%|%[s(].*|\[.*|[*x.…•_#-]+|[\w-]{0,12}(?:\.\.\.|…)|your[_ -].*"
    r"|none|null|nil|true|false|yes|no|undefined|required|optional|missing|str|string|int|bool|read|write"
    r"|await|new|string!"
)
# The name is made of words, so a random value does not pass for one.
_SECRET_REFERENCE = r"(?:secret|SPIFF_SECRET):[A-Za-z]++\d{0,2}+(?:[_./-][A-Za-z]*+\d{0,2}+)*+(?:\Z|[&<])"
# Code that fetches a secret, and paths to one.
_EXPRESSION = (
    r"[A-Za-z_][\w.:?#]*+[(\[<].*|\(.*"
    r"|[A-Za-z_]++(?:\.[A-Za-z_]++)++!?|[A-Z]++(?:_[A-Z]++)++|[.~]?/[a-z.].*"
)


class Secret(NamedTuple):
    kind: str
    start: int
    end: int


def redact(text: str) -> str:
    """`text` with each secret replaced by `[REDACTED:kind]`."""
    if "[" in text and (plain := _compiled(_COLOUR).sub("", text)) != text and find_secrets(plain):
        text = plain  # Colour can hide a secret's start, or split it.
    # Removing one secret can uncover another that overlapped it.
    while secrets := find_secrets(text):
        pieces, done = [], 0
        for secret in secrets:
            pieces += [text[done : secret.start], f"{_MARK}{secret.kind}]"]
            done = secret.end
        text = "".join(pieces) + text[done:]
    return text


def find_secrets(text: str) -> list[Secret]:
    """Whatever may be a secret, in order and without overlaps. In doubt, it counts."""
    found = [*_private_keys(text), *_vendor_tokens(text), *_in_urls(text), *_labelled(text)]
    secrets: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        if not secrets or secret.start >= secrets[-1].end:
            secrets.append(secret)
        elif secret.end > secrets[-1].end:
            secrets[-1] = secrets[-1]._replace(end=secret.end)
    return secrets


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


@cache
def _vendor_pattern() -> re.Pattern[str]:
    choices = "|".join(f"({pattern})" for pattern in VENDOR_TOKENS.values())
    return re.compile(rf"{_WORD_START}(?:{choices})[\w-]*+", re.ASCII)


def _vendor_tokens(text: str) -> Iterator[Secret]:
    if not any(map(text.__contains__, _VENDOR_HINTS)):
        return
    for found in _vendor_pattern().finditer(text):
        yield Secret(list(VENDOR_TOKENS)[(found.lastindex or 1) - 1], *found.span())


def _private_keys(text: str) -> Iterator[Secret]:
    if "PRIVATE KEY" in text:
        for found in _compiled(_PRIVATE_KEY).finditer(text):
            yield Secret("private-key", *found.span())


def _in_urls(text: str) -> Iterator[Secret]:
    kinds = (
        ("://", "url-password", _URL_PASSWORD),
        ("://", "webhook", _WEBHOOK),
        ("curl", "password", _CURL_PASSWORD),
    )
    for hint, kind, pattern in kinds:
        for found in _compiled(pattern).finditer(text) if hint in text else ():
            if not _compiled(_PLACEHOLDER).fullmatch(found["secret"]):
                yield Secret(kind, *found.span("secret"))


def _labelled(text: str) -> Iterator[Secret]:
    """Secrets that can be recognised only by the label before them."""
    lowered = text.lower()
    if "bearer" in lowered or "basic" in lowered or "authorization" in lowered:
        for found in _compiled(_HEADER).finditer(text):
            if _is_header_value(found):
                yield Secret("authorization", *found.span("secret"))
    for found in _compiled(_TOLD_PASSWORD).finditer(text) if "pass" in lowered else ():
        if not _compiled(_PLACEHOLDER).fullmatch(found["secret"]):
            yield Secret("password", *found.span("secret"))
    if _compiled(_MAYBE_ASSIGNMENT).search(lowered):
        yield from _assignments(text)


def _is_header_value(found: re.Match[str]) -> bool:
    value = found["secret"].rstrip(".")
    if _compiled(_PLACEHOLDER).fullmatch(value) or _compiled(_EXPRESSION).fullmatch(value):
        return False
    if found["header"]:
        return value.lower() not in ("token", "header")
    # Without the header's name, "basic" and "bearer" are mostly English.
    return len(value) >= 12 and bool(_compiled(r"\d[A-Za-z]*+\d|\d[A-Za-z]|=$").search(value))


def _assignments(text: str) -> Iterator[Secret]:
    position = 0
    while found := _compiled(_ASSIGNMENT).search(text, position):
        position = found.end()
        value = found["secret"] if found["quote"] else _bare_value(found["secret"])
        if _is_assigned_secret(found, value):
            key = found["key"].lower()
            kind = "password" if "pass" in key or "pwd" in key else "token" if key == "token" else "secret"
            position = found.start("secret") + len(value)
            yield Secret("api-key" if key.startswith("api") else kind, found.start("secret"), position)


def _bare_value(run: str) -> str:
    """An unquoted value ends at the next parameter, and before the sentence's punctuation."""
    return _compiled(r"[&;,][\w ]{1,40}=").split(run, maxsplit=1)[0].rstrip(".,;:)]}")


def _is_secret_reference(found: re.Match[str], value: str) -> bool:
    """An engine looks `secret:NAME` up. After `secret: ` or `client_secret:` comes a value instead."""
    before = found.string[max(found.start() - 1, 0) : found.start()]
    is_own_word = found["key"] + found["sign"] == "secret:" and not (
        found["quote"] or before in ("_", "-") or before.isalnum()
    )
    reference = _compiled(_SECRET_REFERENCE)
    return bool(reference.match(f"secret:{value}" if is_own_word else value))


def _is_assigned_secret(found: re.Match[str], value: str) -> bool:
    text, sign = found.string, found["sign"].strip()
    before = text[max(found.start() - 40, 0) : found.start() + 1]
    if not sign and not _compiled(r"(?<![\w-])--[\w-]*\Z").search(before):
        return False
    if not value.strip() or _compiled(_PLACEHOLDER).fullmatch(value) or _is_secret_reference(found, value):
        return False
    if found["quote"]:
        # Not in a parser's complaint: `unexpected token: 'else'`.
        return bool(_compiled(r"\w\w").search(value)) and not before.lower().endswith("expected t")
    if len(value) < 4 or value.startswith("--") or _compiled(_EXPRESSION).fullmatch(value):
        return False
    return sign == "=" or not _reads_as_prose(found, value, before)


def _reads_as_prose(found: re.Match[str], value: str, before: str) -> bool:
    if not _compiled(r"[A-Za-z][a-z]{0,15}(?:-[a-z]{1,15})?|[\d,.]{1,5}|[^\x00-\x7f]+").fullmatch(value):
        return False
    more_words = _compiled(r" +[A-Za-z0-9(]").match(found.string, found.end("secret"))
    return bool(more_words) or (found["key"].lower() == "token" and before[-2:-1] == " ")
