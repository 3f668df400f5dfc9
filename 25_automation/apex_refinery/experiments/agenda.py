"""Everything in a repository that waits for a person."""

from collections.abc import Iterator

from apex_refinery.changes.approval.queue import QueuedEdit, QueuedProposal, queued_edits, queued_proposals
from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.human_queue.queue import Queue
from apex_refinery.experiments import bundles
from apex_refinery.experiments.bundles import BundleView
from apex_refinery.experiments.reports import RunStatus, status_of
from apex_refinery.experiments.saved_picks import reviewer_of, unfiled_picks
from apex_refinery.repository import run_folders
from apex_refinery.repository.cache import StructCache
from apex_refinery.repository.experiment_record import ExperimentRecord
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace

_NEEDS_NOBODY = ("running", "stopped", "not begun")


class WaitingRun(Struct):
    run: RunStatus
    bundles: list[BundleView]
    """Those that are open. With none, the run itself needs someone."""


class RatingsDue(Struct):
    experiment: str
    skill: str
    hypothesis: str
    unfiled: int
    """Picks that are saved and not filed. With none, only people can grade it, and this person has not."""


class Agenda(Struct):
    proposals: list[QueuedProposal]
    stale: int
    edits: list[QueuedEdit]
    runs: list[WaitingRun]
    ratings: list[RatingsDue]

    @property
    def size(self) -> int:
        return len(self.proposals) + len(self.edits) + len(self.runs) + len(self.ratings)


def agenda(workspace: Workspace, notify: Notify) -> Agenda:
    queued = queued_proposals(workspace)
    return Agenda(
        proposals=[it for it in queued if it.is_waiting],
        stale=sum(it.status == "stale" for it in queued),
        edits=list(queued_edits(workspace)) if workspace.changes_are_readable else [],
        runs=list(_runs(workspace, notify)),
        ratings=list(_ratings(workspace, notify)),
    )


def own_unfiled_picks(workspace: Workspace, notify: Notify) -> dict[str, int]:
    """By experiment. A damaged file is reported, and keeps no page from showing."""
    try:
        return dict(unfiled_picks(workspace))
    except ApexError as error:
        notify(f"{error.message} {error.remedy}")
        return {}


def _runs(workspace: Workspace, notify: Notify) -> Iterator[WaitingRun]:
    worktree = workspace.repository.worktree
    for id in (it.id for it in run_folders.unfiled(worktree) if it.id not in workspace.records.experiments):
        try:
            run, asked = status_of(workspace, id), Queue(run_folders.folder_of(worktree, id)).bundles()
            waiting = [bundles.as_group(id, it) for it in asked if not it.is_answered]
        except ApexError as error:
            notify(f"{error.message} {error.remedy}")
            continue
        if run.state not in _NEEDS_NOBODY or (waiting and run.state == "running"):
            yield WaitingRun(run, waiting)


def _ratings(workspace: Workspace, notify: Notify) -> Iterator[RatingsDue]:
    repository, records = workspace.repository, workspace.records
    unfiled = own_unfiled_picks(workspace, notify)
    reviewer = reviewer_of(repository.worktree) if records.reviews else None
    done = {it.experiment for it in records.selections.values()}
    done |= {it.experiment for it in records.reviews.values() if it.reviewer == reviewer}

    def grading(path: str) -> str:
        return repository.read_record(ExperimentRecord, stem_of(path)).design.grading

    gradings = StructCache(repository.worktree, "gradings", grading, str)
    for id, it in records.experiments.items():
        if id in unfiled or (
            id not in done and gradings.get(repository.path_of("experiment", id)) == "human"
        ):
            yield RatingsDue(id, it.subject.name, it.hypothesis, unfiled.get(id, 0))
    gradings.save()
