"""Missing files that a SKILL.md mentions without a link, such as `references/api.md`."""

import posixpath
import re
from collections.abc import Iterator

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.folders import FolderContents
from apex_refinery.checks.lint.links import BASE_DIR, OWN_FOLDERS, PLUGIN_ROOT, is_missing_from_plugin
from apex_refinery.checks.lint.scanned_file import ScannedFile, quoted
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct

# A project may have its own `scripts/` or `templates/`. Those count only if the skill has such a folder.
_ONLY_IN_SKILLS = ("references", "assets")
# The scan starts at the slash, because a literal first character is what makes a search fast.
_AFTER_FOLDER = "|".join(f"(?<={name}/)" for name in (*OWN_FOLDERS, r"Dir\}", r"DIR\}", "_DIR"))
_REST = re.compile(rf"/(?<=[se}}R]/)(?:{_AFTER_FOLDER})[\w./\x80-\xff-]{{1,200}}+".encode())
_IN_PLUGIN = re.compile(rf"\$(?<!\(\$){PLUGIN_ROOT[2:]}([\w./-]{{0,200}}\w)".encode())
_START = re.compile(rf"(?<![^\s`\"'(*])(?<!\]\()(?<!\[`)(?:(?P<base>{BASE_DIR})|(?:\./)?[a-z]+/)\Z")
# A file of something else ("the project's `scripts/setup.sh`"), one still to be written, or an example.
_NOT_A_REFERENCE = (
    r"(?i)(?:[`\w]['\u2019]s(?<!skill.s)|\b(?:its|your|their))(?: own)?\s+`?\Z"
    r"|\b(?:create an?|e\.g\.|for example,|such as|(?:save|write)s? [\w ]*to)\s(?:.|\n(?!\n))*\Z"
)


class _Mention(Struct):
    offset: int
    path: str
    from_base: bool


def check_mentions(page: ScannedFile, listing: FolderContents) -> Iterator[Finding]:
    yield from _plugin_mentions(page)
    reported = set()
    for mention in _missing(page, listing):
        # A code block may show the user's own project.
        if mention.path not in reported and (mention.from_base or not page.code_block_at(mention.offset)):
            reported.add(mention.path)
            message = f"The mention of {quoted(mention.path)} {listing.why_missing(mention.path)}."
            yield rules.MISSING_FILE.at(page.path, message, page.line_number(mention.offset))


def _plugin_mentions(page: ScannedFile) -> Iterator[Finding]:
    """Paths in code spans. A code block often shows how some other plugin would use the variable."""
    for found in page.matches(_IN_PLUGIN):
        path = found[1].decode()
        if not (_points_at_a_file(page, *found.span(), path) and is_missing_from_plugin(page, path)):
            continue
        if not page.code_block_at(found.start()):
            message = f"The mention of {quoted(path)} leads to nothing in the plugin."
            yield rules.MISSING_FILE.at(page.path, message, page.line_number(found.start()))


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
    return not re.search(_NOT_A_REFERENCE, page.text(max(start - 240, 0), start))
