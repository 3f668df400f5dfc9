"""`apex experiment status`, `stop`, `list` and `report`."""

import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base.errors import ApexError, Refusal
from apex_refinery.base.text import one_line
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.checks.results import COUNTS, recomputed
from apex_refinery.experiments import run_folders
from apex_refinery.experiments.run_folders import RunNote
from apex_refinery.proposals.targets import Target, resolve_skill
from apex_refinery.store.session import Notify
from apex_refinery.subjects.naming import near_misses
from apex_refinery.trials.graders.human import Rating
from apex_refinery.trials.scheduling import journal
from apex_refinery.trials.scheduling.history import read_run, stop_waiting
from apex_refinery.trials.verdicts.verdict import Verdict

_SECONDS_TO_STOP = 60
_STATUS_OF = dict(zip(COUNTS, ("passed", "failed", "error"), strict=True))


class RunStatus(NamedTuple):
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


class FiledRating(NamedTuple):
    review: str
    reviewer: str | None
    blind: bool
    relayed_by: str | None
    rating: Rating


class Result(NamedTuple):
    path: str
    record: dict[str, Any]
    verdict: Verdict
    """Recomputed from the record's trials."""
    selections: list[str]
    ratings: tuple[FiledRating, ...] = ()
    """Shown beside the verdict, and never a part of it."""


class Row(NamedTuple):
    id: str
    skill: str
    status: str
    hypothesis: str


def status(folder: Path, typed: str | None, notify: Notify) -> RunStatus:
    """With no id, of the newest run."""
    with inspecting(folder, notify) as inspection:
        return status_of(inspection, find_run(inspection, typed))


def stop(folder: Path, typed: str | None, notify: Notify) -> RunStatus:
    """Ask the run to stop, and wait until it has."""
    with inspecting(folder, notify) as inspection:
        id = find_run(inspection, typed)
    run_folder, deadline = (
        run_folders.folder_of(inspection.repository.worktree, id),
        time.monotonic() + _SECONDS_TO_STOP,
    )
    was_running = journal.request_stop(run_folder)
    while journal.is_running(run_folder) and time.monotonic() < deadline:
        time.sleep(0.05)
    if not (stop_waiting(run_folder) or was_running):
        notify(f"{id} is not running.")
    return status(folder, id, notify)


def report(folder: Path, typed: str | None, notify: Notify) -> Result:
    with inspecting(folder, notify) as inspection:
        return result_of(inspection, find_run(inspection, typed, finished=True))


def outcome(folder: Path, typed: str, notify: Notify) -> Result | RunStatus:
    with inspecting(folder, notify) as inspection:
        id = find_run(inspection, typed)
        return (result_of if id in inspection.records.experiments else status_of)(inspection, id)


def list_runs(folder: Path, notify: Notify, subject: str | None = None) -> list[Row]:
    """Those that are not finished, then the results, each newest first."""
    with inspecting(folder, notify) as inspection:
        return rows_of(inspection, None if subject is None else resolve_skill(inspection, subject, folder))


def rows_of(inspection: Inspection, only: Target | None) -> list[Row]:
    notes = (note for note in _unfinished(inspection) if not only or note.skill == only.name)
    going = (status_of(inspection, note.id) for note in notes)
    filed = (inspection.records.experiments[id] for id in _newest_first(inspection))
    results = (it for it in filed if not only or it["subject"]["path"] == only.about["path"])
    rows = [Row(it.id, it.skill, f"{it.state} {it.done}/{it.planned}", it.hypothesis) for it in going]
    return rows + [Row(it["id"], it["subject"]["name"], it["verdict"], it["hypothesis"]) for it in results]


def find_run(inspection: Inspection, typed: str | None, *, finished: bool = False) -> str:
    """With no id, the newest: among the results only, if it must be `finished` and there is one."""
    inspection.records.require_readable()
    results, unfinished = _newest_first(inspection), _unfinished(inspection)
    current = [] if finished else [note.id for note in unfinished if _is_current(inspection, note, results)]
    ids = list(dict.fromkeys([*current, *results, *(note.id for note in unfinished)]))
    matches = ids[:1] if typed is None else [typed] if typed in ids else [id for id in ids if typed in id]
    if len(matches) == 1:
        return matches[0]
    if not ids:
        raise ApexError("No experiment has run here.", "Start one: `apex experiment run PROPOSAL`.")
    near = matches[:3] or near_misses(typed or "", ids)
    remedy = f"Did you mean {' or '.join(near)}?" if near else "Run `apex experiment list` to see the ids."
    raise ApexError(f"'{one_line(typed or '', 80)}' does not name one experiment.", remedy)


