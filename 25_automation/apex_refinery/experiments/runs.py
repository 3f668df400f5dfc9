"""`apex experiment run`: claim a run, play its trials, and file the result."""

import hashlib
import secrets
import shlex
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.engine import run as engine
from apex_refinery.engine.preparation import no_sandbox_warning
from apex_refinery.engine.scheduler.history import Run
from apex_refinery.engine.scheduler.journal import is_running
from apex_refinery.engine.session import OnProgress
from apex_refinery.experiments.definition import Definition, read_definition
from apex_refinery.experiments.plans import ExperimentPlan, make_plan
from apex_refinery.experiments.reports import ExperimentResult
from apex_refinery.experiments.results import file_result, remember, require_ready_to_file
from apex_refinery.repository import run_folders
from apex_refinery.repository.changes import warm_up
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.run_folders import RunNote
from apex_refinery.repository.session import Notify, locked
from apex_refinery.repository.workspace import Workspace, open_workspace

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
