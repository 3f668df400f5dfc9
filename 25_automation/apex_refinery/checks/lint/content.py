"""The rules on what a skill says, applied to its instructions and to the files beside them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from apex_refinery.checks.lint import rules, suppressions
from apex_refinery.checks.lint.config import LintSettings
from apex_refinery.checks.lint.destructive import check_commands
from apex_refinery.checks.lint.folders import FolderContents, unchecked
from apex_refinery.checks.lint.links import check_links
from apex_refinery.checks.lint.scanned_file import MainFile, ScannedFile, scanned_file
from apex_refinery.checks.lint.secrets import check_secrets
from apex_refinery.common import limits
from apex_refinery.common.errors import OverLimit, Unreadable
from apex_refinery.common.findings import Finding
from apex_refinery.common.text import Utf32Text, read_bytes

_BYTES_PER_TOKEN = 4
_SCAN_STOPPED = f"A scan stopped at its limit of {limits.LINT_FINDINGS_PER_SCAN:,} findings."
_MARKDOWN = (".md", ".mdx", ".markdown")
_BINARY = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".pdf", ".ttf", ".otf", ".woff2", ".zip", ".gz")


def check_instructions(
    source: MainFile, body_start: int, listing: FolderContents, settings: LintSettings, *, is_entry: bool
) -> Iterator[Finding]:
    if source.text is None:
        return
    page = source.page
    lines, tokens = page.data.count(b"\n"), len(page.data) // _BYTES_PER_TOKEN
    if lines > settings.max_lines:
        message = f"It has {lines:,} lines, against {settings.max_lines:,} advised."
        yield rules.LONG_SKILL.at(page.path, message, 1)
    elif tokens > settings.max_tokens:
        message = f"It has about {round(tokens, -2):,} tokens, against {settings.max_tokens:,} advised."
        yield rules.LONG_SKILL.at(page.path, message, 1)
    elif (body_start or not is_entry) and not source.text[body_start:].strip():
        yield rules.EMPTY_BODY.at(page.path, "There are no instructions in it.", max(lines, 1))
    yield from _text_rules(page, listing, is_entry=is_entry)


def _text_rules(page: ScannedFile, listing: FolderContents, *, is_entry: bool) -> list[Finding]:
    links = check_links(page, listing, is_entry=is_entry)
    return [*capped(page, links), *capped(page, check_commands(page)), *capped(page, check_secrets(page))]


def capped(page: ScannedFile, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Stop scanning at the limit, because finding each line number takes time."""
    return page.first(findings, limits.LINT_FINDINGS_PER_SCAN, _SCAN_STOPPED)


def check_other_files(listing: FolderContents, entry: str) -> list[Finding]:
    findings = [problem for problem in listing.problems if problem.path != entry]
    for file in listing.files:
        if listing.prefix + file != entry and not file.endswith(_BINARY):
            findings += _other_file(listing.prefix + file, listing)
    return findings


def _other_file(path: str, listing: FolderContents) -> list[Finding]:
    is_markdown = path.endswith(_MARKDOWN)
    try:
        page = scanned_file(path, read_bytes(path))
    except OSError as error:
        return [unchecked(path, error)]
    except Unreadable as error:
        is_large_text = isinstance(error, OverLimit) and _opens_as_text(path)
        is_text = is_markdown or is_large_text or isinstance(error, Utf32Text)
        return [rules.UNCHECKED_PATH.at(path, f"It was not checked: {error.reason}.")] if is_text else []
    if is_markdown:
        return apply_comments(page, _text_rules(page, listing, is_entry=False))
    return [] if b"\0" in page.data[:1024] else apply_comments(page, list(capped(page, check_secrets(page))))


def _opens_as_text(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b"\0" not in file.read(1024)
    return True


def apply_comments(page: ScannedFile, findings: list[Finding]) -> list[Finding]:
    if not findings and not page.limits_reached:
        return []
    return suppressions.without_silenced(page, findings, list(suppressions.comments_in(page)))
