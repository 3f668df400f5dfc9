"""The bundles that runs wait on, as a person may see them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.human_queue.prompts import Bundle
from apex_refinery.engine.human_queue.queue import Queue
from apex_refinery.engine.scheduler.history import read_run
from apex_refinery.experiments.reports import find_run
from apex_refinery.repository import run_folders
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import open_workspace


class BundleItem(Struct):
    label: str
    """A variant's name, or in a blind group a number."""
    prompt: str
    options: tuple[str, ...]
    sets: dict[str, Any] = {}
    """The fields of a form, with their types. The answer is then a JSON object."""


class Respondent(Struct):
    by: str
    relayed_by: str | None


class BundleView(Struct):
    """Nothing in a blind one tells which variant asks what."""

    id: str
    experiment: str
    key: str
    case: str
    round: int
    visit: int
    blind: bool
    assignees: tuple[str, ...]
    voters: int
    answered_by: list[Respondent]
    prompts_differ: bool
    items: list[BundleItem]

    @property
    def is_open(self) -> bool:
        return len(self.answered_by) < self.voters


def open_groups(folder: Path, typed: str | None, notify: Notify) -> list[BundleView]:
    """Of one run, or with None of all."""
    with open_workspace(folder, notify) as workspace:
        worktree = workspace.repository.worktree
        runs = [find_run(workspace, typed)] if typed else [it.id for it in run_folders.unfiled(worktree)]
        return [group for run in runs for group in _open_in(worktree, run)]


def group(folder: Path, id: str, notify: Notify) -> BundleView:
    with open_workspace(folder, notify) as workspace:
        return as_group(*find_bundle(workspace.repository.worktree, id))


def find_bundle(worktree: Worktree, id: str) -> tuple[str, Bundle]:
    """With the id of its run."""
    is_id = re.fullmatch(r"ASK-[0-9a-f]+", id)
    for path in worktree.state_dir.glob(f"runs/*/bundles/{id}.json") if is_id else ():
        return path.parents[1].name, Queue(path.parents[1]).bundle(id)
    raise ApexError(f"No bundle is called '{one_line(id, 80)}'.", "`apex experiment answer` lists them.")


def as_group(run: str, bundle: Bundle) -> BundleView:
    first = bundle.prompts[0]
    items = [
        BundleItem(name, it.text, it.options, it.sets or {})
        for name, it in zip(bundle.labels, bundle.prompts, strict=True)
    ]
    place = (first.key, first.case, first.round, first.visit, first.blind, first.assignees)
    respondents = [Respondent(it.by, it.relayed_by) for it in bundle.responses]
    prompts_differ = len({(it.prompt, it.options) for it in items}) > 1
    return BundleView(bundle.id, run, *place, bundle.voters, respondents, prompts_differ, items)


def is_stopped(run_folder: Path) -> bool:
    run = read_run(run_folder)
    return run is None or run.ending.state in ("stopped", "finished")


def _open_in(worktree: Worktree, run: str) -> Iterator[BundleView]:
    folder = run_folders.folder_of(worktree, run)
    unanswered = [bundle for bundle in Queue(folder).bundles() if not bundle.is_answered]
    if unanswered and not is_stopped(folder):
        yield from (as_group(run, bundle) for bundle in unanswered)
