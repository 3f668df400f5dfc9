"""The Python interface. Import its names from `apex_refinery`.

Results are copies of the operations' own, so that those may change while these do not.
"""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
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
