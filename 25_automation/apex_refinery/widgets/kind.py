"""A widget as a kind of subject. Records treat its accepted instructions as an instruction file."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apex_refinery.common import layout
from apex_refinery.repository.subjects.skill_kinds import InstructionFile

if TYPE_CHECKING:
    from apex_refinery.common.findings import Finding
    from apex_refinery.repository.git import Worktree
    from apex_refinery.repository.repository import Repository
    from apex_refinery.repository.session import Notify


class WidgetKind(InstructionFile):
    name = default_runner = "widget"
    deployer = "apex_refinery.widgets.deployment:deploy"
    experiment_hooks = "apex_refinery.widgets.experiment_hooks:HOOKS"

    def claims(self, repository: Repository, path: str) -> bool:
        return path.startswith(f"{repository.at(layout.WIDGETS)}/") and path.endswith(".md")

    def drift(
        self, repository: Repository, base: Repository, paths: Iterable[str]
    ) -> Iterator[tuple[str, Finding]]:
        for path in paths if _has_widgets(base) else ():
            from apex_refinery.widgets.drift import differences

            yield from ((path, found) for found in differences(repository, path, base))

    def recover(self, worktree: Worktree, notify: Notify) -> None:
        notes = worktree.state_dir / layout.WIDGET_NOTES
        if notes.is_dir() and any(notes.iterdir()):
            from apex_refinery.widgets.patches import recover_all

            recover_all(worktree, notify)

    def runners(self, repository: Repository) -> dict[str, dict[str, Any]]:
        return {"widget": {"kind": "widget"}} if _has_widgets(repository) else {}

    def helper_files(self, repository: Repository) -> list[Path]:
        from apex_refinery.widgets.environments import helper_files

        return helper_files(repository)


def _has_widgets(repository: Repository) -> bool:
    return (repository.root / repository.at(layout.WIDGETS)).is_dir()


WIDGET = WidgetKind()
