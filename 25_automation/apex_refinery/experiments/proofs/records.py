"""Filing what `apex prove` found: a result and a proposal for each edited skill, all in one change."""

from collections.abc import Mapping

from apex_refinery.changes.promotion import proven
from apex_refinery.changes.proposals.records import id_stem, named_by_content
from apex_refinery.changes.provenance.evidence_summary import EvidenceSummary, summarise_evidence
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import count, listed
from apex_refinery.engine.scheduler.history import Run
from apex_refinery.engine.values import digest
from apex_refinery.engine.verdicts.suite_design import EDIT
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments.proofs import page
from apex_refinery.experiments.proofs.plans import ProofPlan, SkillProof
from apex_refinery.experiments.proofs.results import (
    UNTESTED,
    ChangeKind,
    ProofReport,
    ProvenChange,
    of_drift,
    with_policy_of_proposal,
)
from apex_refinery.experiments.proofs.trials import EditTrials
from apex_refinery.experiments.reports import result_of
from apex_refinery.experiments.results import result_record
from apex_refinery.repository.assessment import assess
from apex_refinery.repository.changes import ChangeDraft, NewRecord, save_change, will_commit
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.evidence import Evidence
from apex_refinery.repository.record_types import ATTACHED, ProposalRecord, SubjectRef
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.run_folders import RunNote
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.workspace import Workspace, open_workspace


def file_proofs(plan: ProofPlan, runs: Mapping[str, Run], notify: Notify) -> ProofReport:
    request = plan.request
    with open_workspace(plan.worktree.root, notify, to_write=True) as workspace:
        workspace.presume_base(request.base)
        workspace.records.require_readable()
        filing = _Filing(workspace, request.reason, runs)
        tried = {it.path: it for it in map(filing.add, plan.skills)}
        invalid = {path for path, it in tried.items() if it.verdict == "invalid"}
        others = (it for it in plan.others if it.path not in invalid)
        proves = [
            _reference(workspace, it) for it in others if proven.filed_reason(workspace, it) != request.reason
        ]
        report = ProofReport([], sum(len(it.trials) for it in runs.values()))
        if filing.records or proves:
            repository, commit = workspace.repository, will_commit(workspace.repository, request.commit)
            require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=False)
            names = {it.path: it.skill for it in tried.values()} | {str(it.path): it.name for it in proves}
            path, name = next(iter(names.items()))
            title = f"prove {id_stem(name) if len(names) == 1 else count(len(names), 'change')}"
            subject = path if len(names) == 1 else None
            draft = ChangeDraft("prove", title, request.reason, subject, filing.records, proves=proves)
            saved = save_change(repository, draft, notify, commit=commit)
            report = report.replace(id=saved.change, commit=saved.commit, branch=saved.branch)
        filed = Workspace(Repository(plan.worktree))
        filed.presume_base(request.base)
        changes = {
            path: with_policy_of_proposal(filed, it) if it.proposal else it for path, it in tried.items()
        }
        changes |= {it.path: of_drift(filed, it, tried.get(it.path)) for it in plan.others}
        return report.replace(changes=list(changes.values()))


def _reference(workspace: Workspace, drift: Drift) -> SubjectRef:
    if drift.subject:
        return SubjectRef(drift.subject.kind, drift.name, drift.path, drift.subject.digest)
    kind = ATTACHED if drift.is_attached else workspace.accepted[drift.path].any_head.kind
    return SubjectRef(kind, drift.name, drift.path)


