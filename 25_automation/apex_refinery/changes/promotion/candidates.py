"""From a proposal to the exact change that promoting it would make."""

import shlex
from pathlib import Path

from apex_refinery.changes import case_sets
from apex_refinery.changes.cases import case_record, redacted_case
from apex_refinery.changes.direct_edits import acceptance
from apex_refinery.changes.promotion import proven
from apex_refinery.changes.promotion.rewrites import plugin_version_bumps
from apex_refinery.changes.proposals.drafts import flags_for, missing_from
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.cases.case import Case
from apex_refinery.repository.changes import NewRecord
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.policy import capabilities
from apex_refinery.repository.policy.sections import changed_sections
from apex_refinery.repository.record_types import Edit, ProposalRecord
from apex_refinery.repository.records import conversion_remedy
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.subjects.candidate import Candidate, changed_names, with_edit
from apex_refinery.repository.subjects.edits import adds_a_placeholder
from apex_refinery.repository.subjects.lines import replaced_runs
from apex_refinery.repository.subjects.manifests import VersionBump
from apex_refinery.repository.subjects.names import near_misses
from apex_refinery.repository.subjects.past import PastVersions, SubjectVersion, successor
from apex_refinery.repository.workspace import Workspace


class StaleProposal(Refusal):
    """The subject has changed since the proposal was filed."""

    def __init__(self, root: Path, record: ProposalRecord) -> None:
        self.root = root
        self.proposal, self.path = record.id, str(record.subject.path)
        super().__init__(
            f"{record.subject.name} has changed since {self.proposal} was filed.",
            f"Restate it on the new text: `apex improve-skill {self.path} --supersedes {self.proposal}`. "
            "That needs new evidence and a new approval.",
        )


class PreparedPromotion(Struct):
    change: SubjectChange
    before: SubjectVersion
    after: Candidate
    new_cases: list[NewRecord]
    case_names: list[str]
    source: SubjectVersion
    """What `after` was built from: `before`, or for a proven edit the working tree."""

    @property
    def is_proven(self) -> bool:
        return self.source is not self.before

    def version_bumps(self) -> list[VersionBump]:
        find = proven.owed_version_bumps if self.is_proven else plugin_version_bumps
        return find(self.change.workspace, self.source.subject)


def find_proposal(workspace: Workspace, typed: str) -> str:
    """By its id, or by a part of it that no other id has."""
    workspace.records.require_readable()
    ids = workspace.records.proposals
    matches = [typed] if typed in ids else [id for id in ids if len(typed) > 3 and typed in id]
    if len(matches) == 1:
        return matches[0]
    for item in (it for it in workspace.records.hand_kept("proposal") if it.id == typed):
        newer = workspace.records.superseded_by.get(stem_of(item.path))
        raise ApexError(
            f"{typed} was kept by hand, and holds no edit or digest that a decision could bind.",
            f"Decide on {newer}, which it became." if newer else conversion_remedy(item),
        )
    if not matches and workspace.was_reverted(typed):
        raise Refusal(f"{typed} was reverted.", "File it again with `apex improve-skill`.")
    near = matches[:3] or near_misses(typed, ids)
    remedy = f"Did you mean {' or '.join(near)}?" if near else "Run `apex list proposals` to see the ids."
    raise ApexError(f"'{one_line(typed, 80)}' does not name one proposal.", remedy)


def prepare(workspace: Workspace, record: ProposalRecord) -> PreparedPromotion:
    about, id = record.subject, record.id
    assert record.edit
    if workspace.records.is_proven(id):
        start, before, source = _proven_sides(workspace, record, record.edit)
        after = proven.with_version_raised(before, source, record.edit.reason)
    else:
        start, before = None, _baseline(workspace, record, record.edit)
        source, after = before, with_edit(before.subject, before.content, record.edit)
        _require_own_files(workspace, before, after)
        _require_nothing_redacted(record, before.content, after)
    accepted = acceptance(workspace, str(about.path), about.name, successor(source, after).subject)
    if start and accepted.parents != [start]:
        accepted = accepted.replace(since=start)
    old, new = before.content.files, after.files
    lines = {it: replaced_runs(old.get(it), new.get(it)) for it in changed_names(before.content, after)}
    cases, new_cases, unrecorded = _regression_cases(workspace, Target(about, before.subject), id)
    accepted = accepted.replace(proposal=id, lines=lines, cases=sorted(cases))
    locked = changed_sections(workspace.policies.of(about.path).locked_sections, old, new) if old else []
    change = SubjectChange(workspace, "promote", accepted, None, locked, unrecorded)
    return PreparedPromotion(change, before, after, new_cases, sorted(cases.values()), source)


def require_approvable(workspace: Workspace, record: ProposalRecord) -> None:
    records, id, about = workspace.records, record.id, record.subject
    again = f"apex improve-skill {shlex.quote(about.path or about.name)} --supersedes {id}"
    if records.decisions.statuses.get(id) == "promoted":
        raise Refusal(f"{id} is already promoted.", f"To undo it: `apex rollback {id} --reason TEXT`.")
    if newer := records.superseded_by.get(id):
        raise Refusal(f"{id} is superseded by {newer}.", f"Decide on {newer}.")
    # Worked out again, because a hand-made record could say that it misses nothing.
    if not records.is_proven(id) and (missing := missing_from(record)):
        names = ", ".join(missing).replace("_", " ")
        raise Refusal(f"{id} lacks required content: {names}.", f"Add it: `{again} {flags_for(missing)}`.")
    if record.edit is None:
        raise Refusal(
            f"{id} carries no edit, so nothing could be promoted.", f"Add one: `{again} --append TEXT`."
        )
    for gone in _reverted_dependencies(workspace, id):
        raise Refusal(
            f"{id} rests on {gone}, which was reverted.", "Restore that, or file the proposal afresh."
        )


