"""A finished run as a record."""

from pathlib import Path
from typing import Any

from apex_refinery.changes.case_sets import permanent_cases
from apex_refinery.common import flow, limits, yaml_io
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import one_line
from apex_refinery.engine.graders.reference import advice_on
from apex_refinery.engine.scheduler.history import Run, read_transcripts
from apex_refinery.engine.values import to_json
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments.plans import ExperimentPlan, held_out_uses
from apex_refinery.experiments.reports import ExperimentResult, result_of
from apex_refinery.experiments.stored_rows import fitted
from apex_refinery.repository.changes import ChangeDraft, NewRecord, render_record, save_change, will_commit
from apex_refinery.repository.results import COUNTS
from apex_refinery.repository.run_folders import RunNote, folder_of
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.workspace import Workspace

# Raise this, and keep the old rules for old records, if a change could alter a stored verdict.
_METHOD = 1
_BYTES_FOR_A_WARNING = 200
_STATED = ("rounds", "objective", "grading", "deterministic", "judge_controls", "case_set")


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
    values = {**_values(plan, note, run, verdict), "held_out_uses": held_out_uses(workspace, plan.held_out)}
    values["protected_cases"] = _protected_cases(workspace, plan)
    head, of_process = render_record(repository, "experiment", values), {}
    if plan.staged:
        from apex_refinery.processes.experiment.record import blocks

        of_process = blocks(plan.staged, run.trials, folder_of(repository.worktree, note.id))
    room = limits.RECORD_BYTES - len(head.text.encode()) - _BYTES_FOR_A_WARNING
    stored = fitted(_cases(plan), run.trials, of_process, room)
    if stored.warning:
        values["warnings"].append(stored.warning)
        head = render_record(repository, "experiment", values)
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
        subject=plan.target.about["path"],
        records=records,
    )
    save_change(repository, draft, notify, commit=commit)
    return ExperimentResult(head.path, yaml_io.load(head.text) | stored.rows, verdict, [])


def _advice(run: Run) -> list[str]:
    return advice_on(it for trial in run.trials if trial.status == "failed" for it in trial.checks)


def _values(plan: ExperimentPlan, note: RunNote, run: Run, verdict: Verdict) -> dict[str, Any]:
    spec, design = plan.experiment.spec, run.design
    guardrails = {name: limit for name, limit in design.guardrails.as_dict().items() if limit is not None}
    stated = {name: getattr(design, name) for name in _STATED}
    return {
        "id": note.id,
        "subject": plan.target.about,
        "hypothesis": plan.hypothesis,
        "verdict": verdict.verdict,
        "winner": verdict.winner,
        "leader": verdict.leader,
        "reasons": [*verdict.reasons, *filter(None, [run.ending.reason])],
        "warnings": [*plan.warnings, *_advice(run)],
        "variants": {name: _variant(plan, name, verdict) for name in design.variants},
        "design": {
            "method": _METHOD,
            **stated,
            "rounds_reason": redact(spec.rounds_reason),
            "guardrails": guardrails,
        },
        "runner": to_json(spec.runner),
        "judge": to_json(spec.judge) if design.grading == "judge" else None,
        "player": to_json(spec.player),
        "word_list": plan.experiment.word_list,
        "selector": str(spec.selector),
        "side_effects": {
            **to_json(run.side_effects),
            "refused": run.refused_destinations,
            "sandbox": run.sandbox,
        },
        "seconds": round(run.spend.seconds, 3),
        "fingerprint": run.fingerprint,
        "idempotency_key": note.idempotency_key,
        "controls": to_json(run.controls),
    }


def _protected_cases(workspace: Workspace, plan: ExperimentPlan) -> list[str]:
    """By what they ask and check, because another case can take the same name."""
    held = permanent_cases(workspace, plan.target)
    ran = [case.replace(id="") for case in plan.experiment.cases if case.role == "regression"] if held else []
    return sorted(it.origin for it in held if it.case.replace(id="") in ran)


def _variant(plan: ExperimentPlan, name: str, verdict: Verdict) -> dict[str, Any]:
    frozen = plan.variants[name]
    return {
        "summary": frozen.summary,
        **{key: getattr(verdict.variants[name], key) for key in COUNTS},
        "digest": frozen.digest,
        "proposal": frozen.proposal,
        "model": frozen.variant.model,
        "settings": dict(frozen.variant.settings),
        "edit": None if frozen.proposal else frozen.edit,
    }


def _cases(plan: ExperimentPlan) -> list[dict[str, Any]]:
    targets = set(plan.experiment.design.target_cases)
    return [
        {"id": case.id, "role": case.role, "target": case.id in targets}
        | {"held_out": plan.held_out.get(case.id), "prompt": one_line(redact(case.prompt), 200)}
        for case in sorted(plan.experiment.cases, key=lambda case: case.id)
    ]
