"""A finished run becomes a record."""

from pathlib import Path

from apex_refinery.changes.case_sets import permanent_cases
from apex_refinery.checks.check import require_sound_repository
from apex_refinery.common import flow, limits
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line
from apex_refinery.engine.check_types.table import advice_on
from apex_refinery.engine.scheduler.history import Run, read_transcripts
from apex_refinery.engine.values import to_json
from apex_refinery.engine.verdicts.design import VERDICT_RULES
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments import evidence_check
from apex_refinery.experiments.plans import ExperimentPlan, held_out_uses
from apex_refinery.experiments.reports import ExperimentResult, result_of
from apex_refinery.experiments.stored_rows import fitted
from apex_refinery.repository import run_folders
from apex_refinery.repository.changes import (
    ChangeDraft,
    NewRecord,
    render_record,
    save_change,
    will_commit,
)
from apex_refinery.repository.experiment_record import (
    ExperimentRecord,
    RecordedCase,
    RecordedDesign,
    RecordedSideEffects,
    RecordedVariant,
)
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.record_types import HashedFile
from apex_refinery.repository.run_folders import RunNote, folder_of
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.variant_runs import RunSetup
from apex_refinery.repository.workspace import Workspace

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
    result, record = result_record(workspace, plan, note, run)
    records, verdict = [record], result.verdict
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
    return result


def result_record(
    workspace: Workspace, plan: ExperimentPlan, note: RunNote, run: Run
) -> tuple[ExperimentResult, NewRecord]:
    """Nothing is written."""
    repository, setup = workspace.repository, _setup(plan, note.id)
    verdict = setup.verdict_of(run)
    record = _record(workspace, plan, note, run, verdict)
    head = render_record(repository, record)
    whole = record.replace(
        scripts=[HashedFile(*it) for it in setup.scripts.items()],
        attached=[HashedFile(*it) for it in setup.attached.items()],
        earlier_runs=evidence_check.earlier_runs(workspace, setup, verdict),
        cases=_cases(plan, setup),
        trials=list(run.trials),
    )
    whole = plan.extras.added_to(whole, folder_of(repository.worktree, note.id))
    stored = fitted(whole, limits.RECORD_BYTES - len(head.text.encode()) - _BYTES_FOR_A_WARNING)
    if stored.record.warnings != record.warnings:
        head = render_record(repository, record.replace(warnings=stored.record.warnings))
    return ExperimentResult(head.path, stored.record, verdict, []), head.replace(text=head.text + stored.text)


def _setup(plan: ExperimentPlan, id: str) -> RunSetup:
    assert plan.setup
    return plan.setup.replace(id=id)


def remember(worktree: Worktree, plan: ExperimentPlan, id: str) -> None:
    """Call it before the first trial. A resumed run keeps its place among the others."""
    if not run_folders.is_remembered(worktree, id):
        run_folders.remember(worktree, id, _setup(plan, id))


def _record(
    workspace: Workspace, plan: ExperimentPlan, note: RunNote, run: Run, verdict: Verdict
) -> ExperimentRecord:
    """Without its rows, which do not go through the template."""
    spec, design, effects = plan.experiment.spec, run.design, run.side_effects
    # Advice on a failure that the winner no longer has would mislead.
    standing = (it for it in run.trials if verdict.winner in (None, it.variant))
    failed_checks = (it for trial in standing if trial.status == "failed" for it in trial.checks)
    return ExperimentRecord(
        id=note.id,
        subject=plan.target.about,
        hypothesis=plan.hypothesis,
        verdict=verdict.verdict,
        winner=verdict.winner,
        leader=verdict.leader,
        reasons=[*verdict.reasons, *filter(None, [run.ending.reason])],
        warnings=[*plan.warnings, *advice_on(failed_checks)],
        variants={name: _variant(plan, name, verdict) for name in design.variants},
        design=RecordedDesign(
            method=VERDICT_RULES,
            rounds=design.rounds,
            objective=design.objective,
            grading=design.grading,
            deterministic=design.deterministic,
            judge_controls=design.judge_controls,
            case_set=design.case_set,
            rounds_reason=redact(spec.rounds_reason),
            guardrails={name: it for name, it in design.guardrails.as_dict().items() if it is not None},
            stopping=design.stopping,
            harm_test=_setup(plan, note.id).harm_test,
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
        selector=str(frozen.variant.selector or ""),
    )


def _cases(plan: ExperimentPlan, setup: RunSetup) -> list[RecordedCase]:
    targets, held_out = set(plan.experiment.design.target_cases), plan.held_out
    harm_only = set(setup.design.harm_only)
    return [
        RecordedCase(
            id=it.id,
            role=it.role,
            target=it.id in targets,
            held_out=held_out.get(it.id),
            prompt=one_line(redact(it.prompt), 200),
            content=setup.contents[it.id],
            harm_only=it.id in harm_only,
        )
        for it in sorted(plan.experiment.cases, key=lambda case: case.id)
    ]


def require_ready_to_file(workspace: Workspace, commit: bool | None) -> None:
    """Whatever would stop the filing at the end stops the run before anything is spent."""
    will_commit(workspace.repository, commit)
    require_sound_repository(workspace, "experiment")
    require_views_in_sync(workspace.repository, workspace.views, lambda _: None, commit=False, dry_run=True)