def require_no_activation(prepared: PreparedPromotion) -> None:
    subject = prepared.before.subject
    if prepared.is_proven:  # Its author made the edit, and no promotion does it for them.
        return
    if state := capabilities.activation(subject.entry_name, prepared.before.content, prepared.after):
        raise Refusal(
            f"{subject.path} is inactive ({one_line(state, 80)}), and the edit would activate it.",
            "A promotion never does that. Leave it out of the edit, and activate it by a direct edit.",
        )


def _reverted_dependencies(workspace: Workspace, id: str) -> list[str]:
    records = workspace.records
    drafts = records.drafts_of(id)
    mistakes = (it for own in filter(None, map(records.proposals.get, drafts)) for it in own.mistakes)
    selected = (it.experiment for it in records.selections.values() if it.proposal in drafts)
    present = {*records.proposals, *records.mistakes, *records.experiments}
    gone = [it for it in (*drafts, *mistakes, *selected) if it not in present]
    is_filed = workspace.repository.path_of("proposal", id) in records.added_by
    return gone if is_filed else [*gone, "the change that filed it"]


def _proven_sides(
    workspace: Workspace, record: ProposalRecord, edit: Edit
) -> tuple[str | None, SubjectVersion, SubjectVersion]:
    """The acceptance that the edit was tried against, its bytes, and the edited subject."""
    about, path = record.subject, str(record.subject.path)
    past, history = PastVersions(workspace.inventory, about.kind, path), workspace.histories.get(path, {})
    remedy = f"Prove it as it stands: `apex prove {shlex.quote(path)} --reason TEXT`."
    present = past.present()
    if present is None or present.subject.digest != edit.digest:
        raise Refusal(f"{about.name} is no longer as {record.id} tried it.", remedy)
    start = next(
        (it for it in proven.possible_starts(workspace, path) if history[it].digest == about.digest), None
    )
    if about.digest is None and (start or not history):
        return start, proven.no_skill(present.subject), present
    before = past.kept(about.digest) if start else None
    if before is None:
        raise Refusal(
            f"{record.id} was tried against a version of {about.name} that is not the base's.", remedy
        )
    return start, before, present


def _baseline(workspace: Workspace, record: ProposalRecord, edit: Edit) -> SubjectVersion:
    """If a `--from-worktree` edit is still in the working tree, its baseline comes from git."""
    about, path = record.subject, str(record.subject.path)
    accepted, past = workspace.accepted.get(path), PastVersions(workspace.inventory, about.kind, path)
    present = past.present()
    if present is None:
        raise Refusal(
            f"{about.name} is no longer at {about.path}.",
            f"If it moved, restate the proposal: `apex improve-skill SKILL --supersedes {record.id}`.",
        )
    is_recorded = accepted is not None and accepted.settles_on(about.digest)
    fits = (about.digest, *([edit.digest] if is_recorded else []))
    before = past.find(about.digest) if present.subject.digest in fits else None
    if before is None:
        raise StaleProposal(workspace.repository.root, record)
    if not is_recorded:
        raise Refusal(
            f"No change record accepts {about.name} as it stands, so a promotion would hide an edit.",
            f"Run `apex record {about.path} --reason TEXT` first.",
        )
    return before


def _require_nothing_redacted(record: ProposalRecord, before: Candidate, after: Candidate) -> None:
    """Earlier versions filed such edits, with a placeholder for the secret."""
    for file in record.edit.files if record.edit else ():
        is_redacted = any("[REDACTED:" in hunk.inserts for hunk in file.hunks or ())
        if is_redacted and adds_a_placeholder(before.files.get(file.path), after.files.get(file.path)):
            raise Refusal(
                f"A secret was redacted in the edit of {record.id}, so {file.path} would get a placeholder.",
                "Give the edit again, with a variable in the secret's place: "
                f"`apex improve-skill {shlex.quote(str(record.subject.path))} --supersedes {record.id} "
                "--append TEXT`.",
            )


def _require_own_files(workspace: Workspace, before: SubjectVersion, after: Candidate) -> None:
    subject, inventory = before.subject, workspace.inventory
    added = [subject.prefix + name for name in after.files.keys() - before.content.files.keys()]
    ignored = workspace.repository.worktree.ignored(added) if added else []
    for path in added:
        owner = inventory.owner(path)
        if path in ignored or owner is None or owner.path != subject.path:
            raise Refusal(
                f"The edit adds {path}, which would be no part of {subject.path}.",
                "It lies in another skill, among Apex's own files, or is ignored by git. Leave it out.",
            )


def _regression_cases(
    workspace: Workspace, target: Target, id: str
) -> tuple[dict[str, str], list[NewRecord], list[Case]]:
    """Each case's name by its record's id. One that is only in a file, or in the proposal, gains a record."""
    names, new, unrecorded = {}, [], []
    for located in case_sets.regression_cases(workspace, target, id):
        origin = located.origin
        if origin not in workspace.records.cases:
            new.append(
                case_record(workspace, target, redacted_case(located.case, lambda note: None), id, None)
            )
            origin = new[-1].id
            unrecorded.append(located.case)
        names[origin] = located.case.id
    return names, [it for it in new if it.id not in workspace.records.cases], unrecorded
