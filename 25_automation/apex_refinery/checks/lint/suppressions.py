"""Silencing findings and changing their severity: by profile, by settings, and by comments."""

import re
from collections.abc import Iterable, Iterator, Mapping

from apex_refinery.agents.interface import Level
from apex_refinery.checks.lint import rules
from apex_refinery.checks.lint.config import LintSettings
from apex_refinery.checks.lint.profiles import PROFILES
from apex_refinery.checks.lint.scanned_file import ScannedFile, quoted
from apex_refinery.common import limits
from apex_refinery.common.findings import Finding
from apex_refinery.common.structs import Struct

_COMMENT = re.compile(rb"apex-lint: ?disable(-line|-next-line)?[ =]((?:[a-z]+(?:-[a-z]+)*(?:, ?)?){1,50})")
_OPENER = (b"<!--", b"#", b"//")


class Suppression(Struct):
    """`covers` is the line that it silences, or None for everything."""

    line: int
    covers: int | None
    rule: str


def comments_in(page: ScannedFile) -> Iterator[Suppression]:
    line, counted = 1, 0
    for found in page.matches(_COMMENT):
        line, counted = line + page.data.count(b"\n", counted, found.start()), found.start()
        if page.data[max(counted - 8, 0) : counted].rstrip().endswith(_OPENER):
            covers = None if not found[1] else line if found[1] == b"-line" else line + 1
            yield from (
                Suppression(line, covers, name) for name in found[2].decode().replace(",", " ").split()
            )


def without_silenced(
    page: ScannedFile, findings: Iterable[Finding], comments: list[Suppression]
) -> list[Finding]:
    """A file's findings, plus one for each limit that it reached, without those that comments silence."""
    findings = [*findings, *(rules.PARTLY_CHECKED.at(page.path, it) for it in sorted(page.limits_reached))]
    silenced = {(comment.rule, comment.covers) for comment in comments}
    unknown = [
        rules.UNKNOWN_RULE.at(page.path, f"No rule is called {quoted(comment.rule)}.", comment.line)
        for comment in comments
        if comment.rule not in rules.RULES
    ]
    kept = [found for found in findings if not silenced & {(found.rule, None), (found.rule, found.line)}]
    return kept + unknown


def levels_for(settings: LintSettings, comments: list[Suppression]) -> Mapping[str, Level]:
    """The levels that differ from the rule table. A comment in its main file covers all its files."""
    levels = PROFILES[settings.profile].levels
    if not settings.rules and not comments:
        return levels
    return {**levels, **settings.rules, **{comment.rule: "off" for comment in comments if not comment.covers}}


def with_level(found: Finding, levels: Mapping[str, Level]) -> Finding | None:
    level = levels.get(found.rule, found.severity)
    return None if level == "off" else found if level == found.severity else found.replace(severity=level)


def apply_levels(findings: Iterable[Finding], levels: Mapping[str, Level]) -> Iterator[Finding]:
    given: dict[tuple[str, str], int] = {}
    most = limits.LINT_FINDINGS_PER_RULE_AND_FILE
    for found in findings:
        so_far = given[found.path, found.rule] = given.get((found.path, found.rule), 0) + 1
        kept = with_level(found, levels) if so_far <= most + 1 else None
        if kept and so_far > most:
            message = f"It has more `{found.rule}` findings than the limit of {most:,} that are shown."
            kept = with_level(rules.PARTLY_CHECKED.at(found.path, message), levels)
        if kept:
            yield kept
