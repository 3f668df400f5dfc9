"""How each skill is doing: its size, its cases, and what `apex test` has found on each model."""

from apex_refinery.changes.suite_coverage import Coverage
from apex_refinery.common.structs import Struct
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.suite_history import PastTest, history_of, last_results
from apex_refinery.repository.workspace import Workspace

_BYTES_PER_TOKEN = 4
_TREND_LENGTH = 12


class ModelResults(Struct):
    trend: list[PastTest]
    """The latest results on one runner and model, oldest first."""
    is_edited: bool
    """The skill has changed since the last one."""
    is_stale: bool
    """The runner now names another model."""

    @property
    def last(self) -> PastTest:
        return self.trend[-1]

    @property
    def is_current(self) -> bool:
        return not (self.is_edited or self.is_stale)


class SkillHealth(Struct):
    name: str
    path: str
    status: str
    """`recorded`, `changed`, `new` or `deleted`."""
    cases: int = 0
    tokens: int = 0
    """Of its instructions, estimated."""
    results: list[ModelResults] = []

    @property
    def condition(self) -> str:
        """A result on a model that its runner no longer names says nothing about today."""
        results = [it for it in self.results if not it.is_stale]
        if any(it.last.status != "passed" and not it.is_edited for it in results):
            return "failing"
        if not self.cases:
            return "no cases"
        return "passing" if results and all(it.is_current for it in results) else "untested"


CONDITIONS = ("failing", "untested", "passing", "no cases")


def health_of_all(workspace: Workspace) -> list[SkillHealth]:
    """Those that need attention come first."""
    coverage = Coverage(workspace)
    present = [health_of(workspace, it, coverage) for it in workspace.inventory.subjects.values()]
    gone = (it for it in workspace.drifts if not (it.subject or it.is_attached))
    skills = [*present, *(SkillHealth(it.name, it.path, "deleted") for it in gone)]
    return sorted(skills, key=lambda it: (CONDITIONS.index(it.condition), it.name.casefold(), it.path))


def health_of(workspace: Workspace, subject: Subject, coverage: Coverage) -> SkillHealth:
    inventory, accepted = workspace.inventory, workspace.accepted.get(subject.path)
    status = "new" if not accepted else "recorded" if accepted.settles_on(subject.digest) else "changed"
    history, results = history_of(workspace.repository.worktree, subject.path), []
    for last in last_results(history):
        same = [it for it in history if (it.runner, it.model) == (last.runner, last.model)]
        trend = same[:_TREND_LENGTH][::-1]
        results.append(ModelResults(trend, last.digest != subject.digest, coverage.is_stale(last)))
    text = workspace.repository.root / inventory.instructions(subject)
    tokens = text.stat().st_size // _BYTES_PER_TOKEN if text.is_file() else 0
    return SkillHealth(
        inventory.name(subject), subject.path, status, coverage.of(subject).cases, tokens, results
    )
