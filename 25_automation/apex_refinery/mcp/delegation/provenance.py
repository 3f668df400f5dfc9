"""Which files an agent's run may use, judged by their state in git.

It may read, and so send to a model, only what git would share anyway. Code that gets the user's access or a
key must be committed: no tool commits a command, so a committed one is a person's.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any

from apex_refinery.changes import case_sets
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.layout import SETTINGS
from apex_refinery.common.paths import relative
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import Texts, parse
from apex_refinery.engine.case_formats.reader import read_entries
from apex_refinery.engine.cases.case import DEFAULTS, FIXTURES, PLAYER, PROCESS_INPUT, Case
from apex_refinery.engine.cases.discovery import is_case_material
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.check_types.table import type_of
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.values import digest
from apex_refinery.repository.git import GitFailed, Worktree, nul_split
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.case_files import case_paths
from apex_refinery.repository.subjects.kinds import KINDS
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

_OPENED: ContextVar[list[Path] | None] = ContextVar("opened", default=None)
_COMMIT_IT = "Ask the user to review and commit it."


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
    return Refusal(f"{path} is not committed, and {why}.", _COMMIT_IT)


def require_committed_settings(workspace: Workspace) -> None:
    repository = workspace.repository
    if uncommitted(repository.worktree, [repository.root / SETTINGS], ignored=True):
        raise Refusal(f"{SETTINGS} has uncommitted changes, and it sets what an agent may run.", _COMMIT_IT)
    helpers = [it for kind in KINDS.values() for it in kind.helper_files(repository)]
    why = "a widget's helper would run it with the user's access"
    require_committed(repository.worktree, helpers, why, ignored=True)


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
    if any(
        value for key, value in case.agent.items() if key not in (DEFAULTS, FIXTURES, PLAYER, PROCESS_INPUT)
    ):
        yield digest(case.agent)


def _committed_privileges(workspace: Workspace, target: Target, files: Sequence[Path]) -> Iterator[str]:
    repository = workspace.repository
    for stored in case_sets.on_record(workspace, target):
        record = repository.root / repository.path_of("case", stored.origin)
        if any(_privileges(stored.case)) and not uncommitted(repository.worktree, [record], ignored=True):
            yield from _privileges(stored.case)
    own = {repository.root / stored.origin for stored in case_sets.in_own_files(workspace, target).cases}
    for path in (*own, *files):
        cases = [it for it in read_entries(path, skill=target.name) if isinstance(it, Case)]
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


def require_shared(worktree: Worktree, paths: Iterable[Path]) -> None:
    """Each path must be in the working tree, and must not be a file that git ignores."""
    files = []
    for path in paths:
        if "\0" in str(path):
            raise ApexError("A path holds a NUL character.", "Remove it.")
        require_inside(worktree.root, path)
        if os.path.isfile(path):
            files.append(Path(os.path.realpath(path)).relative_to(worktree.root).as_posix())
    listed = set(_listed(worktree, "--cached", "--others")) if files else set()
    for name in (it for it in files if it not in listed):
        raise Refusal(
            f"git ignores {one_line(name, 200)}, so an agent's run may not read it.",
            "Use a file that git would commit. A person can run it with `apex experiment run`.",
        )


def require_shared_cases(
    workspace: Workspace, target: Target, files: Sequence[Path] = (), proposals: Iterable[str] = ()
) -> None:
    """Covers the subject's own cases, those in `files`, and the regression tests of `proposals`."""
    worktree, subject = workspace.repository.worktree, target.subject
    for path in case_paths(workspace.inventory, subject, worktree.root) if subject else ():
        require_inside(worktree.root, path)
    _require_committed_ignore_rules(worktree)
    readings: list[Callable[[], object]] = [
        partial(case_sets.in_own_files, workspace, target),
        *(partial(read_entries, path, skill=target.name) for path in files),
        *(partial(case_sets.regression_cases, workspace, target, id, []) for id in proposals),
    ]
    require_shared(worktree, {path for read in readings for path in _opened_by(read)})


def _opened_by(read: Callable[[], object]) -> list[Path]:
    """Each case format names files in its own ways, so this watches which files the reader opens."""
    _install_audit_hook()
    with suppress(ApexError):
        read()  # So that late imports and caches are not taken for a case's files.
    opened: list[Path] = []
    token = _OPENED.set(opened)
    try:
        with suppress(ApexError):
            read()
    finally:
        _OPENED.reset(token)
    return opened


@cache
def _install_audit_hook() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _OPENED.get()) is not None and not isinstance(arguments[0], int):
            opened.append(Path(os.fsdecode(arguments[0])))

    sys.addaudithook(note)


def _require_committed_ignore_rules(worktree: Worktree) -> None:
    """Otherwise an agent could first have git stop ignoring a file."""
    folders = {folder for name in _listed(worktree, "--others") for folder in Path(name).parents}
    rules = {(folder / ".gitignore").as_posix() for folder in folders}
    tracked = rules.intersection(_listed(worktree, "--cached"))
    for name in sorted(it for it in rules if it in tracked or (worktree.root / it).is_file()):
        if _ignores_less(worktree, name):
            raise Refusal(
                f"An uncommitted change to {name} may have git ignore less, "
                "and that sets what an agent's run may read.",
                _COMMIT_IT,
            )


def _ignores_less(worktree: Worktree, name: str) -> bool:
    path, committed = worktree.root / name, []
    with suppress(GitFailed):
        committed = _rules_in(worktree.git("cat-file", "blob", f"HEAD:{name}"))
    if not uncommitted(worktree, [path], ignored=True) and not path.is_symlink():
        return False
    # git does not read a .gitignore that is a link.
    is_read = path.is_file() and not path.is_symlink()
    present = _rules_in(path.read_bytes().decode(errors="surrogateescape")) if is_read else []
    return [rule for rule in present if rule in committed or rule.startswith("!")] != committed


def _rules_in(text: str) -> list[str]:
    lines = (line.removesuffix("\r") for line in text.removeprefix("\ufeff").split("\n"))
    return [line for line in lines if line and not line.startswith("#")]


def _listed(worktree: Worktree, *which: str) -> list[str]:
    return nul_split(worktree.git("ls-files", "-z", "--exclude-standard", *which))
