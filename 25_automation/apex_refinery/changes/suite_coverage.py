"""How well each skill is tested: its cases, and what `apex test` last found."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

from apex_refinery.changes.case_sets import subject_cases
from apex_refinery.changes.proposals.targets import target_of
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, read_text
from apex_refinery.repository.subjects.case_files import cases_in_files
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.suite_history import PastTest, history_of, model_of
from apex_refinery.repository.workspace import Workspace


class SkillCoverage(Struct):
    cases: int
    """With those that cannot run."""
    result: str | None = None
    runner: str | None = None
    model: str | None = None
    tested_at: str | None = None
    age: str | None = None
    stale: bool = False
    """The runner now names another model."""
    edited: bool = False
    """The skill has changed since."""


class Coverage:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def of(self, subject: Subject) -> SkillCoverage:
        workspace = self._workspace
        if subject.path in self._may_have_records:
            suite = subject_cases(workspace, target_of(workspace, subject))
        else:
            suite = cases_in_files(workspace.inventory, subject)
        cases = len(suite.cases) + len(suite.left_out)
        last = next(iter(history_of(workspace.repository.worktree, subject.path)), None)
        if last is None:
            return SkillCoverage(cases)
        when = last.at.isoformat(timespec="seconds"), _age(last.at)
        is_edited = last.digest != subject.digest
        return SkillCoverage(
            cases, last.status, last.runner, last.model, *when, self.is_stale(last), is_edited
        )

    @cached_property
    def _may_have_records(self) -> set[str | None]:
        """Looking for one skill's cases on record reads every change, which is too slow to do for all."""
        records = self._workspace.records
        moved = (it.path for change in records.changes.values() for it in change.accepts if it.moved_from)
        return {*(it.subject.path for it in records.cases.values()), *moved} if records.cases else set()

    def is_stale(self, result: PastTest) -> bool:
        runner = self._in_file(result.runner) if result.is_file else result.runner
        settings = self._workspace.repository.settings
        if runner == "default" and runner not in settings.delegation.runners:
            runner = settings.experiments.get("runner")
        options = settings.delegation.runners.get(runner) if isinstance(runner, str) else runner
        return isinstance(options, Mapping) and model_of(options) != result.model

    def _in_file(self, path: str) -> object:
        with suppress(OSError, Unreadable, AttributeError):
            return yaml_io.load_as_spelled(read_text(self._workspace.repository.root / path)).get("runner")
        return None


def _age(at: datetime) -> str:
    seconds = (datetime.now(UTC) - at).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return count(int(seconds // length), unit)
    return "just now"
