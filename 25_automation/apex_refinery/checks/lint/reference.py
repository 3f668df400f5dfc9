"""docs/reference/lint-rules.md, from the rule table."""

from collections.abc import Iterator

from apex_refinery.checks.lint.fixes import FIXABLE
from apex_refinery.checks.lint.profiles import DEFAULT, PROFILES
from apex_refinery.checks.lint.rules import RULES
from apex_refinery.common.findings import Rule

_HEAD = """\
# Lint rules

<!-- Generated: make docs -->

Each rule's level is that of the default profile, followed by the profiles that differ. `--fix` repairs the
certain cases of the rules marked so. [Lint](lint.md) says how to change a level or silence a rule.

| rule | level | what it finds | remedy |
|---|---|---|---|
"""


def rule_reference() -> str:
    rows = (
        f"| `{rule.name}` | {'<br>'.join(_levels(rule))} | {rule.summary} | {rule.remedy} |\n"
        for rule in RULES.values()
    )
    return _HEAD + "".join(rows)


def _levels(rule: Rule) -> Iterator[str]:
    by_level: dict[str, list[str]] = {}
    for name, profile in PROFILES.items():
        by_level.setdefault(profile.levels.get(rule.name, rule.severity), []).append(name)
    for level, names in by_level.items():
        yield level if DEFAULT in names else f"{', '.join(names)}: {level}"
    if rule.name in FIXABLE:
        yield "`--fix`"
