"""Linting many skills: for `apex lint`, and for the lint gate of `apex check`."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from apex_refinery.checks.lint import discovery, rules, suppressions
from apex_refinery.checks.lint.case_files import check_outside_case_files
from apex_refinery.checks.lint.comparison import compare_skills, name_taken
from apex_refinery.checks.lint.config import parse
from apex_refinery.checks.lint.discovery import LintTarget, SkillSearch
from apex_refinery.checks.lint.folders import IgnoredPaths
from apex_refinery.checks.lint.skill import SkillResult, lint_skill
from apex_refinery.checks.lint.workers import parallel_map
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding, Report, in_reading_order
from apex_refinery.common.paths import prefix_of, real_path, relative
from apex_refinery.repository.subjects.kinds import kind_of_entry

# These depend on files outside the skill, so the gate ignores them even if settings make them errors.
_OUTSIDE_THE_SKILL = (rules.BROKEN_OUTSIDE_LINK.name, rules.BROKEN_REFERENCE_LINK.name)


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
    linted: list[LintTarget] = []
    results: list[SkillResult] = []
    fixed: list[Finding] = []
    pending = starts
    while targets := search.under(pending):
        if fix:
            fixed += _fix(targets, ignored)
        # Tests may share ports and files, so they run one skill at a time.
        work = partial(lint_skill, ignored=ignored, run_tests=run_tests)
        batch = list(map(work, targets)) if run_tests else parallel_map(work, targets)
        linted += targets
        results += batch
        pending = [folder for result in batch for folder in result.nested]
    if not results and not search.excluded and not search.problems:
        remedy = "Name a skill's folder, a folder above some, a SKILL_*.yaml, or a Markdown instruction file."
        raise ApexError(f"No skill found in {', '.join(paths)}.", remedy)
    findings = [
        *search.problems,
        *(found for result in results for found in result.findings),
        *_cross_skill_findings(linted, results),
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


def _cross_skill_findings(targets: list[LintTarget], results: list[SkillResult]) -> Iterator[Finding]:
    """The findings that need more than one skill's own files."""
    levels = {result.summary.path: result.levels for result in results if result.summary}
    levels |= {target.entry: result.levels for target, result in zip(targets, results, strict=True)}
    compared = compare_skills([result.summary for result in results if result.summary])
    names = (result.summary.name if result.summary else None for result in results)
    of_cases = check_outside_case_files(zip(targets, names, strict=True))
    for entry, found in (*((it.path, it) for it in compared), *of_cases):
        if graded := suppressions.with_level(found, levels[entry]):
            yield graded


def skill_errors(
    root: Path, entries: Sequence[str], config: object, namesakes: Mapping[str, str] | None = None
) -> dict[str, list[tuple[str, Finding]]]:
    """(fingerprint, finding) pairs for each entry that has errors. Paths are relative to `root`.

    `config` is the raw `lint:` section, and ApexError is raised if it is unusable. `namesakes` maps an
    entry to the skill in the same folder that already has its name.
    """
    settings = parse(config, str(root.absolute()))
    prefix = prefix_of(root.absolute().as_posix())
    paths = [prefix + entry for entry in entries if not settings.excludes(prefix + entry)]
    real = [real_path(posixpath.dirname(path)) for path in paths]
    linters = (kind_of_entry(path).linter for path in paths)
    targets = list(map(LintTarget, paths, linters, map(prefix_of, real), repeat(settings)))
    # For a few skills git need only look in their folders. For many, finding those costs more than it saves.
    ignored = IgnoredPaths(real if len(real) < 100 else [prefix])
    errors = {}
    for path, result in zip(paths, parallel_map(partial(lint_skill, ignored=ignored), targets), strict=True):
        findings = [*result.findings, *_taken_name(result, (namesakes or {}).get(path.removeprefix(prefix)))]
        own = [row for row in findings if row.severity == "error" and row.rule not in _OUTSIDE_THE_SKILL]
        if own:
            errors[path.removeprefix(prefix)] = list(_fingerprinted(path, own, prefix))
    return errors


def _taken_name(result: SkillResult, other: str | None) -> Iterator[Finding]:
    if other and result.summary:
        yield from suppressions.apply_levels(
            [name_taken(rules.DUPLICATE_NAME, result.summary, other)], result.levels
        )


def _fingerprinted(entry: str, errors: list[Finding], root: str) -> Iterator[tuple[str, Finding]]:
    import hashlib

    repeats: Counter[str] = Counter()
    for found in in_reading_order(errors):
        file = "" if found.path == entry else posixpath.relpath(found.path, posixpath.dirname(entry))
        # Change records store this hash, so rewording a message makes an accepted error new.
        # Counts are left out, because any edit changes them. Digits in backticks are part of a name.
        stable_text = re.sub(r"(`[^`]*`)|\d[\d,]*", lambda part: part[1] or "", found.message)
        identity = f"{found.rule}\0{file}\0{stable_text}"
        repeats[identity] += 1
        digest = hashlib.sha256(f"{identity}\0{repeats[identity]}".encode(errors="replace")).hexdigest()
        yield f"{found.rule}:{digest[:10]}", found.replace(path=found.path.removeprefix(root))
