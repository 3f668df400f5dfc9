"""`apex experiment status`, `stop`, `list` and `report`."""

import re
import shlex
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from apex_refinery.changes.proposals.targets import Target, resolve_skill
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.graders.human import Rating
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.history import read_run, stop_waiting
from apex_refinery.engine.verdicts.verdict import Verdict
from apex_refinery.repository import run_folders
from apex_refinery.repository.experiment_record import ExperimentRecord, RecordedCase
from apex_refinery.repository.record_types import ReviewRecord
from apex_refinery.repository.results import COUNTS, recomputed
from apex_refinery.repository.run_folders import RunNote
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.names import near_misses
from apex_refinery.repository.workspace import Workspace, open_workspace

_SECONDS_TO_STOP = 60
_STATUS_OF = dict(zip(COUNTS, ("passed", "failed", "error"), strict=True))


class RunStatus(Struct):
    id: str
    skill: str
    hypothesis: str
    state: str
    done: int
    planned: int
    variants: dict[str, dict[str, int]]
    verdict: str | None = None
    """Only a whole run has one."""
    winner: str | None = None
    path: str | None = None
    reason: str = ""
    remedy: str = ""
    stops_early: bool = False
    """Whether it may finish with fewer trials than `planned`."""

    @property
    def progress(self) -> str:
        return f"{self.done:,} of {'at most ' * self.stops_early}{count(self.planned, 'trial')}"

    @property
    def resume_command(self) -> str:
        """A run that used up its budget goes on only with more."""
        bound = re.search(r"max_\w+", self.reason) if self.state == "out_of_budget" else None
        return f"apex experiment run {self.id}" + (f" --{bound[0].replace('_', '-')} N" if bound else "")


class FiledRating(Struct):
    review: str
    reviewer: str | None
    blind: bool
    relayed_by: str | None
    rating: Rating


class ExperimentResult(Struct):
    path: str
    record: ExperimentRecord
    verdict: Verdict
    """Recomputed from the record's trials."""
    selections: list[str]
    ratings: tuple[FiledRating, ...] = ()
    """Shown beside the verdict, and never a part of it."""


class ExperimentRow(Struct):
    id: str
    skill: str
    status: str
    hypothesis: str


def status(folder: Path, typed: str | None, notify: Notify) -> RunStatus:
    """With no id, of the newest run."""
    with open_workspace(folder, notify) as workspace:
        return status_of(workspace, find_run(workspace, typed))


def stop(folder: Path, typed: str | None, notify: Notify) -> RunStatus:
    """Ask the run to stop, and wait until it has."""
    with open_workspace(folder, notify) as workspace:
        id = find_run(workspace, typed)
    run_folder = run_folders.folder_of(workspace.repository.worktree, id)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    was_running = journal.request_stop(run_folder)
    while journal.is_running(run_folder) and time.monotonic() < deadline:
        time.sleep(0.05)
    if not (stop_waiting(run_folder) or was_running):
        notify(f"{id} is not running.")
    return status(folder, id, notify)


def report(folder: Path, typed: str | None, notify: Notify) -> ExperimentResult:
    with open_workspace(folder, notify) as workspace:
        return result_of(workspace, find_run(workspace, typed, finished=True))


def outcome(folder: Path, typed: str, notify: Notify) -> ExperimentResult | RunStatus:
    with open_workspace(folder, notify) as workspace:
        id = find_run(workspace, typed)
        return (result_of if id in workspace.records.experiments else status_of)(workspace, id)


def list_runs(folder: Path, notify: Notify, subject: str | None = None) -> list[ExperimentRow]:
    """Those that are not finished, then the results, each newest first."""
    with open_workspace(folder, notify) as workspace:
        return rows_of(workspace, None if subject is None else resolve_skill(workspace, subject, folder))


def rows_of(workspace: Workspace, only: Target | None) -> list[ExperimentRow]:
    notes = (note for note in _unfinished(workspace) if not only or note.skill == only.name)
    going = (status_of(workspace, note.id) for note in notes)
    filed = (workspace.records.experiments[id] for id in _newest_first(workspace))
    results = (it for it in filed if not only or it.subject.path == only.about.path)
    rows = [
        ExperimentRow(it.id, it.skill, f"{it.state} {it.done}/{it.planned}", it.hypothesis) for it in going
    ]
    return rows + [ExperimentRow(it.id, it.subject.name, it.verdict, it.hypothesis) for it in results]


def find_run(workspace: Workspace, typed: str | None, *, finished: bool = False) -> str:
    """With no id, the newest: among the results only, if it must be `finished` and there is one."""
    workspace.records.require_readable()
    results, unfinished = _newest_first(workspace), _unfinished(workspace)
    current = [] if finished else [note.id for note in unfinished if _is_current(workspace, note, results)]
    ids = list(dict.fromkeys([*current, *results, *(note.id for note in unfinished)]))
    matches = ids[:1] if typed is None else [typed] if typed in ids else [id for id in ids if typed in id]
    if len(matches) == 1:
        return matches[0]
    if not ids:
        raise ApexError("No experiment has run here.", "Start one: `apex experiment run PROPOSAL`.")
    near = matches[:3] or near_misses(typed or "", ids)
    remedy = f"Did you mean {' or '.join(near)}?" if near else "Run `apex experiment list` to see the ids."
    raise ApexError(f"'{one_line(typed or '', 80)}' does not name one experiment.", remedy)


