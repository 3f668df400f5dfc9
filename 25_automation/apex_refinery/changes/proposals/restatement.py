"""Carrying a proposal's edit over to the proposal that supersedes it."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path

from apex_refinery.changes.proposals import edit_sources
from apex_refinery.common.diff import lines_of
from apex_refinery.common.errors import ApexError
from apex_refinery.repository.fixes import Fixes, LostFix
from apex_refinery.repository.git import GitFailed, run_git
from apex_refinery.repository.record_types import Edit, ProposalRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import as_it_stands, changed_names, only_edited
from apex_refinery.repository.subjects.edits import ProposedFile, as_text, describe_edit
from apex_refinery.repository.subjects.inventory import Inventory
from apex_refinery.repository.subjects.past import PastVersions
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

_FRONT_MATTER = re.compile(r"(?s)\ufeff?---\n.*?\n---\n")


class _MergeConflict(Exception):
    pass


def carried_over(
    workspace: Workspace, subject: Subject, earlier: ProposalRecord, notify: Notify
) -> tuple[str | None, Edit | None]:
    """The digest that the edit now starts from, and the edit. No edit, with a note, after a conflict."""
    assert earlier.edit
    inventory, baseline = workspace.inventory, earlier.subject.digest
    accepted = workspace.accepted.get(subject.path)
    is_recorded = accepted is not None and accepted.settles_on(subject.digest)
    if subject.digest == baseline or (subject.digest == earlier.edit.digest and not is_recorded):
        return baseline, earlier.edit
    drafts = workspace.records.drafts_of(earlier.id)
    lost = next((it for it in Fixes(workspace).lost_in(subject) if it.proposal in drafts), None)
    moved, edit = f"The skill has changed since {earlier.id}", None
    with suppress(_MergeConflict, ApexError):
        edit = _merged(inventory, subject, earlier, appends=lost is None)
    if lost and not edit:
        with suppress(_MergeConflict, ApexError):
            edit = _put_back(inventory, subject, lost, earlier.edit)
    if edit:
        notify(f"{moved}. Its edit is restated on the new text, and needs new evidence.")
        return subject.digest, edit
    if earlier.edit.source == "worktree" and not lost:
        with suppress(ApexError):
            committed, edit = edit_sources.from_worktree(inventory, subject)
            if committed.digest == baseline:
                notify(f"{moved}. This proposal holds your uncommitted edits as they are now.")
                return baseline, edit
    notify(
        f"{moved}, so its edit was not carried over. Give it again with --append, --patch or --from-worktree."
    )
    return subject.digest, None


def _put_back(inventory: Inventory, subject: Subject, lost: LostFix, edit: Edit) -> Edit:
    """Where git cannot merge a lost fix, or lacks the history. Only prose can take a line anywhere."""
    present, proposed = as_it_stands(inventory, subject).files, {}
    for name in dict.fromkeys(it.file for it in lost.lines):
        text, encoding = as_text(present.get(name, b""))
        if text is None or encoding == "latin-1" or not name.lower().endswith((".md", ".txt")):
            raise _MergeConflict
        wanted = [it.text for it in lost.lines if it.file == name]
        proposed[name] = ProposedFile(_with_lines(text, wanted, edit.diff).encode(encoding))
    return describe_edit("patch", subject, edit_sources.reader(inventory, subject), proposed)


def _with_lines(text: str, wanted: list[str], diff: str) -> str:
    """Each goes over the same key of the front matter, under the line that was above it, or at the end."""
    lines = lines_of(text if text.endswith("\n") or not text else f"{text}\n")
    header = len(lines_of(found[0])) if (found := _FRONT_MATTER.match(text)) else 0
    fixed = [row[1:] for row in diff.splitlines() if re.match(r" |\Z|\+(?!\+\+ )", row)]
    for line in wanted:
        key = re.match(r"[\w-]+:", line)
        if same_key := [n for n, it in enumerate(lines[:header]) if key and it.startswith(key[0])]:
            start = same_key[0]
            end = next(n for n in range(start + 1, header) if not lines[n][0].isspace())
            lines[start:end], header = [f"{line}\n"], header - (end - start - 1)
            continue
        above = fixed[: fixed.index(line.rstrip())] if line.rstrip() in fixed else []
        anchor = next(filter(None, reversed(above)), None)
        places = [n for n, it in enumerate(lines) if it.rstrip() == anchor]
        place = places[0] + 1 if len(places) == 1 else len(lines)
        follows_directly = len(places) == 1 and above[-1]
        added = [f"{line}\n"] if follows_directly or not lines else ["\n", f"{line}\n"]
        lines[place:place], header = added, header + len(added) * (place < header)
    return "".join(lines)


def _merged(inventory: Inventory, subject: Subject, earlier: ProposalRecord, *, appends: bool) -> Edit:
    about, edit = earlier.subject, earlier.edit
    base = PastVersions(inventory, about.kind, str(about.path)).kept(about.digest)
    if base is None or edit is None:
        raise _MergeConflict
    proposed, present = only_edited(base.subject, base.content, edit), as_it_stands(inventory, subject)
    files = {}
    for name in changed_names(base.content, proposed):
        versions = (it.files.get(name) for it in (present, base.content, proposed))
        data = _three_way(*versions, is_append=appends and edit.source == "append")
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
