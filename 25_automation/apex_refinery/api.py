"""The Python interface. Import its names from `apex_refinery`.

Results are copies of the operations' own, so that those may change while these do not.
"""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from types import MappingProxyType
from typing import Literal

from apex_refinery.common import findings
from apex_refinery.common.errors import ApexError

_notify = logging.getLogger("apex_refinery").info


@dataclass(frozen=True, kw_only=True, slots=True)
class Finding:
    rule: str
    severity: Literal["error", "warning"]
    path: str
    line: int | None
    message: str
    remedy: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Report:
    skills: int
    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        """Whether no finding is an error."""
        return all(found.severity != "error" for found in self.findings)


@dataclass(frozen=True, kw_only=True, slots=True)
class Proposal:
    id: str
    path: str
    """From the git root."""
    commit: str | None
    created: bool
    """False where the same proposal was already filed."""
    missing: tuple[str, ...]
    """What a draft needs before it can be approved."""


@dataclass(frozen=True, kw_only=True, slots=True)
class SkillOutcome:
    """One skill on one runner."""

    skill: str
    runner: str
    model: str | None
    status: Literal["passed", "failed", "invalid"]
    trials: int
    broken: tuple[str, ...]
    left_out: tuple[str, ...]
    problems: tuple[str, ...]
    """Why it could not tell."""


@dataclass(frozen=True, kw_only=True, slots=True)
class SuiteResult:
    status: Literal["passed", "failed", "invalid"]
    summary: str
    untested: tuple[str, ...]
    skills: tuple[SkillOutcome, ...]

    @property
    def passed(self) -> bool:
        return self.status == "passed"


@dataclass(frozen=True, kw_only=True, slots=True)
class VariantCounts:
    passed: int
    failed: int
    errors: int


@dataclass(frozen=True, kw_only=True, slots=True)
class ExperimentResult:
    id: str
    path: str
    """Of its record, from the git root."""
    verdict: str
    winner: str | None
    variants: Mapping[str, VariantCounts]


def lint(*paths: str | os.PathLike[str], profile: str | None = None) -> Report:
    """`apex lint`: find what would make an agent drop or misread the skills at or below `paths`."""
    from apex_refinery.checks.lint import run
    from apex_refinery.checks.lint.profiles import PROFILES

    _require_among(PROFILES, [] if profile is None else [profile], "profile")
    return _report(run.lint([os.fspath(path) for path in paths] or ["."], profile=profile).report)


def check(
    *, repository: str | os.PathLike[str] = ".", gates: Sequence[str] = (), base: str | None = None
) -> Report:
    """`apex check`: run the named gates, or all of them, on the repository that holds this folder."""
    from apex_refinery.checks.check import GATES
    from apex_refinery.checks.check import check as run_gates

    named = [gates] if isinstance(gates, str) else list(gates)
    _require_among(GATES, named, "gate")
    return _report(run_gates(_folder(repository), _notify, named, base))


def improve_skill(
    skill: str,
    *,
    failure: str,
    evidence: Sequence[str] = (),
    root_cause: str | None = None,
    patch_summary: str | None = None,
    regression_test: str | None = None,
    no_regression_test: str | None = None,
    verify: Sequence[str] = (),
    append: str | None = None,
    patch: str | None = None,
    supersedes: str | None = None,
    repository: str | os.PathLike[str] = ".",
    commit: bool | None = None,
) -> Proposal:
    """`apex improve-skill`: file a proposal. No skill is edited. `patch` is a unified diff's text."""
    from apex_refinery.changes.proposals import improve

    if not isinstance(failure, str):  # The operation would draft for every unaddressed mistake instead.
        raise ApexError("The failure is not text.", "Say what went wrong.")
    given = {
        "target": skill,
        "failure": failure,
        "evidence": evidence,
        "root_cause": root_cause,
        "patch_summary": patch_summary,
        "regression_test": regression_test,
        "no_regression_test": no_regression_test,
        "verify": verify,
        "append": append,
        "patch": patch,
        "supersedes": supersedes,
    }
    options = improve.ImproveOptions(commit=commit)
    (it,) = improve.improve_skill(_folder(repository), given, options, _notify).filed
    return Proposal(id=it.id, path=it.path, commit=it.commit, created=it.created, missing=tuple(it.missing))


