"""`apex check --summary`: what a branch does to the governed subjects, as Markdown for its reviewers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from apex_refinery.changes.provenance.history import history_entry
from apex_refinery.checks.check import checked
from apex_refinery.common.findings import Report
from apex_refinery.common.markdown import code, inline
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import count, one_line
from apex_refinery.repository.record_types import Acceptance, ChangeRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.workspace import Workspace, open_workspace

# GitHub shows a comment of up to 65,536 characters.
_MOST_ROWS, _MOST_SUBJECTS, _WIDTH = 50, 20, 300
_HEADINGS = {"promote": "promotion", "record": "direct edit", "rollback": "rollback"}


def check_and_summarise(
    folder: Path, notify: Notify, gates: Sequence[str], base: str | None
) -> tuple[Report, str]:
    with open_workspace(folder, notify, base=base, follows_link=False) as workspace:
        report = checked(workspace, gates)
        return report, redact("\n".join([*_of_findings(report), *_of_branch(workspace)]))


def _of_findings(report: Report) -> Iterator[str]:
    errors, findings = len(report.errors), sorted(report.findings, key=lambda it: it.severity)
    yield f"## Apex: {'fails' if errors else 'passes'}\n"
    counts = {"skill": report.skills, "error": errors, "warning": len(findings) - errors}
    yield ", ".join(count(number, noun) for noun, number in counts.items()) + ".\n"
    rows = [
        f"- **{it.severity}** {code(it.rule)} in {code(it.path)}: {_text(it.message)}<br>{_text(it.remedy)}"
        for it in findings
    ]
    yield from _capped(rows)


def _of_branch(workspace: Workspace) -> Iterator[str]:
    branch = workspace.branch_changes
    if branch is None or workspace.unreadable_paths:
        return
    edits = [(it, each) for it in branch.new_changes if it.action != "init" for each in it.accepts]
    edits = [it for it in edits if not SubjectChange(workspace, it[0].action, it[1]).only_starts_to_govern]
    for change, accepted in edits[:_MOST_SUBJECTS]:
        yield from _of_subject(workspace, change, accepted)
    others = [it for it in branch.new_changes if all(it is not change for change, _ in edits)]
    others += [change for change, _ in edits[_MOST_SUBJECTS:]]
    for title, changes in (("Also added", others), ("Removed", list(branch.gone_changes.values()))):
        if changes:
            yield f"### {title}\n"
            yield from _capped(
                [f"- {code(it.action)}{' **OVERRIDE**' * it.override} {_text(it.summary)}" for it in changes]
            )


def _of_subject(workspace: Workspace, change: ChangeRecord, accepted: Acceptance) -> Iterator[str]:
    entry = history_entry(workspace, change, accepted)
    approval = workspace.records.approvals.get(accepted.approval)
    kind = _HEADINGS.get(entry.action, entry.action) if accepted.digest else "removal"
    yield f"### {inline(accepted.name)}: {inline(kind)}{', by OVERRIDE' * entry.is_override}\n"
    facts = {"policy": workspace.policies.of(accepted.path).describe(), **entry.facts}
    facts["can now do"] = "; ".join(approval.growth) if approval else ""
    # Each broken case and each other run has a line, so that a long list does not lose its end.
    lists = entry.summary.facts() if entry.summary else {}
    yield "".join(
        f"- **{label}:** {_lines(lists.get(label, [text]))}\n" for label, text in facts.items() if text
    )


def _lines(lines: list[str]) -> str:
    more = [f"and {len(lines) - _MOST_ROWS:,} more"] if len(lines) > _MOST_ROWS else []
    return "<br>".join(map(_text, [*lines[:_MOST_ROWS], *more]))


def _text(text: str) -> str:
    return inline(one_line(text, _WIDTH))


def _capped(rows: list[str]) -> Iterator[str]:
    if len(rows) > _MOST_ROWS:
        rows = [*rows[:_MOST_ROWS], f"- and {len(rows) - _MOST_ROWS:,} more"]
    if rows:
        yield "\n".join(rows) + "\n"
