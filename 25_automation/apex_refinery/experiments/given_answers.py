"""What people answered, for bundles that need no more answers. Until then, nobody sees another's."""

from apex_refinery.common.structs import Struct
from apex_refinery.engine.human_queue.prompts import Bundle, Vote
from apex_refinery.engine.human_queue.queue import Queue
from apex_refinery.experiments.bundles import BundleView, as_group
from apex_refinery.repository import run_folders
from apex_refinery.repository.git import Worktree


class BundleWithAnswers(Struct):
    group: BundleView
    answers: dict[str, list[Vote]]
    """By the items' labels. Empty while the bundle is open."""


def with_answers(run: str, bundle: Bundle) -> BundleWithAnswers:
    answers: dict[str, list[Vote]] = {}
    for response in bundle.responses if bundle.is_answered else ():
        for label, it in zip(bundle.labels, response.answers, strict=True):
            answers.setdefault(label, []).append(
                Vote(it.answer, it.comment, response.by, response.relayed_by)
            )
    return BundleWithAnswers(as_group(run, bundle), answers)


def answered_groups(worktree: Worktree, run: str) -> list[BundleView]:
    asked = Queue(run_folders.folder_of(worktree, run)).bundles()
    return [as_group(run, it) for it in asked if it.is_answered]
