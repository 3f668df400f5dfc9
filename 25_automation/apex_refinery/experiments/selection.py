"""`apex experiment select`: record which variant was chosen, and why."""

from collections.abc import Sequence
from pathlib import Path

from apex_refinery.changes.proposals.content import ProposalContent
from apex_refinery.changes.proposals.records import Authored, author_content, named_by_content
from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.checks.check import require_sound_repository
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.experiments.reports import ExperimentResult, find_run, result_of
from apex_refinery.experiments.variants import BASELINE
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.record_types import ProposalRecord, SelectionRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.workspace import Workspace, open_workspace


class AgainstEvidence(Refusal):
    """Only a person's override chooses this variant."""


class Choice(Struct):
    variant: str
    reason: str
    override_reason: str | None = None
    failure: str | None = None
    """This and the rest are for the proposal."""
    root_cause: str | None = None
    regression_test: str | None = None
    no_regression_test: str | None = None


class Selected(Struct):
    id: str
    path: str
    experiment: str
    variant: str
    proposal: str | None
    proposal_created: bool
    created: bool
    commit: str | None
    missing: Sequence[str] = ()
    """What the proposal needs before it can be approved."""


def select(
    folder: Path, typed: str, choice: Choice, notify: Notify, *, commit: bool | None = None
) -> Selected:
    reason, override, failure, cause, test, no_test = (
        redact(clean_text(it or "")) for it in choice.as_tuple()[1:]
    )
    if test and no_test:
        raise ApexError("It gives a regression test, and a reason for having none.", "Keep one of them.")
    if not reason:
        raise ApexError("The reason is empty.", "Say why this variant: --reason TEXT.")
    with open_workspace(folder, notify, to_write=True) as workspace:
        repository, result = workspace.repository, result_of(workspace, find_run(workspace, typed))
        commit = will_commit(repository, commit)
        require_sound_repository(workspace, "selection")
        record, name = result.record, choice.variant
        _require_justified(result, name, override)
        target, variant = Target(record.subject), record.variants[name]
        given = ProposalContent(
            target.about, "", failure, [], cause or None, None, test or None, no_test or None
        )
        authored = None if name == BASELINE else _proposal(workspace, result, name, given, notify)
        proposal = authored.id if authored else None
        chosen = SelectionRecord(
            target.about, record.id, name, variant.digest, reason, override or None, proposal
        )
        selection = named_by_content(repository, "SEL", target.name, chosen)
        selected = Selected(selection.id, selection.path, record.id, name, proposal, False, False, None)
        if authored and variant.digest == record.variants[BASELINE].digest:
            notify(f"{name} has the baseline's text, so there is no edit. Set its model where it runs.")
        elif authored:
            selected = selected.replace(missing=authored.content.missing)
        if selection.id in workspace.records.selections:
            return selected
        require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=False)
        summary = one_line(f"Override: {override}" if override else reason, 120)
        records = [selection, *(authored.records if authored else [])]
        draft = ChangeDraft("select", f"select {name} of {record.id}", summary, target.about.path, records)
        draft.override = bool(override)
        saved = save_change(repository, draft, notify, commit=commit)
        return selected.replace(proposal_created=len(records) > 1, created=True, commit=saved.commit)


def _require_justified(result: ExperimentResult, name: str, override: str) -> None:
    verdict, id = result.verdict, result.record.id
    if name not in verdict.variants:
        raise ApexError(
            f"{id} has no variant '{one_line(name, 40)}'.", f"Use one of: {', '.join(verdict.variants)}."
        )
    objections = list(verdict.comparisons[name].ineligible) if name in verdict.comparisons else []
    # Where people grade, or nothing does, the numbers name no leader to go against.
    if name != verdict.leader and (verdict.claims_quality or verdict.leader or verdict.verdict == "invalid"):
        objections.append(
            f"The leader is {verdict.leader}." if verdict.leader else "The experiment has no leader."
        )
    if objections and not override:
        raise AgainstEvidence(
            f"The evidence does not favour {name}. {' '.join(objections)}",
            "To choose it all the same, say why with --override-reason TEXT.",
        )


def _proposal(
    workspace: Workspace, result: ExperimentResult, name: str, given: ProposalContent, notify: Notify
) -> Authored:
    """`given` revises a proposal that selecting filed. In one that was tried, it only fills gaps."""
    target, tried = Target(result.record.subject), result.record.variants[name].proposal
    id = selected_proposal(workspace, result.record.id, name) or tried
    if id is None or id not in workspace.records.proposals:
        restated = _restated(result, name, given)
        return Authored(id, restated, []) if id and tried else author_content(workspace, target, restated)
    earlier = workspace.repository.read_record(ProposalRecord, id)
    kept, revised = ProposalContent(target.about, "", "").building_on(earlier), given.building_on(earlier)
    if revised != kept:
        is_open = any(it.id == id for it in workspace.records.open_proposals)
        if is_open and (not tried or len(revised.missing) < len(kept.missing)):
            return author_content(workspace, target, revised.replace(supersedes=id))
        notify(f"{id} stays as it is. What was given for a proposal is not used.")
    return Authored(id, kept, [])


def selected_proposal(workspace: Workspace, experiment: str, variant: str) -> str | None:
    """That of the variant's last selection, or its newest draft with the same edit."""
    records, read = workspace.records, workspace.repository.read_record
    filed = (added.id for change in reversed(records.changes.values()) for added in change.records)
    selections = filter(None, map(records.selections.get, filed))
    own = (it for it in selections if (it.experiment, it.variant) == (experiment, variant))
    id: str | None = next((it.proposal for it in own), None)
    while id in records.proposals and (newer := records.superseded_by.get(id)):
        if read(ProposalRecord, newer).edit != read(ProposalRecord, id).edit:
            break
        id = newer
    return id


def _restated(result: ExperimentResult, name: str, given: ProposalContent) -> ProposalContent:
    """Every other line restates the experiment. What neither says stays missing."""
    record, variant = result.record, result.record.variants[name]
    counts = [
        f"{each} passed {summary.passed} of {summary.passed + summary.failed} trials"
        for each, summary in result.verdict.variants.items()
        if each in (BASELINE, name) and result.verdict.claims_quality
    ]
    own = result.verdict.comparisons[name].verdict
    targets = "\n".join(case.id for case in record.cases if case.target) or None
    return given.replace(
        subject=record.subject,
        source="experiment",
        failure=given.failure or f"Tested in {record.id}: {record.hypothesis}",
        evidence=["; ".join([f"{record.id} finds {name} {own}", *counts]) + "."],
        patch_summary=variant.summary,
        regression_test=None if given.no_regression_test else given.regression_test or targets,
        verification=[f"apex experiment report {record.id}"],
        edit=variant.edit,
    )