def result_of(inspection: Inspection, id: str) -> Result:
    if id not in inspection.records.experiments:
        raise Refusal(
            f"{id} is not finished, and only a whole run has a verdict.",
            f"See `apex experiment status {id}`.",
        )
    repository = inspection.repository
    record = repository.read_record("experiment", id)
    verdict, problem = recomputed(record)
    if problem or verdict is None:
        raise Refusal(f"{id} cannot be trusted: {problem}.", "Restore its record from git.")
    filed = (added["id"] for change in inspection.records.changes.values() for added in change["records"])
    selections = filter(None, map(inspection.records.selections.get, filed))
    chosen = [selection["variant"] for selection in selections if selection["experiment"] == id]
    # One person has one say on a case and round, also where they rated it on two branches.
    ratings = {(it.reviewer, it.rating.case, it.rating.round): it for it in _ratings(inspection, id)}
    return Result(repository.path_of("experiment", id), record, verdict, chosen, tuple(ratings.values()))


def case_of(result: Result, name: str) -> dict[str, Any]:
    cases: dict[str, dict[str, Any]] = {case["id"]: case for case in result.record["cases"]}
    if name not in cases:
        names = one_line(", ".join(cases), 300)
        raise ApexError(f"{result.record['id']} has no case '{one_line(name, 80)}'.", f"Use one of: {names}")
    return cases[name]


def status_of(inspection: Inspection, id: str) -> RunStatus:
    repository = inspection.repository
    if id in inspection.records.experiments:
        record = repository.read_record("experiment", id)
        counts = {name: {key: variant[key] for key in COUNTS} for name, variant in record["variants"].items()}
        sizes = len(record["trials"]), len(counts) * len(record["cases"]) * record["design"]["rounds"]
        ended = record["verdict"], record["winner"], repository.path_of("experiment", id)
        return RunStatus(
            id, record["subject"]["name"], record["hypothesis"], "finished", *sizes, counts, *ended
        )
    note = next(note for note in _unfinished(inspection) if note.id == id)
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
    if state == "waiting" and run_folders.has_new_answers(folder):
        return progress._replace(state="answered", reason="It has answers to go on with.")
    return progress._replace(reason=run.ending.reason, remedy=run.ending.remedy)


def _ratings(inspection: Inspection, experiment: str) -> Iterator[FiledRating]:
    for id in (id for id, it in inspection.records.reviews.items() if it["experiment"] == experiment):
        review = inspection.repository.read_record("review", id)
        for given in review["ratings"]:
            rating = Rating(*(given[key] for key in Rating._fields))
            yield FiledRating(id, review["reviewer"], review["blind"], review["relayed_by"], rating)


def _unfinished(inspection: Inspection) -> list[RunNote]:
    notes = run_folders.unfiled(inspection.repository.worktree)
    return [note for note in notes if note.id not in inspection.records.experiments]


def _is_current(inspection: Inspection, note: RunNote, results: list[str]) -> bool:
    """Whether the run is going, or was last started after the newest result was filed."""
    repository = inspection.repository
    changes = (
        inspection.records.added_by.get(repository.path_of("experiment", results[0])) if results else None
    )
    filed = datetime.fromisoformat(changes[0]["at"]).timestamp() if changes else 0
    folder = run_folders.folder_of(repository.worktree, note.id)
    return run_folders.last_started(folder) > filed or journal.is_running(folder)


def _newest_first(inspection: Inspection) -> list[str]:
    records = inspection.records
    filed = (added["id"] for change in reversed(records.changes.values()) for added in change["records"])
    return list(dict.fromkeys([*(id for id in filed if id in records.experiments), *records.experiments]))
