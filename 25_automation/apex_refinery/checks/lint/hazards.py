"""Hazards in a skill: real-looking credentials, and destructive commands with no request to confirm."""

import re
import string
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.scanned_file import CodeBlock, ScannedFile, outline_of, quoted
from apex_refinery.common import limits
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

# How far from a command, within its section, a request to confirm still counts.
_LINES_BEFORE, _LINES_AFTER = 20, 3
_ARGUMENTS = r"(?: [^\s`|;&]+){0,6}?"
_COMMANDS = (
    r"rm(?: -[\w-]+){0,3}? (?:-[a-zA-Z]{0,3}[rR][a-zA-Z]{0,3}|--recursive)(?: -[\w-]+)*+"
    r" (?P<targets>[^`|;&#]+)",
    rf"git push{_ARGUMENTS} (?:--force|-f|--mirror)(?![\w-])",
    r"git reset --hard",
    r"git clean -[dxX]*f[dxXf]*\b",
    r"git branch -D",
    r"(?:terraform|tofu|pulumi|cdk) destroy",
    r"kubectl delete (?:namespaces?|ns|pvc?|[\w,]+ --all)\b",
    r"(?:gh repo|az group|gcloud projects) delete",
    rf"aws s3 (?:rm|rb){_ARGUMENTS} --(?:recursive|force)",
    rf"docker (?:system|volume) prune{_ARGUMENTS} (?:-a?f|--force)",
    r"DROP (?:TABLE|DATABASE|SCHEMA)(?= [\w\"$<{])",
    r"TRUNCATE TABLE",
    r"DELETE FROM [\w.]+;",
    rf"dd{_ARGUMENTS} of=/dev/(?:sd|hd|vd|nvme|r?disk)\w*",
    r"mkfs(?:\.\w+)?(?= .*/dev/)",
)
_COMMAND = rf"(?<![\w-])(?<!git )(?:{'|'.join(_COMMANDS)})"
# Every command above holds one of these. Each starts with a literal, which makes it quick to find.
_HINTS = (
    re.compile(rb"-(?<= -)(?:[a-zA-Z]{0,3}[rRfD][a-zA-Z]{0,3}\b|-(?:hard|force|recursive|mirror))"),
    re.compile(rb"de(?:stroy|lete\b|v/(?:[shv]d|nvme|r?disk))"),
    re.compile(rb"E(?:(?<=TABLE)|(?<=BASE)|(?<=SCHE)| FROM)"),
)
_DISPOSABLE = (
    r"(?i)te?mp|test|cache|scratch|work_?dir|node_modules|venv|cov|egg-info"
    r"|\b(?:dist|build|out|target|next|turbo|apt/lists)\b"
)
_CONFIRMATION = (
    r"(?i)confirm|\bask(?:s|ed|ing)?\b|(?<!auto-)approv|permission|consent|are you sure|dry.run|read -r?p"
    r"|check with|go-ahead"
)
_PROHIBITION = (
    r"(?i)\b(?:never|do not|don.t|must not|avoid|den(?:y|ied)|forbid\w*|block(?:s|ed)"
    r"|refuse|instead of)\b"
)
# The command prompts by itself, cleans up after a script, or is only being described.
_HARMLESS = r"\brm -[rRf]*[iI]|\btrap ['\"]|` (?:will|would|is|can)\b"
# In any other language a block is a program to write, not a command to run.
_RUNNABLE = ("", "sh", "bash", "zsh", "shell", "console", "fish", "powershell", "text", "sql", "psql")


def check_secrets(page: ScannedFile) -> Iterator[Finding]:
    """The redactor finds the candidates. Messages name the kind of secret, and no part of it."""
    lines = page.lines_with(_PASSWORDS)
    lines.update(page.first(_lines_with_odd_words(page)))
    if not lines:
        return
    for start, end in sorted(lines):
        line = page.text(start, end)
        for kind in sorted({secret.kind for secret in find_secrets(line) if _looks_real(line, secret)}):
            yield _secret_finding(page, kind, start)
    # A key spans lines, and its body is what made one of them suspect.
    for key in page.matches(_KEY_OPENING):
        body = re.search(rb"[A-Za-z0-9+/]{60}", key[1])
        if body and b"BEGIN" in page.data[max(key.start() - 24, 0) : key.start()] and len(set(body[0])) > 12:
            yield _secret_finding(page, "private-key", key.start())


def _secret_finding(page: ScannedFile, kind: str, offset: int) -> Finding:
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


def check_commands(page: ScannedFile) -> Iterator[Finding]:
    lines = sorted(page.lines_with(_HINTS))
    outline = None
    for start, end in lines:
        read_to = min(end, start + limits.LINT_LINE_BYTES)
        if read_to < end and any(hint.search(page.data, read_to, end) for hint in _HINTS):
            page.limits_reached.add(
                f"Commands are sought in the first {limits.LINT_LINE_BYTES:,} bytes of a line only."
            )
        command = _destructive_command(page.text(start, read_to))
        if not command:
            continue
        outline = outline or outline_of(page, lines[-1][1])
        block = outline.code_block_at(end - 1)
        if (block is None or block.language in _RUNNABLE) and not _is_guarded(page, start, end, block):
            message = f"{quoted(command)} has no confirmation near it."
            yield rules.DESTRUCTIVE_COMMAND.at(page.path, message, page.line_number(start))


def _destructive_command(line: str) -> str | None:
    for found in re.finditer(_COMMAND, line):
        targets = (found["targets"] or "").split()
        if not targets or not all(
            re.search(_DISPOSABLE, target) for target in targets if ">" not in target[:2]
        ):
            return None if re.search(_HARMLESS, line) else found[0].strip()
    return None


def _is_guarded(page: ScannedFile, start: int, end: int, block: CodeBlock | None) -> bool:
    # The words that introduce a code block cover all of it.
    prose_end = block.start if block else start
    section = re.split(r"\n(?=#{2,6} )", _text_before(page, prose_end, _LINES_BEFORE))[-1]
    beside = _text_before(page, start, 2) + page.text(start, end)
    after = "\n".join(page.text(end, end + 1000).split("\n")[: _LINES_AFTER + 1]).partition("\n##")[0]
    in_block = page.text(max(prose_end, start - 2000), start)
    confirmed = re.search(_CONFIRMATION, section + in_block + page.text(start, end) + after)
    return bool(confirmed or re.search(_PROHIBITION, _introduction(section) + beside))


def _text_before(page: ScannedFile, offset: int, lines: int) -> str:
    return "\n".join(page.text(max(offset - 4000, 0), offset).split("\n")[-lines - 1 :])


def _introduction(section: str) -> str:
    """The heading, and the last line that ends in a colon: both apply to the list or block below."""
    heading = section.partition("\n")[0] if section.startswith("#") else ""
    return "\n".join([heading, *re.findall(r"(?m)^.*:\**$", section)[-1:], ""])
