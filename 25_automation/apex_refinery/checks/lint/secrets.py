"""Credentials in a skill. The redactor finds candidates, and this keeps those that look real."""

import re
import string
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.scanned_file import ScannedFile
from apex_refinery.common.findings import Finding
from apex_refinery.common.redaction import Secret, find_secrets

# Running the whole table over every line is slow. A credential is a long random word, and nearly every such
# word holds a digit or a rare capital. So each byte is mapped to rare, word or gap, and the search skips
# from one rare byte to the next.
_RARE, _WORD = string.digits + "JKQXZ", string.ascii_letters + "_+-"
_SHAPES = bytes(ord("!" if chr(byte) in _RARE else "w" if chr(byte) in _WORD else " ") for byte in range(256))
_IN_A_LONG_WORD = re.compile(rb"!(?:[w!]{10}|(?<=[w!]{11}))[w!]*+")
_SHORTEST_CREDENTIAL = 20
_NOT_LANGUAGE = re.compile(rb"[0-9](?:[A-Za-z]|[0-9]{3})|[a-z][A-Z]{2}[a-z]*+[A-Z]|A[KS]IA")
# A password may be short, so these find its label instead.
_ASSIGNED = rb"""["']? ?[:=] ?["']?[^\s"'$]{10}"""
_PASSWORDS = (
    re.compile(rb"://[^\s:/@]*+:[^\s/@]++@"),
    re.compile(rb"word" + _ASSIGNED),
    re.compile(rb"WORD" + _ASSIGNED),
)
_KEY_OPENING = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[\s\S]){0,400})")

_PLACEHOLDER = r"(?i)example|x{5}|0{8}|your|fake|dummy|sample|placeholder|redacted|change.?me|insert|replace"
# "John Doe" in base64, from the specimen token in most guides to JWT.
_SAMPLE_JWT = "IkpvaG4gRG9l"
_GENERIC_KINDS = ("password", "secret", "token", "api-key", "authorization", "url-password")


def check_secrets(page: ScannedFile) -> Iterator[Finding]:
    """Messages name the kind of secret, and no part of it."""
    lines = page.lines_with(_PASSWORDS)
    lines.update(page.first(_lines_with_odd_words(page)))
    if not lines:
        return
    for start, end in sorted(lines):
        line = page.text(start, end)
        for kind in sorted({secret.kind for secret in find_secrets(line) if _looks_real(line, secret)}):
            yield _finding(page, kind, start)
    # A key spans lines, and its body is what made one of them suspect.
    for key in page.matches(_KEY_OPENING):
        body = re.search(rb"[A-Za-z0-9+/]{60}", key[1])
        if body and b"BEGIN" in page.data[max(key.start() - 24, 0) : key.start()] and len(set(body[0])) > 12:
            yield _finding(page, "private-key", key.start())


def _finding(page: ScannedFile, kind: str, offset: int) -> Finding:
    return rules.SECRET.at(page.path, f"This looks like a real secret ({kind}).", page.line_number(offset))


def _lines_with_odd_words(page: ScannedFile) -> Iterator[tuple[int, int]]:
    shapes = bytearray(page.data).translate(_SHAPES)
    end = 0
    while found := _IN_A_LONG_WORD.search(shapes, end):
        start, end = shapes.rfind(b" ", 0, found.start()) + 1, found.end()
        if end - start >= _SHORTEST_CREDENTIAL and _NOT_LANGUAGE.search(page.data, start, end):
            start, end = page.line_span(start)
            yield start, end


def _looks_real(line: str, secret: Secret) -> bool:
    value = line[secret.start : secret.end]
    if secret.kind == "private-key" or re.search(_PLACEHOLDER, value) or _SAMPLE_JWT in value:
        return False
    if line.startswith(("...", "…"), secret.end) or len(set(value[-20:])) < 6:
        return False
    if secret.kind not in _GENERIC_KINDS:
        return True
    if secret.kind == "url-password":
        host = line[secret.end : secret.end + 80]
        is_toy = re.match(r"@(?:localhost|127\.|[\w.-]*example\b|[\w-]+(?![\w.-]))", host)
        return not is_toy and len(value) >= 8 and _changes_of_class(value) >= 3
    is_counting = re.search(r"(?i)abcdef|123456|abc123|\s|\.\.\.|^0x[0-9a-f]{40}$", value)
    is_long = len(value) >= (10 if secret.kind == "password" else 16)
    return is_long and not is_counting and _changes_of_class(value) >= max(len(value) / 4, 4)


def _changes_of_class(value: str) -> int:
    """Random text keeps switching between digits, capitals and small letters. Words do not."""
    return len(re.findall(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z])", value))