class _Filing:
    def __init__(self, workspace: Workspace, reason: str, runs: Mapping[str, Run]) -> None:
        self._workspace, self._reason, self._runs = workspace, reason, runs
        self.records: list[NewRecord] = []

    def add(self, proof: SkillProof) -> ProvenChange:
        trials, repository = proof.trials, self._workspace.repository
        change = _untested(proof)
        verdict = self._verdict(trials) if trials else None
        if (
            verdict and verdict.verdict == "invalid"
        ):  # It says nothing about the edit, and the next run is a new one.
            return change.replace(verdict="invalid", notes=(*verdict.reasons, *self._last_error(trials)))
        summary = self._summary(proof)
        change = change.with_run(summary.run)
        if trials and verdict:
            change = _with_added_cases(change, trials, verdict)
            change = change.replace(notes=(*change.notes, *_unseen_note(proof)))
        if proof.change:
            record = self._proposal(proof, change)
            id = self._already_filed(proof, record) or self._add_proposal(record, change, summary)
            change = change.replace(proposal=id, page=repository.path_of("proposal", id, ".md"))
        if trials and trials.id not in self._workspace.records.experiments:
            self._add_result(trials, change.proposal)
        return change

    def _verdict(self, trials: EditTrials) -> Verdict:
        if trials.is_on_record:
            return result_of(self._workspace, trials.id).verdict
        return trials.setup.verdict_of(self._runs[trials.id])

    def _last_error(self, trials: EditTrials | None) -> list[str]:
        run = self._runs.get(trials.id) if trials else None
        return [f"The last error: {it.error}" for it in (run.trials if run else ()) if it.error][-1:]

    def _summary(self, proof: SkillProof) -> EvidenceSummary:
        """As the approver will see it once the result is on record."""
        workspace, before, trials = self._workspace, proof.edit.before, proof.trials
        edit = proof.edit.subject.path, before.subject.digest if before else None, proof.after.digest
        evidence = workspace.proof.evidence(*edit)
        evidence += (
            [Evidence(trials.id, "", EDIT, "", "", "", None)] if trials and not trials.is_on_record else []
        )
        assessment = assess(workspace, *edit, evidence, trials.added if trials else ())
        runs = (
            it.replace(is_on_record=True) if trials and it.id == trials.id else it for it in assessment.runs
        )
        assessment = assessment.replace(runs=tuple(runs))
        return summarise_evidence(workspace, assessment, before.content if before else None, proof.after)

    def _proposal(self, proof: SkillProof, change: ProvenChange) -> ProposalRecord:
        workspace, before = self._workspace, proof.edit.before
        summary = page.patch_summary(before.content if before else None, proof.after)
        record = ProposalRecord(
            subject=proof.target.about.replace(digest=before.subject.digest if before else None),
            source="test",
            failure=self._reason,
            evidence=[f"{change.verdict} in {change.experiment}" if change.experiment else UNTESTED],
            patch_summary=" ".join([summary, *_unseen_note(proof)]),
            regression_test="\n".join(change.protects) or None,
            edit=proof.change,
        )
        accepted = workspace.accepted.get(change.path)
        stated = [
            record.as_document(),
            sorted(accepted.heads) if accepted else [],
            proof.trials and proof.trials.id,
        ]
        return record.replace(fingerprint=digest(stated))

    def _already_filed(self, proof: SkillProof, record: ProposalRecord) -> str | None:
        id = proven.filed_proposal(self._workspace, proof.edit.subject)
        return id if id and self._workspace.records.proposals[id].fingerprint == record.fingerprint else None

    def _add_proposal(self, record: ProposalRecord, change: ProvenChange, summary: EvidenceSummary) -> str:
        repository, records = self._workspace.repository, self._workspace.records
        earlier = (
            it.id
            for it in records.open_proposals
            if it.subject.path == change.path and records.is_proven(it.id)
        )
        record = record.replace(
            supersedes=max(earlier, key=records.filed_at.__getitem__, default=None),
            adrs=sorted({adr.id for _, adr in records.active_adrs}),
        )
        named = named_by_content(repository, "PROP", change.skill, record)
        text = page.render(record.replace(id=named.id), change, summary)
        self.records += [
            named,
            named.replace(path=repository.path_of("proposal", named.id, ".md"), text=text),
        ]
        return named.id

    def _add_result(self, trials: EditTrials, proposal: str | None) -> None:
        plan, run = trials.plan, self._runs[trials.id]
        plan = plan.replace(variants=plan.variants | {EDIT: plan.variants[EDIT].replace(proposal=proposal)})
        note = RunNote(
            trials.id, plan.target.name, plan.hypothesis, "", {}, run.fingerprint, None, len(run.trials)
        )
        self.records.append(result_record(self._workspace, plan, note, run)[1])


def _unseen_note(proof: SkillProof) -> list[str]:
    unseen = proof.trials.unseen if proof.trials else ()
    return [redact(f"The runner was not given {listed(unseen, 5)}.")] if unseen else []


def _untested(proof: SkillProof) -> ProvenChange:
    edit, notes = proof.edit, []
    kind: ChangeKind = "moved" if edit.moved_from else "loads"
    if edit.is_proposed:
        kind = "edited" if edit.before else "new"
    for reason in dict.fromkeys(it.why_not for it in proof.left_out):
        notes.append(
            f"Not run, as {reason}: {listed([it.id for it in proof.left_out if it.why_not == reason], 5)}."
        )
    if proof.trials is None and not notes:
        notes.append("It has no cases, so nothing was run.")
    return ProvenChange(
        skill=proof.target.name, verdict=UNTESTED, path=edit.subject.path, kind=kind, notes=tuple(notes)
    )


def _with_added_cases(change: ProvenChange, trials: EditTrials, verdict: Verdict) -> ProvenChange:
    added = [it.id for it in trials.added]
    # A new skill that does not beat having none must at least pass its own cases.
    is_unproven = change.kind == "new" and change.verdict == "inconclusive"
    played = (it for it in verdict.comparisons[EDIT].cases if is_unproven or it.case in added)
    failing = tuple(it.case for it in played if 2 * it.candidate.passed <= it.candidate.graded)
    return change.replace(protects=tuple(added), still_failing=failing)
