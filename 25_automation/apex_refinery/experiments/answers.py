"""Taking one person's answers to a bundle, and resuming the run that waits on it."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

from apex_refinery.changes.proposals.request import clean_text
from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.human_queue.forms import read_form
from apex_refinery.engine.human_queue.prompts import Bundle, BundleResponse, HumanAnswer
from apex_refinery.engine.human_queue.queue import Queue
from apex_refinery.engine.scheduler.history import read_run
from apex_refinery.engine.values import digest
from apex_refinery.experiments import bundles, detached_run, runs
from apex_refinery.experiments.bundles import BundleItem, BundleView
from apex_refinery.repository import run_folders
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import open_workspace

# Stands for every item, where all their prompts are the same.
EVERY_ITEM = "all"


class Submission(Struct):
    answers: Mapping[str, HumanAnswer]
    """By the items' labels."""
    by: str | None = None
    """None for the git identity."""
    relayed_by: str | None = None
    idempotency_key: str | None = None


class Answered(Struct):
    id: str
    experiment: str
    created: bool
    """False where this submission had been counted before."""
    voters_needed: int
    resumed: bool


# Takes the run's folder and the git root.
Resume = Callable[[Path, Path, Notify], None]


def resume_as_started(run_folder: Path, root: Path, notify: Notify) -> None:
    options = run_folders.kept_options(run_folder, runs.RunOptions)
    start = runs.prepare_start(root, run_folder.name, {}, options, notify)
    if start.plan:
        detached_run.detach(start, options, notify)


def answer(
    folder: Path, id: str, submission: Submission, notify: Notify, resume: Resume | None = resume_as_started
) -> Answered:
    """The answers are kept even where the run cannot go on."""
    with open_workspace(folder, notify, to_write=True) as workspace:
        worktree = workspace.repository.worktree
        run, bundle = bundles.find_bundle(worktree, id)
        run_folder, group = run_folders.folder_of(worktree, run), bundles.as_group(run, bundle)
        response = _response(group, submission, worktree.author())
        if created := not _was_counted(response, bundle, Queue(run_folder)):
            _require_open(group, response, run_folder)
            Queue(run_folder).save(bundle.replace(responses=(*bundle.responses, response)))
    resumed = False
    if resume and _can_resume(run_folder):
        try:
            resume(run_folder, worktree.root, notify)
            resumed = True
        except ApexError as error:
            notify(f"The answers are kept, but {run} cannot go on. {error.message} {error.remedy}")
    return Answered(id, run, created, group.voters - len(group.answered_by) - created, resumed)


def _can_resume(run_folder: Path) -> bool:
    run = read_run(run_folder)
    return bool(
        run and run.ending.state in ("waiting", "interrupted") and run_folders.has_new_answers(run_folder)
    )


def _response(group: BundleView, submission: Submission, identity: str | None) -> BundleResponse:
    """Whoever enters another person's answer has relayed it."""
    named = one_line(clean_text(submission.by or ""), 200)
    is_own = not named or _is_called(identity or "", named)
    if not (by := identity if is_own else named):
        raise ApexError("It is not known who answers.", "Set git's user.name and user.email, or give a name.")
    relayed_by = submission.relayed_by or (None if is_own else identity or "someone unnamed")
    key = None if submission.idempotency_key is None else digest(submission.idempotency_key)
    answers = tuple(_checked(item, given) for item, given in _for_each_item(group, submission.answers))
    return BundleResponse(
        redact(by), relayed_by and one_line(redact(relayed_by), 200), answers, key, time.time()
    )


def _for_each_item(
    group: BundleView, given: Mapping[str, HumanAnswer]
) -> list[tuple[BundleItem, HumanAnswer]]:
    labels = [item.label for item in group.items]
    remedy = f"Answer each of: {', '.join(labels)}."
    if given.keys() == {EVERY_ITEM} and labels != [EVERY_ITEM]:
        if group.prompts_differ:
            raise Refusal("The prompts differ, so one answer cannot stand for all.", remedy)
        given = dict.fromkeys(labels, given[EVERY_ITEM])
    for stray in given.keys() - labels:
        raise ApexError(f"{group.id} has no item '{one_line(stray, 40)}'.", remedy)
    if lacking := [label for label in labels if label not in given]:
        raise ApexError(f"There is no answer for {', '.join(lacking)}. Nothing was kept.", remedy)
    return [(item, given[item.label]) for item in group.items]


def _checked(item: BundleItem, given: HumanAnswer) -> HumanAnswer:
    said, comment = clean_text(given.answer), clean_text(given.comment)
    if max(len(said), len(comment)) > limits.ANSWER_CHARACTERS:
        raise ApexError(
            f"The answer for {item.label} passes {limits.ANSWER_CHARACTERS:,} characters.", "Shorten it."
        )
    if item.options and said not in item.options:
        remedy = f"Use one of: {', '.join(item.options)}."
        raise ApexError(f"'{one_line(said, 40)}' is no option of {item.label}.", remedy)
    if not said:
        raise ApexError(f"The answer for {item.label} is empty.", "Write one.")
    if item.sets:
        try:
            read_form(item.sets).values_typed(redact(said))
        except ValueError as error:
            remedy = (
                f"Write a JSON object with: {', '.join(f'{name} ({it})' for name, it in item.sets.items())}."
            )
            raise ApexError(f"The answer for {item.label} does not fit its form: {error}.", remedy) from None
    return HumanAnswer(redact(said), redact(comment))


def _was_counted(response: BundleResponse, bundle: Bundle, queue: Queue) -> bool:
    key = response.idempotency_key
    for other in queue.bundles() if key else ():
        for earlier in (it for it in other.responses if it.idempotency_key == key):
            if (other.id, earlier.by, earlier.answers) != (bundle.id, response.by, response.answers):
                raise Refusal("This idempotency key was used for other answers.", "Use a new key.")
    for earlier in (it for it in bundle.responses if _is_same_person(it.by, response.by)):
        if earlier.answers != response.answers:
            raise Refusal(
                f"{earlier.by} has answered {bundle.id}, and an answer is final.", "Go on to the next."
            )
        return True
    return False


def _require_open(group: BundleView, response: BundleResponse, run_folder: Path) -> None:
    if not group.is_open:
        raise Refusal(f"{group.id} is answered.", "`apex experiment answer` lists those that are not.")
    if bundles.is_stopped(run_folder):
        raise Refusal(
            f"{group.experiment} was stopped.", f"Resume it: `apex experiment run {group.experiment}`."
        )
    if group.assignees and not any(_is_same_person(response.by, it) for it in group.assignees):
        raise Refusal(f"{group.id} is assigned to {', '.join(group.assignees)}.", "Only they may answer it.")


def _is_same_person(one: str, other: str) -> bool:
    return _is_called(one, other) or _is_called(other, one)


def _is_called(identity: str, name: str) -> bool:
    """`Name <address>` answers to the whole, and to either part."""
    own, _, address = identity.casefold().removesuffix(">").partition(" <")
    return bool(name) and name.casefold() in (identity.casefold(), own, address)
