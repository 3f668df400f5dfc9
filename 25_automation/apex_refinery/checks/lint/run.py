"""The `lint` operation."""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from apex_refinery.checks.lint import collection, discovery, suppressions
from apex_refinery.checks.lint.case_files import check_plugin_case_files
from apex_refinery.checks.lint.discovery import LintTarget, SkillSearch
from apex_refinery.checks.lint.ignored import IgnoredPaths
from apex_refinery.checks.lint.skill import SkillResult, lint_skill
from apex_refinery.checks.lint.workers import parallel_map
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding, Report, in_reading_order
from apex_refinery.common.paths import relative


class LintResult(NamedTuple):
    """`fixed` holds the findings that `fix` repaired, which are left out of the report."""

    report: Report
    fixed: list[Finding]


def lint(
    paths: Sequence[str], *, profile: str | None = None, fix: bool = False, run_tests: bool = False
) -> LintResult:
    """Lint the skills at or below `paths`. Findings have paths relative to the working directory."""
    starts = sorted({start for path in paths if (start := _start(path))})
    ignored = IgnoredPaths(
        start if os.path.isdir(start) else os.path.dirname(start) or "." for start in starts
    )
    search = SkillSearch(ignored, profile)
    results: list[SkillResult] = []
    fixed: list[Finding] = []
    pending = starts
    while targets := search.under(pending):
        if fix:
            fixed += _fix(targets, ignored)
        # Tests may share ports and files, so they run one skill at a time.
        work = partial(lint_skill, ignored=ignored, run_tests=run_tests)
        batch = list(map(work, targets)) if run_tests else parallel_map(work, targets)
        results += batch
        pending = [folder for result in batch for folder in result.nested]
    if not results and not search.excluded and not search.problems:
        remedy = "Name a skill's folder, a folder above some, a SKILL_*.yaml, or a Markdown instruction file."
        raise ApexError(f"No skill found in {', '.join(paths)}.", remedy)
    findings = [
        *search.problems,
        *(found for result in results for found in result.findings),
        *_cross_skill_findings(results),
    ]
    return LintResult(Report(len(results), in_reading_order(findings)), fixed)


def _start(path: str) -> str | None:
    if not os.path.lexists(path):
        raise ApexError(
            f"{path} does not exist.", "Check the path, which is relative to the working directory."
        )
    start = path if os.path.isdir(path) else discovery.entry_for(path)
    return start and relative(start)


def _fix(targets: list[LintTarget], ignored: IgnoredPaths) -> list[Finding]:
    from apex_refinery.checks.lint.fixes import repair

    results = parallel_map(partial(lint_skill, ignored=ignored), targets)
    return [found for result in results for found in repair(result.findings)]


def _cross_skill_findings(results: list[SkillResult]) -> list[Finding]:
    levels = {result.summary.path: result.levels for result in results if result.summary}
    findings = collection.compare([result.summary for result in results if result.summary])
    adjusted = [suppressions.with_level(found, levels[found.path]) for found in findings]
    for found in check_plugin_case_files(levels):
        plugin = found.path.removesuffix("evals/evals.json")
        plugin_levels = next((levels[it] for it in levels if it.startswith(plugin)), {})
        adjusted.append(suppressions.with_level(found, plugin_levels))
    return [found for found in adjusted if found]
