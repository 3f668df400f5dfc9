"""Credentials in a skill's files that look real, and not like a placeholder."""

import re
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.scanned_file import ScannedFile
from apex_refinery.common.findings import Finding
from apex_refinery.common.redaction import VENDOR_TOKENS, Secret, find_secrets

# Random text keeps switching between digits, capitals and small letters.
_RANDOM_WORD = r"(?:\S*(?:\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z])){2}"
_LABEL = (
    r"(?i:pass(?:word|wd|phrase)(?: is| was)?|[_-](?:pass|pwd)|secret|token|credentials?|bearer|basic"
    r"|(?:api|access|account|private|signing|encryption|auth|license|secret)[_ -]?key)"
)
# The redactor is too slow for every line, so it reads only those that match this.
SECRET_HINT = "|".join(
    [
        # RE2 has no lookahead and no possessive repeat. Without them a pattern only matches more.
        *(re.sub(r"\(\?!.*?\)", "", re.sub(r",\d*}\+", ",}", it)) for it in VENDOR_TOKENS.values()),
        rf"""{_LABEL}\\?["']?(?:[ \t]*(?::=|=>|[:=])[ \t]*|[ \t]+){_RANDOM_WORD}""",
        rf"""(?:://| -u[ =]?| --user[ =]?)[^\s:/]*:{_RANDOM_WORD}""",
        r"://(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/",
        r"PRIVATE KEY",
    ]
)
_KEY_OPENING = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[\s\S]){0,400})")

_PLACEHOLDER = r"(?i)example|x{5}|0{8}|your|fake|dummy|sample|placeholder|redacted|change.?me|insert|replace"
# "John Doe" in base64, from the specimen token in most guides to JWT.
_SAMPLE_JWT = "IkpvaG4gRG9l"
_GENERIC_KINDS = ("password", "secret", "token", "api-key", "authorization", "url-password")


def check_secrets(page: ScannedFile) -> Iterator[Finding]:
    """The redactor finds the candidates. Messages name the kind of secret, and no part of it."""
    lines = page.lines_with(SECRET_HINT)
    if not lines:
        return
    for start, end in lines:
        line = page.text(start, end)
        for kind in sorted({secret.kind for secret in find_secrets(line) if _looks_real(line, secret)}):
            yield _secret_finding(page, kind, start)
    # A private key spans lines.
    for key in page.matches(_KEY_OPENING):
        body = re.search(rb"[A-Za-z0-9+/]{60}", key[1])
        if body and b"BEGIN" in page.data[max(key.start() - 24, 0) : key.start()] and len(set(body[0])) > 12:
            yield _secret_finding(page, "private-key", key.start())


def _secret_finding(page: ScannedFile, kind: str, offset: int) -> Finding:
    return rules.SECRET.at(page.path, f"This looks like a real secret ({kind}).", page.line_number(offset))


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
    return len(re.findall(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z])", value))
