"""The decisions and refinements that a run has had so far."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import convert

from apex_refinery.common.structs import Struct
from apex_refinery.engine.human_queue.prompts import Bundle
from apex_refinery.engine.human_queue.queue import Queue
from apex_refinery.experiments import reports
from apex_refinery.processes.play.steps import read_entries
from apex_refinery.repository import run_folders
from apex_refinery.repository.experiment_record import RecordedAnswer
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import open_workspace


class PastAnswer(Struct):
    case: str
    round: int
    label: str
    """The variant. While a blind run goes on, its number in the group."""
    key: str
    visit: int
    answer: str
    comment: str
    by: str | None
    """None for a case's fixture."""
    relayed_by: str | None


def history(folder: Path, typed: str, notify: Notify) -> list[PastAnswer]:
    with open_workspace(folder, notify) as workspace:
        id = reports.find_run(workspace, typed)
        if id in workspace.records.experiments:
            traces = reports.result_of(workspace, id).record.traces
            found = [_recorded((it.variant, it.case, it.round), each) for it in traces for each in it.answers]
        else:
            found = list(_so_far(run_folders.folder_of(workspace.repository.worktree, id)))
    return sorted(found, key=lambda it: (it.round, it.case))


def _recorded(slot: tuple[str, str, int], it: RecordedAnswer) -> PastAnswer:
    variant, case, round = slot
    return PastAnswer(case, round, variant, it.key, it.visit, it.answer, it.comment, it.by, it.relayed_by)


def _so_far(run_folder: Path) -> Iterator[PastAnswer]:
    bundles = Queue(run_folder).bundles()
    # An open bundle's votes stay hidden from those who have yet to vote.
    yield from (answer for it in bundles if it.is_answered for answer in _of_bundle(it))
    # Which trials have ended would tell whose prompt is left in a blind bundle.
    if not any(prompt.blind for it in bundles for prompt in it.prompts):
        for slot, trace in read_entries(run_folder, "trace").items():
            answers = convert(trace["answers"], list[RecordedAnswer])
            yield from (_recorded(slot, it) for it in answers if it.waited_seconds is None)


def _of_bundle(bundle: Bundle) -> Iterator[PastAnswer]:
    for response in bundle.responses:
        for label, it, given in zip(bundle.labels, bundle.prompts, response.answers, strict=True):
            said = given.answer, given.comment, response.by, response.relayed_by
            yield PastAnswer(it.case, it.round, label, it.key, it.visit, *said)
