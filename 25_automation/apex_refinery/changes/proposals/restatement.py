"""Carrying a proposal's edit over to a subject that has changed since."""

import tempfile
from pathlib import Path

from apex_refinery.changes.proposals import edit_sources
from apex_refinery.common.errors import ApexError
from apex_refinery.repository.git import GitFailed, run_git
from apex_refinery.repository.record_types import Edit, ProposalRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import as_it_stands, changed_names, only_edited
from apex_refinery.repository.subjects.edits import ProposedFile, describe_edit
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.subjects.subject import Subject


class _MergeConflict(Exception):
    pass


def restated(
    inventory: Inventory, subject: Subject | None, earlier: ProposalRecord, notify: Notify
) -> Edit | None:
    """None, with a note, where the two changes touch the same lines."""
    moved = f"The skill has changed since {earlier.id}"
    try:
        edit = _merged(inventory, subject, earlier) if subject else None
    except (_MergeConflict, ApexError):
        edit = None
    if edit:
        notify(f"{moved}. Its edit is restated on the new text, and needs new evidence.")
    else:
        notify(f"{moved}, so its edit was not carried over. Give it again with --append or --patch.")
    return edit


def _merged(inventory: Inventory, subject: Subject, earlier: ProposalRecord) -> Edit:
    about, edit = earlier.subject, earlier.edit
    base = PastVersions(inventory, about.kind, str(about.path)).kept(about.digest)
    if base is None or edit is None:
        raise _MergeConflict
    proposed, present = only_edited(base.subject, base.content, edit), as_it_stands(inventory, subject)
    files = {}
    for name in changed_names(base.content, proposed):
        versions = (it.files.get(name) for it in (present, base.content, proposed))
        data = _three_way(*versions, is_append=edit.source == "append")
        files[name] = ProposedFile(data, name in proposed.executable)
    return describe_edit(edit.source, subject, edit_sources.reader(inventory, subject), files)


def _three_way(
    present: bytes | None, base: bytes | None, proposed: bytes | None, *, is_append: bool
) -> bytes | None:
    if present in (base, proposed):
        return proposed
    if present is None or base is None or proposed is None:
        raise _MergeConflict
    if is_append and proposed.startswith(base) and b"\0" not in base:
        addition = proposed[len(base) :].lstrip(b"\n")
        return present if present.endswith(addition) else present.rstrip(b"\n") + b"\n\n" + addition
    with tempfile.TemporaryDirectory(prefix="apex-") as scratch:
        for name, data in (("present", present), ("base", base), ("proposed", proposed)):
            Path(scratch, name).write_bytes(data)
        try:
            run_git(Path(scratch), "merge-file", "--quiet", "present", "base", "proposed")
        except GitFailed:
            raise _MergeConflict from None
        return Path(scratch, "present").read_bytes()
