"""A report as SARIF 2.1.0, which code-scanning services read."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from apex_refinery import __version__
from apex_refinery.cli.render import output
from apex_refinery.common import limits
from apex_refinery.common.findings import Finding, Report, Rule
from apex_refinery.common.text import visible

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def as_sarif(report: Report, tool: str, rules: Mapping[str, Rule]) -> str:
    findings = _within_limit(report.findings)
    used: dict[str, Rule] = {}
    for found in findings:
        fallback = Rule(found.rule, found.severity, found.rule, found.remedy)
        used.setdefault(found.rule, rules.get(found.rule, fallback))
    index = {name: position for position, name in enumerate(used)}
    driver = {"name": f"apex {tool}", "version": __version__, "rules": [_rule(row) for row in used.values()]}
    run = {"tool": {"driver": driver}, "results": [_result(row, index[row.rule]) for row in findings]}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _within_limit(findings: list[Finding]) -> list[Finding]:
    most = limits.SARIF_RESULTS
    if len(findings) <= most:
        return findings
    output.note(f"note: SARIF holds {most:,} of {len(findings):,} findings, errors first. JSON holds all.")
    return sorted(findings, key=lambda found: found.severity != "error")[:most]


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.name,
        "shortDescription": {"text": _plain(rule.summary)},
        "fullDescription": {"text": _plain(rule.summary)},
        "help": {"text": _plain(rule.remedy)},
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(found: Finding, rule_index: int) -> dict[str, Any]:
    place: dict[str, Any] = {"artifactLocation": {"uri": quote(found.path or ".", errors="surrogateescape")}}
    # GitHub shows a result only if it has a line.
    place["region"] = {"startLine": found.line or 1}
    return {
        "ruleId": found.rule,
        "ruleIndex": rule_index,
        "level": found.severity,
        "message": {"text": _plain(f"{found.message}\n{found.remedy}")},
        "locations": [{"physicalLocation": place}],
    }


def _plain(text: str) -> str:
    """In a SARIF message, `{0}` is a placeholder and `[text](target)` is a link."""
    return visible(text).replace("{", "{{").replace("}", "}}").replace("](", "] (")
