"""Paths such as `references/api.md` that a SKILL.md names without linking, and that are not there."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.folders import FolderContents
from apex_refinery.checks.lint.links import BASE_DIR, OWN_FOLDERS
from apex_refinery.checks.lint.markdown import outline_of
from apex_refinery.checks.lint.pages import ScannedFile, quoted
from apex_refinery.common.findings import Finding

# A project has `scripts/` and the rest too, so a mention of one counts only if the skill has that folder.
_ONLY_IN_SKILLS = ("references", "assets")
# The scan starts at the slash, because a literal first character is what makes a search fast.
_AFTER_FOLDER = "|".join(f"(?<={name}/)" for name in (*OWN_FOLDERS, r"Dir\}", r"DIR\}", "_DIR"))
_REST = re.compile(rf"/(?<=[se}}R]/)(?:{_AFTER_FOLDER})[\w./\x80-\xff-]{{1,200}}+".encode())
_START = re.compile(rf"(?<![^\s`\"'(*])(?<!\]\()(?<!\[`)(?:(?P<base>{BASE_DIR})|(?:\./)?[a-z]+/)\Z")
# Another skill's file ("`pdf`'s `references/api.md`"), one still to be written, or an example.
_NOT_A_POINTER = (
    r"(?i)(?:`'s|\bits)\s+`?\Z"
    r"|\b(?:create an?|e\.g\.|for example,|such as|(?:save|write)s? [\w ]*to)\s(?:.|\n(?!\n))*\Z"
)


class _Mention(NamedTuple):
    offset: int
    path: str
    from_base: bool


def check_mentions(page: ScannedFile, listing: FolderContents) -> Iterator[Finding]:
    missing = list(_missing(page, listing))
    if not missing:
        return
    outline = outline_of(page, missing[-1].offset)
    reported = set()
    for offset, path, from_base in missing:
        # A code block may show the user's own project.
        if path not in reported and (from_base or not outline.code_block_at(offset)):
            reported.add(path)
            message = f"The mention of {quoted(path)} {listing.why_not(path)}."
            yield rules.MISSING_FILE.at(page.path, message, page.line_number(offset))


def _missing(page: ScannedFile, listing: FolderContents) -> Iterator[_Mention]:
    for found in page.matches(_REST):
        start = _START.search(page.text(max(found.start() - 24, 0), found.start() + 1))
        if not start:
            continue
        rest = re.split(r"[^\w./-]", found[0][1:].decode(errors="replace"))[0].rstrip(".")
        path = posixpath.normpath(rest if start["base"] else start[0] + rest)
        first = path.partition("/")[0]
        if listing.has(path) or first == "..":
            continue
        is_own = start["base"] or first in _ONLY_IN_SKILLS or listing.has(first)
        if is_own and _points_at_a_file(page, found.start() + 1 - len(start[0]), found.end(), path):
            yield _Mention(found.start(), path, bool(start["base"]))


def _points_at_a_file(page: ScannedFile, start: int, end: int, path: str) -> bool:
    is_pattern = page.data[end : end + 1] in (b"*", b"{", b"<", b"$", b"[")
    if is_pattern or not re.search(r"\w\.[A-Za-z][A-Za-z0-9]*\Z", path):
        return False
    return not re.search(_NOT_A_POINTER, page.text(max(start - 240, 0), start))
