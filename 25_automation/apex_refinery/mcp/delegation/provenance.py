"""Telling a person's files from an agent's. No tool commits a command, so a committed one is a person's.

Code that runs with the user's access, or is given a key, must therefore be committed.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from apex_refinery.changes import case_sets
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.errors import Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.paths import relative
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import Texts, parse
from apex_refinery.engine.case_formats.reader import read_cases
from apex_refinery.engine.cases.case import FIXTURES, PLAYER, Case
from apex_refinery.engine.cases.discovery import is_case_material, own_case_files
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.check_types.table import type_of
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.values import digest
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace
from apex_refinery.widgets.environments import helper_files

COMMIT_IT = "Ask the user to review and commit it."


def require_inside(root: Path, path: Path) -> None:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(root) or ".git" in map(str.lower, real.relative_to(root).parts):
        raise Refusal(
            f"{one_line(str(path), 200)} leads outside the working tree at {root}.", "Use a path inside it."
        )


def uncommitted(worktree: Worktree, paths: Iterable[Path], *, ignored: bool = False) -> list[str]:
    """The files at or below `paths` that differ from HEAD."""
    places = [relative(path.resolve(), worktree.root) for path in paths]
    return [row[3:] for row in worktree.status(places, ignored=ignored)] if places else []


def require_committed(worktree: Worktree, paths: Iterable[Path], why: str, *, ignored: bool = False) -> None:
    for path in uncommitted(worktree, paths, ignored=ignored):
        raise _not_committed(path, why)


def _not_committed(path: str, why: str) -> Refusal:
    return Refusal(f"{path} is not committed, and {why}.", COMMIT_IT)


def require_committed_settings(workspace: Workspace) -> None:
    repository = workspace.repository
    if uncommitted(repository.worktree, [repository.root / SETTINGS], ignored=True):
        raise Refusal(f"{SETTINGS} has uncommitted changes, and it sets what an agent may run.", COMMIT_IT)
    why = "a widget's helper would run it with the user's access"
    require_committed(repository.worktree, helper_files(repository), why, ignored=True)


def require_own_cases_inside(workspace: Workspace, target: Target) -> None:
    root, subject = workspace.repository.root, target.subject
    for path in own_case_files(root / subject.prefix) if subject and subject.kind == "skill" else ():
        require_inside(root, path)


def require_committed_commands(
    workspace: Workspace, target: Target, cases: Sequence[Case], files: Sequence[Path] = ()
) -> None:
    """`files` are the experiment's case files, if it names any."""
    privileged = [case for case in cases if any(_privileges(case))]
    committed = set(_committed_privileges(workspace, target, files)) if privileged else set()
    for case in (it for it in privileged if not committed.issuperset(_privileges(it))):
        raise Refusal(
            f"The case {one_line(case.id, 80)} runs a command or sets an agent's tools and limits, "
            "and it does not come from a case file whose folder is committed.",
            "Use another check, or ask the user to review the case and commit it.",
        )


def _privileges(case: Case) -> Iterator[str]:
    """A hash of each command that the case runs, and of its settings for an agent's tools and limits."""
    yield from (digest([it.value, it.options]) for it in case.checks if type_of(it).runs_code)
    if any(value for key, value in case.agent.items() if key not in (FIXTURES, PLAYER)):
        yield digest(case.agent)


def _committed_privileges(workspace: Workspace, target: Target, files: Sequence[Path]) -> Iterator[str]:
    repository = workspace.repository
    for stored in case_sets.on_record(workspace, target):
        record = repository.root / repository.path_of("case", stored.origin)
        if any(_privileges(stored.case)) and not uncommitted(repository.worktree, [record], ignored=True):
            yield from _privileges(stored.case)
    own = {repository.root / stored.origin for stored in case_sets.in_own_files(workspace, target)}
    for path in (*own, *files):
        cases = read_cases(path, skill=target.name)
        if _is_committed(repository.worktree, path, cases):
            yield from (it for case in cases for it in _privileges(case))


def _is_committed(worktree: Worktree, path: Path, cases: Sequence[Case]) -> bool:
    """A case file can use the files beside it. The scripts that it names count even if git ignores them."""
    folder = path if path.is_dir() else path.parent
    scripts = {name for case in cases for check in case.checks for name in check.options.get("files", ())}
    named = [path, *(folder / name for name in scripts)]
    return not (uncommitted(worktree, [folder]) or uncommitted(worktree, named, ignored=True))


def require_committed_for_tests(workspace: Workspace, subject: Subject) -> None:
    for path in _uncommitted_code(workspace, subject):
        raise _not_committed(path, "the tests could run it")


def require_committed_for_keys(workspace: Workspace, subject: Subject, experiment: Experiment) -> None:
    """A `command` runner hands its `secret_env` to whatever it runs."""
    spec = experiment.spec
    keyed = [it for it in (spec.runner, spec.judge, spec.player) if it and it.get("secret_env")]
    if not keyed:
        return
    scripts = (path for runner in keyed for path in _uncommitted_scripts(workspace, runner))
    for path in (*scripts, *_uncommitted_code(workspace, subject)):
        raise _not_committed(path, "the runner could hand it a key")
    standing = as_it_stands(workspace.inventory, subject).files
    for variant in experiment.variants.values():
        for name in (it for it, data in variant.files.items() if data != standing.get(it)):
            if not _is_prose_or_case(name) and name != variant.instructions_file:
                raise Refusal(
                    f"A variant changes {name}, and the runner could hand it a key.",
                    "Use a runner with no `secret_env`. A person can run it with `apex experiment run`.",
                )


def _is_prose_or_case(name: str) -> bool:
    return name.endswith(".md") or (name.endswith(".json") and is_case_material(name))


def _uncommitted_code(workspace: Workspace, subject: Subject) -> Iterator[str]:
    """Only prose and cases may be the agent's. A link stands for the file that it leads to."""
    worktree, prefix = workspace.repository.worktree, subject.prefix
    changed = uncommitted(worktree, [worktree.root / subject.path])
    yield from (path for path in changed if not _is_prose_or_case(path.removeprefix(prefix)))
    own = (worktree.root / prefix / it for it in as_it_stands(workspace.inventory, subject).files)
    linked = [it for it in own if it.suffix != ".md" and Path(os.path.realpath(it)) != it]
    yield from uncommitted(worktree, linked, ignored=True)


def _uncommitted_scripts(workspace: Workspace, runner: Mapping[str, Any]) -> Iterator[str]:
    """The files that its command names, and all that it may read besides."""
    worktree, command = workspace.repository.worktree, read_command(runner.get("command"), "command")
    named = [it for word in command if os.path.isfile(it := worktree.root / word)]
    stated = parse(runner.get("readable"), Texts | None, "readable") or ()
    readable = [worktree.root / os.path.expanduser(it) for it in stated]
    inside = [it for it in (*named, *readable) if it.resolve().is_relative_to(worktree.root)]
    yield from (it for it in uncommitted(worktree, inside) if not _is_prose_or_case(it))
