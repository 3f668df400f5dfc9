"""`apex experiment run`: claim a run, play its trials, and file the result."""

import hashlib
import secrets
import shlex
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apex_refinery.changes.case_sets import permanent_cases
from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.checks.check import require_sound_repository
from apex_refinery.common import flow, limits
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine import run as engine
from apex_refinery.engine.check_types.table import advice_on
from apex_refinery.engine.preparation import no_sandbox_warning
from apex_refinery.engine.scheduler.history import Run, read_transcripts
from apex_refinery.engine.scheduler.journal import is_running
from apex_refinery.engine.session import OnProgress
from apex_refinery.engine.values import to_json
from apex_refinery.engine.verdicts.design import VERDICT_RULES
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.experiments import evidence_check
from apex_refinery.experiments.definition import Definition, read_definition
from apex_refinery.experiments.plans import ExperimentPlan, held_out_uses, make_plan
from apex_refinery.experiments.reports import ExperimentResult, result_of
from apex_refinery.experiments.stored_rows import fitted
from apex_refinery.repository import run_folders
from apex_refinery.repository.changes import (
    ChangeDraft,
    NewRecord,
    render_record,
    save_change,
    warm_up,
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
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.run_folders import RunNote, folder_of
from apex_refinery.repository.session import Notify, locked
from apex_refinery.repository.sync import require_views_in_sync
from apex_refinery.repository.variant_runs import RunSetup
from apex_refinery.repository.workspace import Workspace, open_workspace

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


if TYPE_CHECKING:
    from apex_refinery.engine.cluster.session import Cluster

# A resumed run may change these, because they decide how far it gets and not what it finds.
_FREE_TO_CHANGE = {"budget", "concurrency"}
_SECONDS_TO_GET_GOING = 0.5


class RunOptions(Struct):
    idempotency_key: str | None = None
    commit: bool | None = None
    allow_live: bool = False
    keep_transcripts: bool = False
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then play the trials."""
    unconfined: bool = False
    """Accepts workers that have no sandbox."""


class RunStart(Struct):
    """What a start would do. Nothing has been written or spent."""

    id: str
    worktree: Worktree
    plan: ExperimentPlan | None = None
    """None where the run is already finished, or going."""
    note: RunNote | None = None
    resumes: bool = False
    cluster: "Cluster | None" = None


def prepare_start(
    folder: Path,
    source: str,
    overrides: Mapping[str, Any],
    options: RunOptions,
    notify: Notify,
    planner: Callable[[Workspace, Definition], ExperimentPlan] = make_plan,
) -> RunStart:
    """`source` is a file, a proposal's id, or the id of a run to resume."""
    with open_workspace(folder, notify) as workspace:
        worktree = workspace.repository.worktree
        if source in workspace.records.experiments:
            if overrides.keys() - _FREE_TO_CHANGE:
                raise Refusal(
                    f"{source} is finished, and rounds cannot be added to it.", "Start a new experiment."
                )
            return RunStart(source, worktree)
        waiting = [it for it in run_folders.unfiled(worktree) if it.id not in workspace.records.experiments]
        named = next((note for note in waiting if note.id == source), None)
        if named:
            _require_own_branch(worktree, named)
            budget = named.overrides.get("budget", {}) | overrides.get("budget", {})
            source, overrides = named.source, {**named.overrides, **overrides, "budget": budget}
            if not run_folders.is_remembered(worktree, named.id):  # The first release started it.
                overrides = {"whole_suite": False, **overrides}
        definition = read_definition(workspace, source, folder, overrides)
        plan = planner(workspace, definition)
        require_ready_to_file(workspace, options.commit)
        where = source if source in workspace.records.proposals else str((folder / source).resolve())
        note = _note(plan, where, overrides, options).replace(branch=worktree.branch())
        start = _start(workspace, plan, note, named, waiting)
        return _on_cluster(start, options, notify)


def require_ready_to_file(workspace: Workspace, commit: bool | None) -> None:
    """Whatever would stop the filing at the end stops the run before anything is spent."""
    will_commit(workspace.repository, commit)
    require_sound_repository(workspace, "experiment")
    require_views_in_sync(workspace.repository, workspace.views, lambda _: None, commit=False, dry_run=True)


def _require_own_branch(worktree: Worktree, note: RunNote) -> None:
    """A result belongs on the branch that the run was started on, for as long as that exists."""
    is_elsewhere = note.branch and note.branch != worktree.branch()
    if is_elsewhere and worktree.ask("rev-parse", "-q", "--verify", f"refs/heads/{note.branch}"):
        raise Refusal(
            f"{note.id} was started on the branch {note.branch}, which is not checked out.",
            f"Go back with `git switch {shlex.quote(str(note.branch))}`.",
        )


def claim(start: RunStart, notify: Notify) -> Path:
    assert start.note and start.plan
    with locked(start.worktree, notify):
        run_folders.write_note(start.worktree, start.note)
        remember(start.worktree, start.plan, start.id)
    return run_folders.folder_of(start.worktree, start.id)


def run(
    start: RunStart, options: RunOptions, notify: Notify, on_progress: OnProgress | None = None
) -> ExperimentResult | None:
    """Play what is left, holding no lock on the repository. Only a finished run has a result."""
    if start.plan is None or start.note is None:
        return None
    if start.plan.extras.assignees and not options.allow_live:
        raise Refusal("Live assignments need a person's approval.", "Approve them, or use another mode.")
    folder = claim(start, notify)
    # Trials mostly wait, so what filing needs is made ready meanwhile.
    warming_up = threading.Timer(_SECONDS_TO_GET_GOING, warm_up, (Repository(start.worktree), "experiment"))
    warming_up.start()
    try:
        played = _run_trials(start.plan, start.cluster, folder, options, on_progress)
    except Refusal:
        if not is_running(folder):
            raise
        return None  # Another start with the same key got there first.
    finally:
        warming_up.cancel()
        run_folders.discard_if_unused(folder)
    if played.ending.state != "finished":
        return None
    try:
        with open_workspace(start.worktree.root, notify, to_write=True) as workspace:
            _require_own_branch(start.worktree, start.note)
            transcripts = folder if options.keep_transcripts else None
            result = file_result(
                workspace, start.plan, start.note, played, transcripts, options.commit, notify
            )
    except ApexError as error:
        error.remedy += f" The trials are kept: `apex experiment run {start.id} --yes` then files them."
        raise
    run_folders.mark_filed(start.worktree, start.id)
    return result


def _on_cluster(start: RunStart, options: RunOptions, notify: Notify) -> RunStart:
    if options.scheduler is None or start.plan is None:
        return start
    from apex_refinery.engine.cluster.session import cluster_for

    cluster = cluster_for(start.plan.experiment, options.scheduler, options.unconfined, notify)
    # This machine's sandbox plays no part.
    warnings = [it for it in start.plan.warnings if it != no_sandbox_warning()]
    return start.replace(plan=start.plan.replace(warnings=warnings), cluster=cluster)


def _run_trials(
    plan: ExperimentPlan,
    cluster: "Cluster | None",
    folder: Path,
    options: RunOptions,
    on_progress: OnProgress | None,
) -> Run:
    """An answer cannot resume a run that holds its lock, so look for new ones after each pass."""
    if plan.extras.multi_step:
        run_folders.keep_options(folder, options.replace(idempotency_key=None))
    while True:
        played = engine.run(
            plan.experiment,
            folder,
            on_progress=on_progress,
            live_approved=options.allow_live,
            cluster=cluster,
        )
        if played.ending.state != "waiting" or not run_folders.has_new_answers(folder):
            return played


def _note(plan: ExperimentPlan, source: str, overrides: Mapping[str, Any], options: RunOptions) -> RunNote:
    typed = options.idempotency_key
    key = None if typed is None else hashlib.sha256(typed.encode(errors="surrogateescape")).hexdigest()
    # Starts that share a key share an id, and so meet at the run's own lock.
    id = f"EXP-{id_stem(plan.target.name)}-{key[:8] if key else secrets.token_hex(4)}"
    experiment = plan.experiment
    described = (plan.target.name, plan.hypothesis, source, dict(overrides))
    return RunNote(id, *described, experiment.fingerprint, key, experiment.design.trials)


def _start(
    workspace: Workspace, plan: ExperimentPlan, note: RunNote, named: RunNote | None, waiting: list[RunNote]
) -> RunStart:
    worktree, key = workspace.repository.worktree, note.idempotency_key
    for result in workspace.records.experiments.values() if key else ():
        if result.idempotency_key == key:
            _require_same(result.id, result.fingerprint, note)
            return RunStart(result.id, worktree)
    alike = (
        it for it in waiting if (it.idempotency_key == key if key else it.fingerprint == note.fingerprint)
    )
    earlier = named or next(alike, None)
    if earlier is None:
        return RunStart(note.id, worktree, plan, note)
    _require_same(earlier.id, earlier.fingerprint, note)
    if is_running(run_folders.folder_of(worktree, earlier.id)):
        return RunStart(earlier.id, worktree)
    resumed = earlier.replace(overrides=note.overrides, branch=note.branch)
    return RunStart(earlier.id, worktree, plan, resumed, resumes=True)


def _require_same(id: str, fingerprint: str, note: RunNote) -> None:
    if fingerprint != note.fingerprint:
        raise Refusal(
            f"{id} was started with other variants, cases, rounds or settings.",
            "Only its budget and concurrency may change, not the subject or a skill that it uses. "
            "Undo the change, or start a new experiment (with a new idempotency key, if you use one).",
        )