def result_of(workspace: Workspace, id: str) -> ExperimentResult:
    if id not in workspace.records.experiments:
        raise Refusal(
            f"{id} is not finished, and only a whole run has a verdict.",
            f"See `apex experiment status {id}`.",
        )
    repository = workspace.repository
    record = repository.read_record(ExperimentRecord, id)
    verdict, problem = recomputed(record)
    if problem or verdict is None:
        raise Refusal(f"{id} cannot be trusted: {problem}.", "Restore its record from git.")
    filed = (added.id for change in workspace.records.changes.values() for added in change.records)
    selections = filter(None, map(workspace.records.selections.get, filed))
    chosen = [selection.variant for selection in selections if selection.experiment == id]
    # One person has one say on a case and round, also where they rated it on two branches.
    ratings = {(it.reviewer, it.rating.case, it.rating.round): it for it in _ratings(workspace, id)}
    return ExperimentResult(
        repository.path_of("experiment", id), record, verdict, chosen, tuple(ratings.values())
    )


def case_of(result: ExperimentResult, name: str) -> RecordedCase:
    cases = {case.id: case for case in result.record.cases}
    if name not in cases:
        names = one_line(", ".join(cases), 300)
        raise ApexError(f"{result.record.id} has no case '{one_line(name, 80)}'.", f"Use one of: {names}")
    return cases[name]


def status_of(workspace: Workspace, id: str) -> RunStatus:
    repository = workspace.repository
    if id in workspace.records.experiments:
        record = repository.read_record(ExperimentRecord, id)
        counts = {
            name: {key: getattr(variant, key) for key in COUNTS} for name, variant in record.variants.items()
        }
        sizes = len(record.trials), record.most_trials
        ended = record.verdict, record.winner, repository.path_of("experiment", id)
        finished = RunStatus(id, record.subject.name, record.hypothesis, "finished", *sizes, counts, *ended)
        return finished.replace(stops_early=record.design.stopping == "early")
    note = next(note for note in _unfinished(workspace) if note.id == id)
    run = read_run(folder := run_folders.folder_of(repository.worktree, id))
    if run is None:
        return RunStatus(id, note.skill, note.hypothesis, "not begun", 0, note.trials, {})
    # Which variants have finished would tell whose prompts are still to come.
    shown = () if run_folders.is_blind(folder) else run.design.variants
    counts = {
        name: {
            key: sum(it.variant == name and it.status == word for it in run.trials)
            for key, word in _STATUS_OF.items()
        }
        for name in shown
    }
    state = "unfiled" if run.ending.state == "finished" else run.ending.state
    progress = RunStatus(id, note.skill, note.hypothesis, state, len(run.trials), note.trials, counts)
    progress = progress.replace(stops_early=run.design.stops_early)
    if state == "unfiled" and note.branch and note.branch != repository.worktree.branch():
        reason = f"Its result belongs on the branch {note.branch}."
        return progress.replace(reason=reason, remedy=f"Go back: `git switch {shlex.quote(note.branch)}`.")
    if state == "waiting" and run_folders.has_new_answers(folder):
        return progress.replace(state="answered", reason="It has answers to go on with.")
    return progress.replace(reason=run.ending.reason, remedy=run.ending.remedy)


def _ratings(workspace: Workspace, experiment: str) -> Iterator[FiledRating]:
    for id in (id for id, it in workspace.records.reviews.items() if it.experiment == experiment):
        review = workspace.repository.read_record(ReviewRecord, id)
        for rating in review.ratings:
            yield FiledRating(id, review.reviewer, review.blind, review.relayed_by, rating)


def _unfinished(workspace: Workspace) -> list[RunNote]:
    notes = run_folders.unfiled(workspace.repository.worktree, as_of=workspace.opened_at)
    return [note for note in notes if note.id not in workspace.records.experiments]


def _is_current(workspace: Workspace, note: RunNote, results: list[str]) -> bool:
    """Whether the run is going, or was last started after the newest result was filed."""
    repository = workspace.repository
    changes = (
        workspace.records.added_by.get(repository.path_of("experiment", results[0])) if results else None
    )
    filed = datetime.fromisoformat(changes[0].at).timestamp() if changes else 0
    folder = run_folders.folder_of(repository.worktree, note.id)
    return run_folders.last_started(folder) > filed or journal.is_running(folder)


def _newest_first(workspace: Workspace) -> list[str]:
    records = workspace.records
    filed = (added.id for change in reversed(records.changes.values()) for added in change.records)
    return list(dict.fromkeys([*(id for id in filed if id in records.experiments), *records.experiments]))
