"""A person's answers and picks, passed on by an agent. Each is recorded as relayed by it."""

from pathlib import Path

from apex_refinery.experiments import answers
from apex_refinery.mcp.delegation import experiments
from apex_refinery.repository.session import Notify


def relay_answers(folder: Path, id: str, submission: answers.Submission, notify: Notify) -> answers.Answered:
    assert submission.relayed_by
    return answers.answer(folder, id, submission, notify, _resume_within_the_allowance)


def _resume_within_the_allowance(run_folder: Path, root: Path, notify: Notify) -> None:
    """A run that a person started is theirs to resume."""
    experiments.start(root, run_folder.name, {}, None, notify)
