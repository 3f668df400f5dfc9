"""Lint as a gate of `apex check`: each skill's errors, in a form that can be compared across commits."""

import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from apex_refinery.checks.lint import rules, suppressions
from apex_refinery.checks.lint.collection import name_taken
from apex_refinery.checks.lint.config import parse
from apex_refinery.checks.lint.discovery import LintTarget
from apex_refinery.checks.lint.ignored import IgnoredPaths
from apex_refinery.checks.lint.skill import SkillResult, lint_skill
from apex_refinery.checks.lint.workers import parallel_map
from apex_refinery.common.findings import Finding, in_reading_order
from apex_refinery.common.paths import prefix_of, real_path
from apex_refinery.repository.subjects.kinds import kind_of_entry

# These look beyond the skill's own files, so they stay out even if settings make them errors.
_OUTSIDE_THE_SKILL = (rules.BROKEN_OUTSIDE_LINK.name, rules.BROKEN_REFERENCE_LINK.name)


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
    targets = [
        LintTarget(path, kind_of_entry(path).linter, prefix_of(at), settings)
        for path, at in zip(paths, real, strict=True)
    ]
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
