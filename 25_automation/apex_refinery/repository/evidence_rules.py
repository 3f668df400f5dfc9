"""Whether a run counts as evidence. The repository decides that, and not whoever ran the experiment."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from apex_refinery.common import layout
from apex_refinery.common.text import count, listed
from apex_refinery.engine.verdicts.case_changes import CaseChange, harm, other_cases
from apex_refinery.engine.verdicts.suite_verdict import NO_HARM
from apex_refinery.repository import named_runners
from apex_refinery.repository.coverage import CaseCoverage, coverage_of, played_as
from apex_refinery.repository.named_runners import NamedRunners, Options
from apex_refinery.repository.subjects.kinds import kind_of
from apex_refinery.repository.subjects.sources import CommittedFiles
from apex_refinery.repository.suites import SuiteCase, distinct
from apex_refinery.repository.unrunnable import why_unrunnable
from apex_refinery.repository.variant_runs import ABSENT, UNFINISHED, RunSetup, VariantRun
from apex_refinery.repository.workspace import Workspace

WINS = ("better", "fixed")
# With fewer, a case that goes from always to never passing does not count as broken.
ROUNDS_TO_SHOW_HARM = 5


class EvidenceRules:
    """For one change of one subject. `added` are the cases that the change brings."""

    def __init__(self, workspace: Workspace, path: str, added: Sequence[SuiteCase] = ()) -> None:
        self._workspace, self._path = workspace, path
        # They guard the subject only after the change, so they may have run in any role.
        self._added = [it.replace(case=it.case.replace(role="normal")) for it in added]
        self._branch = workspace.presumed_branch
        self.suite = workspace.suites.of(path)
        self.named = NamedRunners.of(
            (self._branch.base.rules if self._branch else workspace.repository).settings
        )
        self._known = distinct([*added, *self.suite.cases])

    @cached_property
    def _required(self) -> list[SuiteCase]:
        """`check --base` cannot tell which of a branch's other cases came before this change."""
        standing = self.suite.from_base if self._workspace.base else self.suite.cases
        return distinct([*standing, *self._added])

    def coverage(self, setup: RunSetup) -> CaseCoverage:
        played = played_as(setup, self._known)
        if not setup.contents:  # A first-release result: the change's own cases are matched by id.
            ids = set(setup.design.cases)
            held = {it.content for it in self.suite.from_base}
            own = (it for it in self._added if it.case.id in ids and it.content not in held)
            played |= {it.content: [it.case.id] for it in own}
        subject = self._workspace.inventory.subjects.get(self._path)
        excuse = partial(why_unrunnable, subject=subject, named=self.named, used=setup.runners)
        coverage = coverage_of(setup, self._required, played, excuse)
        return coverage.replace(unrunnable=coverage.unrunnable | self.suite.unreadable)

    def is_named(self, role: str, options: Options) -> bool:
        subject = self._workspace.inventory.subjects.get(self._path)
        of_its_kind = kind_of(subject).runners(self._workspace.repository).values() if subject else ()
        return self.named.names(role, options) or (role == "runner" and options in of_its_kind)

    def objections_to_cases(self, setup: RunSetup) -> Iterator[str]:
        coverage = self.coverage(setup)
        if coverage.left_out and not setup.runs_checks:
            yield f"with {setup.design.grading} grading, the checks of the subject's cases do not run"
        elif coverage.left_out:
            share = f"{len(coverage.left_out):,} of the subject's {count(coverage.total, 'case')}"
            yield f"it leaves out {share} ({listed(coverage.left_out, 5)})"

    def objections_to_runners(self, setup: RunSetup, variant: str) -> Iterator[str]:
        if setup.is_tuned(variant):
            yield "the variant also differs in its model, settings or selector"
        whose = f"the base's {layout.SETTINGS}" if self._branch else layout.SETTINGS
        for role, options in setup.runners.items():
            if self.named.by_role[role] and not self.is_named(role, options):
                used = named_runners.describe(options)
                yield f"its {role}, {used}, is not one that {whose} names, with the same settings"
        baseline, model = setup.baseline, setup.runners["runner"].get("model")
        if self.named.by_role["runner"] and (baseline.settings or baseline.model not in (None, model)):
            yield f"its variants change the model or settings of the runner that {whose} names"
        for path in self._changed_scripts(setup):
            yield f"it ran with a {path} that is not the base's"

    def objections_to_attached(self, setup: RunSetup) -> Iterator[str]:
        for path, digest in setup.attached.items():
            present = self._workspace.attachments.now(path)
            if digest != (present.digest if present else ABSENT):
                yield f"it ran with a {path} that has changed since"

    def _base_scripts(self, setup: RunSetup) -> dict[str, str | None]:
        """For each path that the run's named runners mention, its hash in the base. None if it is no file."""
        named = [it for role, it in setup.runners.items() if self.named.names(role, it)]
        paths = [path for options in named for path in named_runners.script_paths(options)]
        if not (self._branch and paths):
            return {}
        files = CommittedFiles(self._workspace.repository.worktree, self._branch.base.merge_base, *paths)
        return {path: files.fingerprint(path) for path in paths}

    def _changed_scripts(self, setup: RunSetup) -> list[str]:
        at_base = self._base_scripts(setup)
        return [path for path, hash in setup.scripts.items() if at_base.get(path, hash) != hash]

    def _unstated_scripts(self, setup: RunSetup) -> Iterator[str]:
        """The first release recorded no scripts. Such a result counts only if the base already holds it."""
        if self._branch and self._branch.is_new("experiment", setup.id):
            for path, hash in self._base_scripts(setup).items():
                if hash and path not in setup.scripts:
                    yield f"it does not record which {path} it ran with, so it must be run again"

    def caveat(self, run: VariantRun) -> str | None:
        """Why this run, taken alone, does not count."""
        for objection in (
            *self.objections_to_runners(run.setup, run.variant),
            *self.objections_to_cases(run.setup),
            *self._unstated_scripts(run.setup),
            *self.objections_to_attached(run.setup),
        ):
            return objection
        if run.verdict in WINS and run.verdict_today not in WINS:
            return f"today's verdict rules find it {run.verdict_today}"
        is_favourable = run.verdict in WINS or finds_no_harm(run)
        return self._never_graded(run) or self.harm_to_suite(run) if is_favourable else None

    def _held(self, setup: RunSetup) -> dict[str, SuiteCase]:
        """The base's cases, by the ids under which the run played them."""
        played = played_as(setup, self._known)
        return {id: it for it in self.suite.from_base for id in played.get(it.content, ())}

    def _never_graded(self, run: VariantRun) -> str | None:
        """An edit could turn a failure into an error, which no test for harm would see."""
        held = self._held(run.setup)
        ids = [
            it.case
            for it in run.changes
            if it.case in held and it.baseline.passed and not it.candidate.graded
        ]
        return f"with the edit, every trial of {listed(ids, 5)} ended in an error" if ids else None

    def harm_to_suite(self, run: VariantRun) -> str | None:
        """On the base's cases alone, so that neither added cases nor a gain on the targets can hide it."""
        if run.setup.harm_test:  # It replays only what failed, so only its own tests are fair.
            return None
        design, held = run.setup.design, self._held(run.setup)
        changes = [it for it in run.changes if it.case in held]
        # The level allows for a run that was looked at early.
        level = {"level": design.levels.worse / design.rounds} if run.verdict == UNFINISHED else {}
        if found := harm(design, other_cases(design, changes), **level) or harm(design, changes, **level):
            return f"the subject's own cases pass detectably less often: {found}"
        broken = (it for it in changes if it.change == "broken" and held[it.case].case.role == "regression")
        return next((_broke(it) for it in broken), None)

    def stands_against(self, other: VariantRun, setup: RunSetup, verdicts: set[str]) -> bool:
        """Whether `other` keeps a run with this set-up, and one of these verdicts, from counting."""
        if other.verdict_today == "invalid" or any(self.objections_to_runners(other.setup, other.variant)):
            return False
        if other.setup.attached != setup.attached and any(self.objections_to_attached(other.setup)):
            return False  # It tried other bytes.
        if other.verdict_today == "worse" or self.harm_to_suite(other):
            return True
        if verdicts.isdisjoint(WINS):  # The run claims only that it found no harm.
            is_in_doubt = other.setup.harm_test and other.verdict_today == "inconclusive"
            return is_in_doubt or (other.verdict_today != UNFINISHED and _broke_a_case(other))
        return other.verdict_today == "inconclusive" and self._was_the_first_try(other.setup, setup, verdicts)

    def _was_the_first_try(self, other: RunSetup, setup: RunSetup, verdicts: set[str]) -> bool:
        if _came_before(setup, other) and not _came_before(other, setup):
            return False
        # Cases that the subject does not keep make no new suite.
        kept = played_as(setup, self._known).keys() & {it.content for it in self._known}
        is_same_suite = kept <= played_as(other, self._known).keys()
        return is_same_suite and _runner_of(other) == _runner_of(setup) and verdicts <= other.reachable


def finds_no_harm(run: VariantRun) -> bool:
    """An experiment that found no gain does so too, if it was large enough to show a broken case."""
    design = run.setup.design
    if run.setup.harm_test or run.verdict_today != "inconclusive":
        return run.verdict_today == NO_HARM
    is_large = design.deterministic or (design.rounds >= ROUNDS_TO_SHOW_HARM and not design.stops_early)
    return is_large and design.claims_quality and run.is_eligible and not _broke_a_case(run)


def _broke_a_case(run: VariantRun) -> bool:
    return any(it.change == "broken" for it in run.changes)


def _came_before(first: RunSetup, second: RunSetup) -> bool:
    """A run lists those that came before it. No clock is asked."""
    return any(it.id == first.id and it.verdict != UNFINISHED for it in second.earlier)


def _runner_of(setup: RunSetup) -> tuple[str, object]:
    """Another time-out or temperature makes no new runner."""
    runner = setup.runners["runner"]
    return named_runners.describe(runner), setup.baseline.model or runner.get("model")


def _broke(change: CaseChange) -> str:
    return f"it broke the regression case {change.case}"
