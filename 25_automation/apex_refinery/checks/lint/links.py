"""Markdown links that lead to nothing."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.folders import FolderContents
from apex_refinery.checks.lint.scanned_file import ScannedFile, quoted
from apex_refinery.common import limits
from apex_refinery.common.findings import Finding
from apex_refinery.common.paths import ancestors

BASE_DIR = r"(?:\{baseDir\}|\$\{?CLAUDE_SKILL_DIR\}?)/"
PLUGIN_ROOT = r"\$\{?CLAUDE_PLUGIN_ROOT\}?/"
# Links in these files are not checked: they are samples, old, or meant for where the file gets copied to.
_NOT_FOLLOWED = r"(?i)template|(?:^|/)(?:examples?|samples?|assets|fixtures|evals|tests?)/|changelog"
OWN_FOLDERS = ("references", "reference", "assets", "resources", "scripts", "templates", "examples")
_PROJECT_FILES = ("readme", "contributing", "changelog", "license", "claude", "agents", "security")

_MAYBE_LINK = re.compile(rb"\](?:\(|: )\s*+(?!https?:|#)(?=<?((?<=<)[^>\n]{0,300}|[^\s)]{0,300}))")
_NOT_A_FILE = re.compile(
    r"[A-Za-z][\w+.-]*:|[/~@#?\\]|www\.|$|.*(?:[{}<>$*|…]|\.\.\.)|[\w.-]+\.(?:com|org|io)\b"
)


def check_links(page: ScannedFile, listing: FolderContents, *, is_entry: bool) -> Iterator[Finding]:
    """`is_entry` says that the page is the SKILL.md of the listed folder."""
    last = _last_suspect(page, listing)
    if last is None or (listing.files and re.search(_NOT_FOLLOWED, page.path.removeprefix(listing.prefix))):
        return
    for link in page.first(page.links_until(last)):
        if problem := _broken(page, listing, link.target, is_entry):
            yield problem.replace(line=page.line_number(link.offset))


def _last_suspect(page: ScannedFile, listing: FolderContents) -> int | None:
    """The offset of the last link that seems to lead out of the listing. With none, nothing is parsed."""
    last = None
    suspects = list(page.matches(_MAYBE_LINK))
    if len(suspects) == limits.LINT_SUSPECTS_PER_FILE:
        return len(page.data)
    for found in suspects:
        target = found[1].decode(errors="replace").partition("#")[0]
        if _could_be_a_file(target) and not listing.has(_within(page, listing, target)):
            if found[0].startswith(b"]:"):
                # A definition may be used anywhere below it.
                return len(page.data)
            last = found.start()
    return last


def _could_be_a_file(target: str) -> bool:
    """Code is full of `handlers[name](event)`, and templates of `[Title](url)`."""
    if target.startswith(("{baseDir}", "$")):
        return True
    return ("." in target or "/" in target) and not _NOT_A_FILE.match(target)


def _within(page: ScannedFile, listing: FolderContents, target: str) -> str:
    """A link's target as a path from the skill's folder."""
    folder = posixpath.dirname(page.path[len(listing.prefix) :])
    return posixpath.normpath(posixpath.join(folder, target))


def _broken(page: ScannedFile, listing: FolderContents, typed: str, is_entry: bool) -> Finding | None:
    if root := re.match(PLUGIN_ROOT, typed):
        if not is_missing_from_plugin(page, _spellings(typed[root.end() :])[0]):
            return None
        rule = rules.BROKEN_LINK if is_entry else rules.BROKEN_REFERENCE_LINK
        return rule.at(page.path, f"The link to {quoted(typed)} leads to nothing in the plugin.")
    target, from_base = re.subn(f"^{BASE_DIR}", "", typed)
    if _NOT_A_FILE.match(target) or not _could_be_a_file(typed):
        return None
    spellings = _spellings(target)
    paths = [posixpath.normpath(form) if from_base else _within(page, listing, form) for form in spellings]
    # Agents resolve a path from the skill's folder, whichever file holds the link.
    if any(listing.has(path) for path in (*paths, *map(posixpath.normpath, spellings))):
        return None
    if _exists_beside_link_target(page, paths[0]):
        return None
    message = f"The link to {quoted(typed)} {listing.why_missing(paths[0])}."
    if is_entry and _is_own(paths[0], listing, explicit=bool(from_base) or target.startswith("./")):
        return rules.BROKEN_LINK.at(page.path, message)
    if _is_a_wiki_page(spellings[0], listing) or _exists_nearby(page, spellings[0]):
        return None
    in_reference = listing.files and not is_entry
    return (rules.BROKEN_REFERENCE_LINK if in_reference else rules.BROKEN_OUTSIDE_LINK).at(page.path, message)


def is_missing_from_plugin(page: ScannedFile, path: str) -> bool:
    """False where no manifest above the page shows which folder is the plugin."""
    above = ancestors(os.path.dirname(page.path) or ".")
    root = next((it for it in above if os.path.isfile(os.path.join(it, ".claude-plugin/plugin.json"))), None)
    return root is not None and not _NOT_A_FILE.match(path) and not os.path.exists(os.path.join(root, path))


def _spellings(target: str) -> list[str]:
    """The file that a target names, first as a browser reads it, then as it is typed."""
    path = re.sub(r"(?s)[#?].*|:\d+(?:-\d+)?$", "", target)
    return [unicodedata.normalize("NFC", form) for form in (unquote(path), path, target)]


def _is_own(path: str, listing: FolderContents, *, explicit: bool) -> bool:
    """Whether the target can only be a file of the skill, not of the project or of an example."""
    first, slash, _ = path.partition("/")
    stem, extension = posixpath.splitext(path.lower())
    if first == "..":
        return False
    if explicit or listing.other_case(path):
        return True
    if slash:
        return bool(extension) and (first in OWN_FOLDERS or listing.has(first))
    return extension == ".md" and stem not in _PROJECT_FILES


def _exists_beside_link_target(page: ScannedFile, path: str) -> bool:
    """A page that is a symbolic link was written for the folder that it leads to."""
    original = os.path.islink(page.path) and os.path.realpath(page.path)
    return bool(original and os.path.exists(os.path.join(os.path.dirname(original), path)))


def _is_a_wiki_page(target: str, listing: FolderContents) -> bool:
    """`wiki/runbook` is a page on another site, or a placeholder."""
    first = target.partition("/")[0]
    is_own = first in OWN_FOLDERS or listing.has(first)
    return "." not in target and not target.endswith("/") and not is_own


def _exists_nearby(page: ScannedFile, target: str) -> bool:
    """From the page, or from a folder above it: an agent works from the project's root."""
    folder = os.path.dirname(page.path) or "."
    if os.path.exists(os.path.join(folder, target)):
        return True
    if target.startswith("../"):
        return os.path.exists(os.path.normpath(os.path.join(folder, target)))
    return any(os.path.exists(os.path.join(above, target)) for above in ancestors(folder))
