"""A report of findings, in each format that people and CI systems read."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

import click

from apex_refinery.cli.render import output
from apex_refinery.cli.render.ci import annotation, without_commands
from apex_refinery.common.findings import Finding, Report, Rule, in_reading_order
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import count, one_line, visible

_COLOURS = {"error": "red", "warning": "yellow"}
_MOST_OF_ONE_CAUSE = 20

format_option = click.option(
    "--format",
    "report_format",
    type=click.Choice(["text", "json", "sarif", "github", "junit"]),
    default="text",
    show_default=True,
    help="How to print the findings.",
)


def print_report(report: Report, report_format: str, *, tool: str, rules: Mapping[str, Rule]) -> None:
    report = Report(report.skills, _redacted(report.findings))
    if report_format == "json" or output.wants_json():
        click.echo(_as_json(report))
    elif report_format == "sarif":
        from apex_refinery.cli.render.sarif import as_sarif

        click.echo(as_sarif(report, tool, rules))
    elif report_format == "junit":
        from apex_refinery.cli.render.junit import as_junit

        click.echo(as_junit(report, tool))
    else:
        findings = _repeats_counted(report.findings) if tool == "lint" else report.findings
        rows = _annotations(findings) if report_format == "github" else _rows(findings)
        click.echo("\n".join([*rows, _summary(report)]))


def print_findings(findings: Iterable[Finding]) -> None:
    """The rows of the text format, with no summary."""
    if not output.wants_json() and (rows := list(_rows(_redacted(findings)))):
        click.echo("\n".join(rows[:-1]))


def _redacted(findings: Iterable[Finding]) -> list[Finding]:
    findings = list(findings)
    remedies = {remedy: redact(remedy) for remedy in {found.remedy for found in findings}}
    return [found.replace(message=redact(found.message), remedy=remedies[found.remedy]) for found in findings]


def _repeats_counted(findings: list[Finding]) -> list[Finding]:
    """A cause with many findings is shown once, with their count. Links into one folder have one cause."""
    by_cause: dict[tuple[str, str, str], list[Finding]] = {}
    for found in findings:
        cause = re.sub(r"(?<=\w/)[^`]*`|\d[\d,]*", "", found.message)
        by_cause.setdefault((found.rule, found.severity, cause), []).append(found)
    shown = []
    for first, *more in by_cause.values():
        if len(more) < _MOST_OF_ONE_CAUSE:
            shown += [first, *more]
        else:
            files = count(len({it.path for it in more}), "file")
            others = f"{len(more):,} more like it, in {files}: `--json` lists them."
            shown.append(first.replace(message=f"{first.message} {others}"))
    return in_reading_order(shown)


def _as_json(report: Report) -> str:
    # One finding to a line: it greps well, and `indent` would give up the C encoder.
    rows = ",".join(f"\n  {json.dumps(found.as_dict())}" for found in report.findings)
    end = "\n" if rows else ""
    return f'{{"skills": {report.skills}, "findings": [{rows}{end}]}}'


def _rows(findings: list[Finding]) -> Iterator[str]:
    """Grouped by rule, so that a remedy shows once. Errors come last, where the eye lands."""
    ordered = sorted(findings, key=lambda found: (found.severity == "error", found.rule))
    for (severity, rule), members in groupby(ordered, key=lambda found: (found.severity, found.rule)):
        by_remedy: dict[str, list[Finding]] = {}
        for found in members:
            by_remedy.setdefault(found.remedy, []).append(found)
        label = click.style(severity, fg=_COLOURS[severity], bold=True)
        yield f"{label} {click.style(one_line(rule), bold=True)}"
        for remedy, alike in by_remedy.items():
            yield from (f"  {_place(it)}  {without_commands(one_line(it.message))}" for it in alike)
            yield click.style(f"  fix: {without_commands(one_line(remedy))}", fg="cyan")
        yield ""


def _place(found: Finding) -> str:
    path = without_commands(visible(found.path).replace("\n", r"\n"))
    path = f"./{path}" if path.lstrip().startswith("::") else path
    return f"{path}:{found.line}" if found.line else path


def _summary(report: Report) -> str:
    errors = len(report.errors)
    warnings = len(report.findings) - errors
    tally = f"{count(errors, 'error')}, {count(warnings, 'warning')}" if report.findings else "no findings"
    colour = "red" if errors else "yellow" if warnings else "green"
    return click.style(f"{count(report.skills, 'skill')} checked: {tally}.", fg=colour, bold=True)


def _annotations(findings: list[Finding]) -> Iterator[str]:
    return (annotation(it.severity, it.path, it.line, it.rule, it.message, it.remedy) for it in findings)
