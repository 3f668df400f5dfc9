"""Code that runs with the user's access, or is handed a key, must be a person's: that is, committed."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from apex_refinery.common.errors import Refusal
from apex_refinery.common.node import Node
from apex_refinery.engine.cases.checks import read_command
from apex_refinery.engine.cases.discovery import is_case_material
from apex_refinery.engine.preparation import Experiment
from apex_refinery.mcp.delegation.provenance import uncommitted
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace

_COMMIT_IT = "Ask the user to review and commit it."


def require_committed_for_tests(workspace: Workspace, subject: Subject) -> None:
    for path in _uncommitted_code(workspace, subject):
        raise Refusal(f"{path} is not committed, and the tests could run it.", _COMMIT_IT)


def require_committed_for_keys(workspace: Workspace, subject: Subject, experiment: Experiment) -> None:
    """A `command` runner hands its `secret_env` to whatever it runs."""
    spec = experiment.spec
    keyed = [it for it in (spec.runner, spec.judge, spec.player) if it and it.get("secret_env")]
    if not keyed:
        return
    scripts = (path for runner in keyed for path in _uncommitted_scripts(workspace, runner))
    for path in (*scripts, *_uncommitted_code(workspace, subject)):
        raise Refusal(f"{path} is not committed, and the runner could hand it a key.", _COMMIT_IT)
    standing = as_it_stands(workspace.inventory, subject).files
    for variant in experiment.variants.values():
        for name in (it for it, data in variant.files.items() if data != standing.get(it)):
            if not _is_text(name) and name != variant.instructions_file:
                raise Refusal(
                    f"A variant changes {name}, and the runner could hand it a key.",
                    "Use a runner with no `secret_env`. A person can run it with `apex experiment run`.",
                )


def _is_text(name: str) -> bool:
    return name.endswith(".md") or (name.endswith(".json") and is_case_material(name))


def _uncommitted_code(workspace: Workspace, subject: Subject) -> Iterator[str]:
    """Only prose and cases may be the agent's. A link stands for the file that it leads to."""
    worktree, prefix = workspace.repository.worktree, subject.prefix
    changed = uncommitted(worktree, [worktree.root / subject.path])
    yield from (path for path in changed if not _is_text(path.removeprefix(prefix)))
    own = (worktree.root / prefix / it for it in as_it_stands(workspace.inventory, subject).files)
    linked = [it for it in own if it.suffix != ".md" and Path(os.path.realpath(it)) != it]
    yield from uncommitted(worktree, linked, ignored=True) if linked else ()


def _uncommitted_scripts(workspace: Workspace, runner: Mapping[str, Any]) -> Iterator[str]:
    """The files that its command names, and all that it may read besides."""
    worktree, options = workspace.repository.worktree, Node(dict(runner))
    named = [
        it for word in read_command(options.get("command")) if os.path.isfile(it := worktree.root / word)
    ]
    readable = [worktree.root / os.path.expanduser(it) for it in options.get("readable").texts()]
    inside = [it for it in (*named, *readable) if it.resolve().is_relative_to(worktree.root)]
    yield from (it for it in uncommitted(worktree, inside) if not _is_text(it)) if inside else ()
