"""The files that an agent's run may read, and so send to a model: those that git would share anyway."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any

from apex_refinery.changes import case_sets
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.text import one_line
from apex_refinery.engine.case_formats.reader import read_cases
from apex_refinery.mcp.delegation import provenance
from apex_refinery.repository.git import GitFailed, Worktree, nul_split
from apex_refinery.repository.workspace import Workspace

_OPENED: ContextVar[list[Path] | None] = ContextVar("opened", default=None)


def require_shared(worktree: Worktree, paths: Iterable[Path]) -> None:
    """Each path must be in the working tree, and must not be a file that git ignores."""
    files = []
    for path in paths:
        if "\0" in str(path):
            raise ApexError("A path holds a NUL character.", "Remove it.")
        provenance.require_inside(worktree.root, path)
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
    worktree = workspace.repository.worktree
    provenance.require_own_cases_inside(workspace, target)
    _require_committed_ignore_rules(worktree)
    readings: list[Callable[[], object]] = [
        lambda: list(case_sets.in_own_files(workspace, target)),
        *(partial(read_cases, path, skill=target.name) for path in files),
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
                provenance.COMMIT_IT,
            )


def _ignores_less(worktree: Worktree, name: str) -> bool:
    path, committed = worktree.root / name, []
    with suppress(GitFailed):
        committed = _rules_in(worktree.git("cat-file", "blob", f"HEAD:{name}"))
    if not provenance.uncommitted(worktree, [path], ignored=True) and not path.is_symlink():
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
