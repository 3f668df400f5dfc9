"""Every run of one edit: those on record, and those that only this machine remembers."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.scheduler.history import Run, read_run
from apex_refinery.engine.verdicts.case_changes import CaseChange
from apex_refinery.engine.verdicts.design import VERDICT_RULES, Design
from apex_refinery.engine.verdicts.power import can_show_better, can_show_fixed
from apex_refinery.engine.verdicts.suite_verdict import counts_text, decide_harm
from apex_refinery.engine.verdicts.verdict import Verdict, decide
from apex_refinery.repository import run_folders
from apex_refinery.repository.evidence import trial_counts
from apex_refinery.repository.experiment_record import EarlierRun, ExperimentRecord, RecordedVariant
from apex_refinery.repository.repository import Repository
from apex_refinery.repository.results import design_of, recomputed

UNFINISHED = "unfinished"
ABSENT = "absent"
"""In place of the digest of an attached file that was deleted."""


class TriedVariant(Struct):
    digests: list[str]
    """Of the candidate, and of its edit without the version bump."""
    model: str | None
    settings: dict[str, Any]
    selector: str | None


class RunSetup(Struct):
    """All that decides whether a run can be evidence. It is known before the first trial."""

    id: str
    path: str | None
    design: Design
    variants: dict[str, TriedVariant]
    """The baseline comes first."""
    runners: dict[str, dict[str, Any]]
    """The settings of each role that played."""
    scripts: dict[str, str]
    selector: str
    contents: dict[str, str]
    """Each case's `content_of`, by id. Empty in results of the first release."""
    protected_cases: list[str] = []
    earlier: list[EarlierRun] = []
    harm_test: bool = False
    attached: dict[str, str] = {}
    """The digest of each changed attached file that the runner loaded with the edit."""

    @property
    def baseline_digest(self) -> str | None:
        """None where the baseline is no skill at all."""
        return next(iter(self.baseline.digests), None)

    def verdict_of(self, run: Run) -> Verdict:
        return decide_harm(run.design, run.trials, run.controls) if self.harm_test else run.verdict()

    @property
    def baseline(self) -> TriedVariant:
        return self.variants[self.design.variants[0]]

    @property
    def reachable(self) -> set[str]:
        """The winning verdicts that its design allows."""
        if self.harm_test:
            return set()
        tests = {"better": can_show_better, "fixed": can_show_fixed}
        return {verdict for verdict, can_show in tests.items() if can_show(self.design)}

    @property
    def runs_checks(self) -> bool:
        return self.design.grading in ("reference", "judge")

    def is_tuned(self, variant: str) -> bool:
        return self.variants[variant].replace(digests=self.baseline.digests) != self.baseline

    def variant_with(self, path: str, baseline: str | None, candidate: str) -> str | None:
        """The one that tried this edit, if any did. One that differs in nothing else is preferred."""
        if self.path != path or self.baseline_digest != baseline:
            return None
        names = (it for it in self.design.variants[1:] if candidate in self.variants[it].digests)
        return min(names, key=lambda it: (self.is_tuned(it), it), default=None)


class VariantRun(Struct):
    setup: RunSetup
    variant: str
    verdict: str = UNFINISHED
    """Under the rules that the result names."""
    verdict_today: str = UNFINISHED
    counts: str = "no trial has run"
    changes: tuple[CaseChange, ...] = ()
    is_on_record: bool = False
    is_eligible: bool = True


def runs_of(repository: Repository, path: str, baseline: str | None, candidate: str) -> list[VariantRun]:
    """By id, which says nothing about their order."""
    runs = (
        *_on_record(repository, path, baseline, candidate),
        *_remembered(repository, path, baseline, candidate),
    )
    return sorted(runs, key=lambda it: it.setup.id)


def _on_record(
    repository: Repository, path: str, baseline: str | None, candidate: str
) -> Iterator[VariantRun]:
    for id, facts in repository.records.experiments.items():
        if (facts.subject.path, facts.digests[0]) == (path, baseline):
            record = repository.read_record(ExperimentRecord, id)
            setup = _setup_of(repository, record)
            if variant := setup.variant_with(path, baseline, candidate):
                yield _with_recorded_verdict(VariantRun(setup, variant, is_on_record=True), record)


def _with_recorded_verdict(run: VariantRun, record: ExperimentRecord) -> VariantRun:
    verdict, problem = recomputed(record)
    if verdict is None or problem:
        return run.replace(verdict="invalid", verdict_today="invalid", counts="its record is not sound")
    run = _with_verdict(run, verdict)
    if record.design.method == VERDICT_RULES:
        return run
    today = decide(run.setup.design, record.trials, record.controls)
    return _with_verdict(run, today).replace(verdict=run.verdict)


def _remembered(
    repository: Repository, path: str, baseline: str | None, candidate: str
) -> Iterator[VariantRun]:
    for folder, setup in run_folders.remembered(repository.worktree, RunSetup):
        variant = setup.variant_with(path, baseline, candidate)
        if variant and setup.id not in repository.records.experiments:
            with suppress(ApexError):  # A damaged log says nothing.
                if (played := read_run(folder)) and played.trials:
                    verdict = setup.verdict_of(played)
                    run = _with_verdict(VariantRun(setup, variant), verdict)
                    # A break that a test for harm has settled stands, even if the run was then cut off.
                    is_decided = verdict.complete or (setup.harm_test and verdict.verdict == "worse")
                    yield run if is_decided else run.replace(verdict=UNFINISHED, verdict_today=UNFINISHED)


def _with_verdict(run: VariantRun, verdict: Verdict) -> VariantRun:
    found = verdict.comparisons[run.variant]
    sides = (verdict.variants[it] for it in (run.variant, run.setup.design.variants[0]))
    counts = trial_counts(*((it.passed, it.failed) for it in sides))
    if run.setup.harm_test:
        counts = counts_text(verdict)
    run = run.replace(counts=counts, changes=found.cases, is_eligible=found.eligible)
    return run.replace(verdict=found.verdict, verdict_today=found.verdict)


def _setup_of(repository: Repository, record: ExperimentRecord) -> RunSetup:
    roles = {"runner": record.runner, "judge": record.judge, "player": record.player}
    return RunSetup(
        id=record.id,
        path=record.subject.path,
        design=design_of(record),
        variants={name: _tried(repository, it) for name, it in record.variants.items()},
        runners={role: options for role, options in roles.items() if options},
        scripts={it.path: it.sha256 for it in record.scripts},
        selector=record.selector,
        contents={it.id: it.content for it in record.cases if it.content},
        protected_cases=record.protected_cases,
        earlier=record.earlier_runs,
        harm_test=record.design.harm_test,
        attached={it.path: it.sha256 for it in record.attached},
    )


def _tried(repository: Repository, variant: RecordedVariant) -> TriedVariant:
    proposal = repository.records.proposals.get(variant.proposal or "")
    edited = variant.edit.digest if variant.edit else proposal and proposal.edited_digest
    digests = [it for it in (variant.digest, edited) if isinstance(it, str)]
    return TriedVariant(digests, variant.model, variant.settings, variant.selector or None)
