"""`--fix`: the repairs whose meaning is certain. Every other byte stays as it is."""

import re
from contextlib import suppress
from pathlib import Path

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.front_matter import is_plain
from apex_refinery.common import frontmatter, yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.files import temporary_name, write_atomically
from apex_refinery.common.findings import Finding
from apex_refinery.common.frontmatter import FrontMatterEntry
from apex_refinery.common.text import decode_file, read_bytes

_PROSE_KEYS = ("description", "when_to_use", "compatibility", "argument-hint")
_RECODING = (rules.BYTE_ORDER_MARK.name, rules.ENCODING.name)
_QUOTING = (rules.UNQUOTED_COLON.name, rules.ARGUMENT_HINT_LIST.name, rules.INVALID_YAML.name)
FIXABLE = (*_RECODING, rules.TEXT_ABOVE_FRONT_MATTER.name, *_QUOTING)


def repair(findings: list[Finding]) -> list[Finding]:
    """Repair one skill's fixable findings, and return those that were repaired."""
    fixable = [found for found in findings if found.rule in FIXABLE]
    repaired = []
    for path in sorted({found.path for found in fixable}):
        # A file that may not be written keeps its findings, and the others are still repaired.
        with suppress(OSError, Unreadable):
            repaired += _repair_file(path, [found for found in fixable if found.path == path])
    return repaired


def _repair_file(path: str, findings: list[Finding]) -> list[Finding]:
    source = decode_file(read_bytes(path))
    text = source.text
    repaired = [found for found in findings if source.mark and found.rule in _RECODING]
    encode = str.encode if repaired else source.encode
    # Quoting keeps the lines where they are, so it goes before the removal of blank ones.
    for found in sorted(findings, key=lambda found: found.rule not in _QUOTING):
        if found.rule not in _RECODING and (changed := _repaired(text, found)) != text:
            text = changed
            repaired.append(found)
    if repaired:
        file = Path(path).resolve()
        write_atomically(file, encode(text), name=temporary_name(file), mode=file.stat().st_mode)
    return repaired


def _repaired(text: str, found: Finding) -> str:
    """Blank lines above the front matter can go. A comment there might be meant to hide it."""
    rest = re.sub(r"\A(?:[ \t]*\r?\n)+", "", text)
    block = frontmatter.locate(rest)
    if block is None:
        return text
    if found.rule == rules.TEXT_ABOVE_FRONT_MATTER.name:
        return rest
    above = len(text) - len(rest)
    line = (found.line or 0) - text.count("\n", 0, above)
    entry = next((entry for entry in reversed(frontmatter.entries(block.yaml)) if entry.line <= line), None)
    if entry is None or not _is_certainly_text(entry):
        return text
    start = above + block.start + entry.start
    return text[:start] + _in_quotes(entry.raw) + text[start + len(entry.raw) :]


def _is_certainly_text(entry: FrontMatterEntry) -> bool:
    first, *more = entry.raw.split("\n")
    is_hint = entry.key == "argument-hint" and first.startswith("[") and not more and '"' not in first[:2]
    # A `#` may start a comment, and a later line that looks like a key may be a wrongly indented one.
    is_doubtful = re.search(r"\s#", entry.raw) or any(
        re.match(r"\S|\s*(?:[\w-]+:|-)(?:\s|$)", row) for row in more
    )
    if entry.key not in _PROSE_KEYS or is_doubtful or not (is_hint or (is_plain(entry) and ":" in entry.raw)):
        return False
    return not _is_read_as_text(entry.raw) and _is_read_as_text(_in_quotes(entry.raw))


def _is_read_as_text(raw: str) -> bool:
    try:
        return isinstance(yaml_io.load(f"key: {raw}")["key"], str)
    except Unreadable:
        return False


def _in_quotes(raw: str) -> str:
    return "'" + raw.replace("'", "''") + "'" if '"' in raw or "\\" in raw else f'"{raw}"'
