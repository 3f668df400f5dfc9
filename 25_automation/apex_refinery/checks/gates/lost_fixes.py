"""A subject still holds the text of each fix that was promoted or proven. Part of the `evidence` gate."""

import shlex
from collections.abc import Iterable, Iterator

from apex_refinery.checks import rules
from apex_refinery.common.findings import Finding
from apex_refinery.repository.fixes import Fixes, LostFix
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace


def findings(workspace: Workspace) -> Iterator[Finding]:
    return (_finding(workspace, lost) for lost in Fixes(workspace).lost())


def findings_in(workspace: Workspace, subjects: Iterable[Subject]) -> list[Finding]:
    fixes = Fixes(workspace)
    return [_finding(workspace, lost) for subject in subjects for lost in fixes.lost_in(subject)]


def _finding(workspace: Workspace, lost: LostFix) -> Finding:
    subject, file = workspace.inventory.subjects[lost.path], lost.lines[0].file
    path = subject.prefix + file if file in subject.hashes else subject.entry
    return rules.EVIDENCE_LOST_FIX.at(path, lost.describe(), remedy=remedy_for(workspace, lost))


def remedy_for(workspace: Workspace, lost: LostFix) -> str:
    records, subject = workspace.records, workspace.inventory.subjects.get(lost.path)
    drafts = [lost.proposal]
    while records.superseded_by.get(drafts[-1], lost.proposal) not in drafts:
        drafts.append(records.superseded_by[drafts[-1]])
    newest = records.proposals[drafts[-1]]
    is_current = subject and newest.subject.digest == subject.digest and newest.edited_digest
    if is_current and records.status_of(newest) in ("open", "approved"):
        restate = f"{newest.id} restates it: `apex approve {newest.id}`, then `apex promote {newest.id}`."
    else:
        command = f"apex improve-skill {shlex.quote(lost.path)} --supersedes {newest.id}"
        restate = f"Restate it on the new text: `{command}`."
    return f"{restate} If the loss is meant: `apex approve {lost.proposal} --retire --reason TEXT`."
