"""Links, and paths mentioned in the text, that lead to nothing."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from apex_refinery.base.findings import Finding
from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.folders import Listing, ancestors
from apex_refinery.checks.lint.markdown import outline_of
from apex_refinery.checks.lint.pages import Page, quoted

_BASE_DIR = r"(?:\{baseDir\}|\$\{?CLAUDE_SKILL_DIR\}?)/"
_OWN_FOLDERS = ("references", "reference", "assets", "resources", "scripts", "templates", "examples")
# A project has `scripts/` and the rest too, so a mention of one counts only if the skill has that folder.
_OWN_FOLDERS_FOR_SURE = ("references", "assets")
_PROJECT_FILES = ("readme", "contributing", "changelog", "license", "claude", "agents", "security")

_MAYBE_LINK = re.compile(rb"\](?:\(|: )\s*+(?!https?:|#)([^\s)]{0,300})")
_NOT_A_FILE = re.compile(
    r"[A-Za-z][\w+.-]*:|[/~@#?\\]|www\.|$|.*(?:[{}<>$*|…]|\.\.\.)|[\w.-]+\.(?:com|org|io)\b"
)
# The scan starts at the slash because a literal first character is what makes a search fast.
_MAYBE_MENTION = re.compile(
    rb"/(?:"
    + b"|".join(rb"(?<=%s/)" % name.encode() for name in (*_OWN_FOLDERS, r"Dir\}", r"DIR\}", "_DIR"))
    + rb")[\w./\x80-\xff-]{1,200}+"
)
_MENTION_START = re.compile(rf"(?:^|[\s`\"'(*])(?P<path>(?:(?P<base>{_BASE_DIR})|(?:\./)?[a-z]+/))\Z")


def check_links(page: Page, listing: Listing, *, is_entry: bool) -> Iterator[Finding]:
    """`is_entry` says that the page is the SKILL.md of the listed folder."""
    suspects = (found[1].decode(errors="replace") for found in _MAYBE_LINK.finditer(page.data))
    if all(listing.has(_within(page, listing, suspect.partition("#")[0])) for suspect in suspects):
        return
    for link in outline_of(page).links:
        if problem := _broken(page, listing, link.target, is_entry):
            yield problem._replace(line=page.line_number(link.offset))


def _within(page: Page, listing: Listing, target: str) -> str:
    """A link's target as a path from the skill's folder."""
    folder = posixpath.dirname(page.path[len(listing.prefix) :])
    return posixpath.normpath(posixpath.join(folder, target))


def _broken(page: Page, listing: Listing, typed: str, is_entry: bool) -> Finding | None:
    target, from_base = re.subn(f"^{_BASE_DIR}", "", typed)
    if _NOT_A_FILE.match(target):
        return None
    spellings = _spellings(target)
    paths = [posixpath.normpath(form) if from_base else _within(page, listing, form) for form in spellings]
    # Agents resolve a path from the skill's folder, whichever file it stands in.
    if any(listing.has(path) for path in (*paths, *map(posixpath.normpath, spellings))):
        return None
    message = f"The link to {quoted(typed)} {listing.why_not(paths[0])}."
    if is_entry and _is_own(paths[0], listing, explicit=bool(from_base) or target.startswith("./")):
        return rules.BROKEN_LINK.at(page.path, message)
    if _exists_nearby(page, spellings[0]):
        return None
    in_reference = listing.files and not is_entry
    return (rules.BROKEN_REFERENCE_LINK if in_reference else rules.BROKEN_OUTSIDE_LINK).at(page.path, message)


def _spellings(target: str) -> list[str]:
    """The file that a target names, first as a browser reads it, then as it is typed."""
    path = re.sub(r"(?s)[#?].*|:\d+(?:-\d+)?$", "", target)
    return [unicodedata.normalize("NFC", form) for form in (unquote(path), path, target)]


def _is_own(path: str, listing: Listing, *, explicit: bool) -> bool:
    """Whether the target can only be a file of the skill, not of the project or of an example."""
    first, slash, _ = path.partition("/")
    stem, extension = posixpath.splitext(path.lower())
    if first == "..":
        return False
    if explicit or listing.other_case(path):
        return True
    if slash:
        return bool(extension) and (first in _OWN_FOLDERS or listing.has(first))
    return extension == ".md" and stem not in _PROJECT_FILES


def _exists_nearby(page: Page, target: str) -> bool:
    """From the page, or from a folder above it: an agent works from the project's root."""
    folder = os.path.dirname(page.path) or "."
    if os.path.exists(os.path.join(folder, target)):
        return True
    if target.startswith("../"):
        return os.path.exists(os.path.normpath(os.path.join(folder, target)))
    return any(os.path.exists(os.path.join(above, target)) for above in ancestors(folder))


def check_mentions(page: Page, listing: Listing) -> Iterator[Finding]:
    missing = list(_missing_mentions(page, listing))
    if not missing:
        return
    outline = outline_of(page) if b"```" in page.data or b"~~~" in page.data else None
    reported = set()
    for offset, path, from_base in missing:
        # A code block may show the user's own project.
        if path not in reported and (from_base or not (outline and outline.code_block_at(offset))):
            reported.add(path)
            message = f"The mention of {quoted(path)} {listing.why_not(path)}."
            yield rules.MISSING_FILE.at(page.path, message, page.line_number(offset))


def _missing_mentions(page: Page, listing: Listing) -> Iterator[tuple[int, str, bool]]:
    for found in _MAYBE_MENTION.finditer(page.data):
        start = _MENTION_START.search(page.text(max(found.start() - 40, 0), found.start() + 1))
        if not start or start.string.endswith(("](", "[`"), 0, start.start("path")):
            continue
        rest = found[0][1:].decode(errors="replace").rstrip(".")
        path = posixpath.normpath(rest if start["base"] else start["path"] + rest)
        is_pattern = page.data[found.end() : found.end() + 1] in (b"*", b"{", b"<", b"$", b"[")
        if listing.has(path) or is_pattern or not re.search(r"\w\.[A-Za-z]\w*\Z", path):
            continue
        first = path.partition("/")[0]
        if first != ".." and (start["base"] or first in _OWN_FOLDERS_FOR_SURE or listing.has(first)):
            yield found.start(), path, bool(start["base"])
