"""No conflicted copies from OneDrive, Dropbox or the like lie among skills and records."""

import re
from collections.abc import Iterator
from itertools import chain

from apex_refinery.checks import rules
from apex_refinery.common.findings import Finding
from apex_refinery.repository import debris
from apex_refinery.repository.catalog import RECORD_KINDS
from apex_refinery.repository.workspace import Workspace

# OneDrive appends the computer's name, and others a number. Real files can be named so too.
_SUSPECTS = (r"-[A-Z][A-Z0-9-]{3,14}", r" (?:\(\d{1,2}\)|\d)")
_EXTENSION = r"(?=\.(?:md|yaml|json)\0)"


def findings(workspace: Workspace) -> Iterator[Finding]:
    repository = workspace.repository
    among_records = (repository.files_beside(repository.catalog[kind]) for kind in RECORD_KINDS)
    paths = list(chain(workspace.files.paths, *among_records))
    listing = "\0".join([*paths, ""])
    for path in paths if debris.could_hold_copies(listing) else ():
        original = debris.original_of(path)
        if original and _is_governed(workspace, original) and workspace.files.fingerprint(path):
            yield rules.DEBRIS_COPY.at(path, f"it is a conflicted copy of {original}")
    for mark in (mark for suspect in _SUSPECTS for mark in re.finditer(suspect + _EXTENSION, listing)):
        start, end = listing.rfind("\0", 0, mark.start()) + 1, listing.find("\0", mark.end())
        path, original = listing[start:end], listing[start : mark.start()] + listing[mark.end() : end]
        if _is_suspect(workspace, path, original):
            yield rules.DEBRIS_SUSPECT.at(path, f"it is named like a sync client's copy of {original}")


def _is_suspect(workspace: Workspace, path: str, original: str) -> bool:
    return (
        (original.endswith("SKILL.md") or workspace.inventory.is_governance(original))
        and workspace.files.fingerprint(original) is not None
        and not debris.original_of(path)
        and path not in workspace.records.added_by
        and workspace.files.fingerprint(path) is not None
    )


def _is_governed(workspace: Workspace, path: str) -> bool:
    return workspace.inventory.is_governance(path) or workspace.inventory.owner(path) is not None
