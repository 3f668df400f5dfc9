"""Credentials in a skill. The redactor's table says what may be one, and this says what looks real."""

import re
import string
from collections.abc import Iterator

from apex_refinery.base.findings import Finding
from apex_refinery.base.redaction import Secret, find_secrets
from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.pages import Page

# Running the whole table over every line is slow. A credential is a long word that is not language, so
# each byte is mapped to "word" or "gap", and a plain substring search finds the long words.
_WORD_BYTES = (string.ascii_letters + string.digits + "_+-").encode()
_SHAPES = bytes(ord("w" if byte in _WORD_BYTES else " ") for byte in range(256))
_LONG_WORD = b"w" * 20
_NOT_LANGUAGE = re.compile(rb"[0-9](?:[A-Za-z]|[0-9]{3})|[a-z][A-Z]{2}[a-z]+[A-Z]|A[KS]IA")
_URL_WITH_PASSWORD = re.compile(rb"://[^\s:/@]*+:[^\s/@]++@")

_MADE_UP = r"(?i)example|x{5}|0{8}|your|fake|dummy|sample|placeholder|redacted|change.?me|insert|replace"
# "John Doe" in base64, from the specimen token in most guides to JWT.
_SPECIMEN_JWT = "IkpvaG4gRG9l"
_UNBRANDED = ("password", "secret", "token", "api-key", "authorization", "url-password")


def check_secrets(page: Page) -> Iterator[Finding]:
    """Messages name the kind of secret, and no part of it."""
    lines = _suspect_lines(page)
    if not lines:
        return
    for start, end in lines:
        line = page.text(start, end)
        for kind in sorted({secret.kind for secret in find_secrets(line) if _looks_real(line, secret)}):
            yield _finding(page, kind, start)
    # A key spans lines, and its body is what made one of them suspect.
    for key in re.finditer(rb"PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[\s\S]){0,400})", page.data):
        body = re.search(rb"[A-Za-z0-9+/]{60}", key[1])
        if body and b"BEGIN" in page.data[max(key.start() - 24, 0) : key.start()] and len(set(body[0])) > 12:
            yield _finding(page, "private-key", key.start())


def _finding(page: Page, kind: str, offset: int) -> Finding:
    return rules.SECRET.at(page.path, f"This looks like a real secret ({kind}).", page.line_number(offset))


def _suspect_lines(page: Page) -> list[tuple[int, int]]:
    data, shapes = page.data, page.data.translate(_SHAPES)
    lines, position = [], 0
    while (start := shapes.find(_LONG_WORD, position)) >= 0:
        position = shapes.find(b" ", start) % (len(data) + 1)
        if _NOT_LANGUAGE.search(data, start, position):
            lines.append(page.line_span(start))
            position = lines[-1][1]
    position = 0
    while b"@" in data and (url := _URL_WITH_PASSWORD.search(data, position)):
        lines.append(page.line_span(url.start()))
        position = lines[-1][1]
    return sorted(set(lines))


def _looks_real(line: str, secret: Secret) -> bool:
    value = line[secret.start : secret.end]
    if secret.kind == "private-key" or re.search(_MADE_UP, value) or _SPECIMEN_JWT in value:
        return False
    if line.startswith(("...", "…"), secret.end) or len(set(value[-20:])) < 6:
        return False
    if secret.kind not in _UNBRANDED:
        return True
    if secret.kind == "url-password":
        host = line[secret.end : secret.end + 80]
        is_toy = re.match(r"@(?:localhost|127\.|[\w.-]*example\b|[\w-]+(?![\w.-]))", host)
        return not is_toy and len(value) >= 8 and _changes_of_class(value) >= 3
    is_counting = re.search(r"(?i)abcdef|123456|abc123|\s|\.\.\.|^0x[0-9a-f]{40}$", value)
    return len(value) >= 16 and not is_counting and _changes_of_class(value) >= len(value) / 4


def _changes_of_class(value: str) -> int:
    """Random text keeps switching between digits, capitals and small letters. Words do not."""
    return len(re.findall(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z])", value))
