"""Telling a person's files from an agent's. No tool commits a command, so a committed one is a person's."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from apex_refinery.changes import case_sets
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.errors import Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.paths import relative
from apex_refinery.common.text import one_line
from apex_refinery.engine.case_formats.reader import read_cases
from apex_refinery.engine.cases.case import FIXTURES, PLAYER, Case
from apex_refinery.engine.cases.discovery import own_case_files
from apex_refinery.engine.values import digest
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.workspace import Workspace
from apex_refinery.widgets.environments import helper_files


def require_inside(root: Path, path: Path) -> None:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root) or ".git" in map(str.lower, real.relative_to(root).parts):
        raise Refusal(
            f"{one_line(str(path), 200)} leads outside the working tree at {root}.", "Use a path inside it."
        )


def uncommitted(worktree: Worktree, paths: Iterable[Path], *, ignored: bool = False) -> list[str]:
    """The files at or below `paths` that differ from HEAD."""
    places = [relative(path.resolve(), worktree.root) for path in paths]
    return [row[3:] for row in worktree.status(places, ignored=ignored)]


def require_committed_settings(workspace: Workspace) -> None:
    repository = workspace.repository
    if uncommitted(repository.worktree, [repository.root / SETTINGS], ignored=True):
        raise Refusal(
            f"{SETTINGS} has uncommitted changes, and it sets what an agent may run.",
            "Ask the user to review and commit it.",
        )
    helpers = helper_files(repository)
    for path in uncommitted(repository.worktree, helpers, ignored=True) if helpers else ():
        raise Refusal(
            f"{path} is not committed, and a widget's helper would run it with the user's access.",
            "Ask the user to review and commit it.",
        )


def require_own_cases_inside(workspace: Workspace, target: Target) -> None:
    root, subject = workspace.repository.root, target.subject
    for path in own_case_files(root / subject.prefix) if subject and subject.kind == "skill" else ():
        require_inside(root, path)


def require_committed_commands(
    workspace: Workspace, target: Target, cases: Sequence[Case], files: Sequence[Path] = ()
) -> None:
    """`files` are the experiment's case files, if it names any."""
    commanding = [case for case in cases if any(_powers(case))]
    committed = set(_committed_powers(workspace, target, files)) if commanding else set()
    for case in (it for it in commanding if not committed.issuperset(_powers(it))):
        raise Refusal(
            f"The case {one_line(case.id, 80)} runs a command or sets an agent's tools and limits, "
            "and it does not come from a case file whose folder is committed.",
            "Use another check, or ask the user to review the case and commit it.",
        )


def _powers(case: Case) -> Iterator[str]:
    """A hash of each thing in a case that is more than text."""
    yield from (digest([it.value, it.options]) for it in case.checks if it.type == "command")
    if any(value for key, value in case.agent.items() if key not in (FIXTURES, PLAYER)):
        yield digest(case.agent)


def _committed_powers(workspace: Workspace, target: Target, files: Sequence[Path]) -> Iterator[str]:
    repository = workspace.repository
    for held in case_sets.on_record(workspace, target):
        record = repository.root / repository.path_of("case", held.origin)
        if any(_powers(held.case)) and not uncommitted(repository.worktree, [record], ignored=True):
            yield from _powers(held.case)
    own = {repository.root / held.origin for held in case_sets.in_own_files(workspace, target)}
    for path in (*own, *files):
        cases = read_cases(path, skill=target.name)
        if _is_committed(repository.worktree, path, cases):
            yield from (power for case in cases for power in _powers(case))


def _is_committed(worktree: Worktree, path: Path, cases: Sequence[Case]) -> bool:
    """A case file draws on the files beside it, and ignoring a script must not hide it."""
    folder = path if path.is_dir() else path.parent
    scripts = {name for case in cases for check in case.checks for name in check.options.get("files", ())}
    named = [path, *(folder / name for name in scripts)]
    return not (uncommitted(worktree, [folder]) or uncommitted(worktree, named, ignored=True))