def test(
    *skills: str | os.PathLike[str],
    base: str | None = None,
    runners: Sequence[str | os.PathLike[str]] = (),
    judge: str | os.PathLike[str] | None = None,
    keywords: str | None = None,
    strict: bool = False,
    budget: Mapping[str, float] | None = None,
    concurrency: int | None = None,
    repository: str | os.PathLike[str] = ".",
) -> SuiteResult:
    """`apex test`: run the skills' cases, and say whether anything broke. It starts without asking."""
    from apex_refinery.experiments.suites import plans, runs, sentences
    from apex_refinery.experiments.trial_options import TrialOptions

    request = plans.SuiteRequest(
        skills=[os.fspath(it) for it in skills],
        base=base,
        runners=[os.fspath(it) for it in ([runners] if isinstance(runners, str | os.PathLike) else runners)],
        judge=None if judge is None else os.fspath(judge),
        keywords=keywords,
        strict=strict,
        overrides=_overrides(budget, concurrency=concurrency),
    )
    plan = plans.plan_suites(_folder(repository), request, _notify)
    report = runs.run_suites(plan, TrialOptions(), _notify)
    names = [field.name for field in fields(SkillOutcome) if field.name != "left_out"]
    outcomes = (
        SkillOutcome(
            left_out=tuple(case.id for case in it.left_out), **{name: getattr(it, name) for name in names}
        )
        for it in report.skills
    )
    summary = sentences.headline(report)
    return SuiteResult(
        status=report.status, summary=summary, untested=tuple(report.untested), skills=tuple(outcomes)
    )


# So that pytest does not collect it from a test module that imports it.
test.__test__ = False  # type: ignore[attr-defined]


def run_experiment(
    source: str | os.PathLike[str],
    *,
    rounds: int | None = None,
    budget: Mapping[str, float] | None = None,
    concurrency: int | None = None,
    repository: str | os.PathLike[str] = ".",
    commit: bool | None = None,
) -> ExperimentResult:
    """`apex experiment run`: run a file or a proposal, or resume a run, and file the result.

    It starts without asking. A run that ends early raises ApexError, and the same call resumes it.
    """
    from apex_refinery.experiments import reports, runs

    folder, options = _folder(repository), runs.RunOptions(commit=commit)
    overrides = _overrides(budget, rounds=rounds, concurrency=concurrency)
    start = runs.prepare_start(folder, os.fspath(source), overrides, options, _notify)
    result = runs.run(start, options, _notify) or reports.outcome(folder, start.id, _notify)
    if isinstance(result, reports.RunStatus):
        message = f"{result.id} has no verdict: it is {result.state.replace('_', ' ')}. {result.reason}"
        raise ApexError(message.strip(), result.remedy or f"See `apex experiment status {result.id}`.")
    verdict = result.verdict
    counts = {
        name: VariantCounts(passed=it.passed, failed=it.failed, errors=it.errors)
        for name, it in verdict.variants.items()
    }
    return ExperimentResult(
        id=result.record.id,
        path=result.path,
        verdict=verdict.verdict,
        winner=verdict.winner,
        variants=MappingProxyType(counts),
    )


def _overrides(budget: Mapping[str, float] | None, **others: int | None) -> dict[str, object]:
    given = {"budget": dict(budget) if budget else None, **others}
    return {key: it for key, it in given.items() if it is not None}


def _folder(path: str | os.PathLike[str]) -> Path:
    if not os.path.isdir(path):
        raise ApexError(f"{os.fspath(path)} is not a folder.", "Give a folder of the governed repository.")
    return Path(path).resolve()


def _require_among(choices: Collection[str], given: Sequence[str], noun: str) -> None:
    for word in (it for it in given if it not in choices):
        raise ApexError(f"{word!r} is not a {noun}.", f"Use one of: {', '.join(choices)}.")


def _report(report: findings.Report) -> Report:
    names = [field.name for field in fields(Finding)]
    copies = (Finding(**{name: getattr(it, name) for name in names}) for it in report.findings)
    return Report(skills=report.skills, findings=tuple(copies))
