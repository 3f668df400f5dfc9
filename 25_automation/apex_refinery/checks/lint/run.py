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
from apex_refinery.checks.lint.config import parse
from apex_refinery.checks.lint.discovery import LintTarget, SkillSearch
from apex_refinery.checks.lint.folders import IgnoredPaths
from apex_refinery.checks.lint.scanned_file import quoted
from apex_refinery.checks.lint.skill import SkillResult, SkillSummary, check_outside_case_files, lint_skill
from apex_refinery.checks.lint.workers import parallel_map
from apex_refinery.common.agent_table import AGENTS
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding, Report, Rule, in_reading_order
from apex_refinery.common.paths import prefix_of, real_path, relative
from apex_refinery.common.similarity import alike_pairs, words
from apex_refinery.repository.subjects.kinds import kind_of_entry

_AGENT_FOLDERS = [it for agent in AGENTS.values() for it in agent.project_skills]
_AGENT_FOLDERS += [".cursor/skills", ".gemini/skills", ".github/skills"]
_IN_AGENT_FOLDER = rf"(?:^|/)({'|'.join(map(re.escape, _AGENT_FOLDERS))})/"

# These look beyond the skill's own files, so they stay out even if settings make them errors.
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
    findings = _compare([result.summary for result in results if result.summary])
    adjusted = [suppressions.with_level(found, levels[found.path]) for found in findings]
    for folder, found in check_outside_case_files(levels):
        own_levels = next((levels[it] for it in levels if it.startswith(folder)), {})
        adjusted.append(suppressions.with_level(found, own_levels))
    return [found for found in adjusted if found]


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
            [_name_taken(rules.DUPLICATE_NAME, result.summary, other)], result.levels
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


def _compare(skills: list[SkillSummary]) -> Iterator[Finding]:
    """Of two skills that clash, the later by path gets the finding."""
    skills = sorted(skills, key=lambda skill: skill.path.split("/"))
    by_name: dict[str, list[SkillSummary]] = {}
    for skill in skills:
        by_name.setdefault(skill.name, []).append(skill)
    for same_name in by_name.values():
        yield from _clashes(same_name) if len(same_name) > 1 else ()
    for later, earlier, how in _alike(skills):
        # Skills with the same name are already reported by the name rules.
        if later.name != earlier.name:
            message = f"The description {how} that of {earlier.path}."
            yield rules.SIMILAR_DESCRIPTION.at(later.path, message, later.description_line)


def _clashes(same_name: list[SkillSummary]) -> Iterator[Finding]:
    first_in_folder: dict[str, SkillSummary] = {}
    first_for_agent: dict[str, SkillSummary] = {}
    for skill in same_name:
        sibling = first_in_folder.setdefault(posixpath.normpath(f"{skill.path}/../.."), skill)
        # Copies in different agents' folders do not clash: each agent reads only its own.
        agent = re.search(_IN_AGENT_FOLDER, skill.path)
        same_agent = first_for_agent.setdefault(agent[1] if agent else "", skill)
        if sibling is not skill:
            yield _name_taken(rules.DUPLICATE_NAME, skill, sibling.path)
        elif same_agent is not skill:
            yield _name_taken(rules.REPEATED_NAME, skill, same_agent.path)


def _name_taken(rule: Rule, skill: SkillSummary, other: str) -> Finding:
    return rule.at(skill.path, f"The name {quoted(skill.name)} is taken by {other}.", skill.name_line)


def _alike(skills: list[SkillSummary]) -> Iterator[tuple[SkillSummary, SkillSummary, str]]:
    first_with: dict[str, SkillSummary] = {}
    for skill in skills:
        if skill.words and (first := first_with.setdefault(skill.words, skill)) is not skill:
            yield skill, first, "has the same words as"
    distinct = list(first_with.values())
    for later, earlier, share in alike_pairs([frozenset(skill.words.split()) for skill in distinct]):
        one, other = distinct[later], distinct[earlier]
        if not (_names_own_topic(one, other) and _names_own_topic(other, one)):
            yield one, other, f"shares {int(share * 100)}% of its words with"


def _names_own_topic(skill: SkillSummary, other: SkillSummary) -> bool:
    """Whether a word of its name is in its description and not the other's, as `excel` beside `word`."""
    return bool(words(skill.name).intersection(skill.words.split()).difference(other.words.split()))
