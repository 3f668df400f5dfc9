"""What every validator yields."""

from collections.abc import Iterable
from typing import Literal

from apex_refinery.common.structs import Struct

Severity = Literal["error", "warning"]


class Finding(Struct):
    rule: str
    severity: Severity
    path: str
    line: int | None
    message: str
    remedy: str


class Rule(Struct):
    """A row of a rule table. The name is stable: users configure and silence by it."""

    name: str
    severity: Severity
    summary: str
    remedy: str

    def at(
        self,
        path: str,
        message: str,
        line: int | None = None,
        *,
        remedy: str | None = None,
        severity: Severity | None = None,
    ) -> Finding:
        return Finding(self.name, severity or self.severity, path, line, message, remedy or self.remedy)


class Report(Struct):
    """The result of `lint` or `check`."""

    skills: int
    findings: list[Finding]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


def in_reading_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda found: (found.path, found.line or 0, found.rule, found.message))
