"""A finished run as a record."""

from pathlib import Path

from apex_refinery.changes.case_sets import permanent_cases
from apex_refinery.common import flow, limits
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line
from apex_refinery.engine.check_types.table import advice_on
from apex_refinery.engine.scheduler.history import Run, read_transcripts
from apex_refinery.engine.values import to_json
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments.plans import ExperimentPlan, held_out_uses
from apex_refinery.experiments.reports import ExperimentResult, result_of
from apex_refinery.experiments.stored_rows import fitted
from apex_refinery.repository.changes import ChangeDraft, NewRecord, render_record, save_change, will_commit
from apex_refinery.repository.experiment_record import (
    ExperimentRecord,
    RecordedCase,
    RecordedDesign,
    RecordedSideEffects,
    RecordedVariant,
)
from apex_refinery.repository.run_folders import RunNote, folder_of
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.workspace import Workspace

# Raise this, and keep the old rules for old records, if a change could alter a stored verdict.
_METHOD = 1
_BYTES_FOR_A_WARNING = 200


def file_result(
    workspace: Workspace,
    plan: ExperimentPlan,
    note: RunNote,
    run: Run,
    transcripts: Path | None,
    commit: bool | None,
    notify: Notify,
) -> ExperimentResult:
    """`transcripts` is the run's folder, if they are to be kept too. The caller holds the lock."""
    repository = workspace.repository
    if note.id in workspace.records.experiments:
        return result_of(workspace, note.id)
    commit = will_commit(repository, commit)
    workspace.records.require_readable()
    require_views_in_sync(repository, workspace.views, notify, commit=commit, dry_run=False)
    verdict = run.verdict()
    record = _record(workspace, plan, note, run, verdict)
    head = render_record(repository, record)
    whole = record.replace(cases=_cases(plan), trials=list(run.trials))
    whole = plan.extras.added_to(whole, folder_of(repository.worktree, note.id))
    stored = fitted(whole, limits.RECORD_BYTES - len(head.text.encode()) - _BYTES_FOR_A_WARNING)
    if stored.record.warnings != record.warnings:
        head = render_record(repository, record.replace(warnings=stored.record.warnings))
    records = [head.replace(text=head.text + stored.text)]
    if transcripts:
        text = "".join(f"{flow.flow(entry)}\n" for entry in read_transcripts(transcripts))
        records.append(
            NewRecord("experiment", note.id, repository.path_of("experiment", note.id, ".jsonl"), text)
        )
    draft = ChangeDraft(
        action="experiment",
        title=f"run {note.id}: {verdict.verdict}",
        summary=one_line(f"{verdict.verdict.capitalize()}: {plan.hypothesis}", 120),
        subject=plan.target.about.path,
        records=records,
    )
    save_change(repository, draft, notify, commit=commit)
    return ExperimentResult(head.path, stored.record, verdict, [])


def _advice(run: Run) -> list[str]:
    return advice_on(it for trial in run.trials if trial.status == "failed" for it in trial.checks)


def _record(
    workspace: Workspace, plan: ExperimentPlan, note: RunNote, run: Run, verdict: Verdict
) -> ExperimentRecord:
    """Without its rows, which do not go through the template."""
    spec, design, effects = plan.experiment.spec, run.design, run.side_effects
    return ExperimentRecord(
        id=note.id,
        subject=plan.target.about,
        hypothesis=plan.hypothesis,
        verdict=verdict.verdict,
        winner=verdict.winner,
        leader=verdict.leader,
        reasons=[*verdict.reasons, *filter(None, [run.ending.reason])],
        warnings=[*plan.warnings, *_advice(run)],
        variants={name: _variant(plan, name, verdict) for name in design.variants},
        design=RecordedDesign(
            method=_METHOD,
            rounds=design.rounds,
            objective=design.objective,
            grading=design.grading,
            deterministic=design.deterministic,
            judge_controls=design.judge_controls,
            case_set=design.case_set,
            rounds_reason=redact(spec.rounds_reason),
            guardrails={name: it for name, it in design.guardrails.as_dict().items() if it is not None},
        ),
        runner=to_json(spec.runner),
        judge=to_json(spec.judge) if design.grading == "judge" else None,
        player=to_json(spec.player),
        word_list=to_json(plan.experiment.local_data.get("word list")),
        selector=str(spec.selector),
        side_effects=RecordedSideEffects(
            effects.mode, effects.allow, list(run.refused_destinations), run.sandbox
        ),
        protected_cases=_protected_cases(workspace, plan),
        held_out_uses=held_out_uses(workspace, plan.held_out),
        seconds=round(run.spend.seconds, 3),
        fingerprint=run.fingerprint,
        idempotency_key=note.idempotency_key,
        controls=list(run.controls),
    )


def _protected_cases(workspace: Workspace, plan: ExperimentPlan) -> list[str]:
    """By what they ask and check, because another case can take the same name."""
    held = permanent_cases(workspace, plan.target)
    ran = [case.replace(id="") for case in plan.experiment.cases if case.role == "regression"] if held else []
    return sorted(it.origin for it in held if it.case.replace(id="") in ran)


def _variant(plan: ExperimentPlan, name: str, verdict: Verdict) -> RecordedVariant:
    frozen, counted = plan.variants[name], verdict.variants[name]
    return RecordedVariant(
        summary=frozen.summary,
        passed=counted.passed,
        failed=counted.failed,
        errors=counted.errors,
        digest=frozen.digest,
        proposal=frozen.proposal,
        model=frozen.variant.model,
        settings=dict(frozen.variant.settings),
        edit=None if frozen.proposal else frozen.edit,
    )


def _cases(plan: ExperimentPlan) -> list[RecordedCase]:
    targets, held_out = set(plan.experiment.design.target_cases), plan.held_out
    return [
        RecordedCase(it.id, it.role, it.id in targets, held_out.get(it.id), one_line(redact(it.prompt), 200))
        for it in sorted(plan.experiment.cases, key=lambda case: case.id)
    ]
