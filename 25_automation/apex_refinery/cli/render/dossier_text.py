"""What an approver reads on a terminal."""

from collections.abc import Iterator

from apex_refinery.changes.approval.dossier import Dossier
from apex_refinery.changes.provenance.history import NOT_STATED, evidence_facts
from apex_refinery.cli.render.output import diff_text, field_lines, styled
from apex_refinery.common.text import one_line
from apex_refinery.repository.record_types import ProposalRecord


def dossier_text(shown: Dossier) -> str:
    blank = ProposalRecord(shown.subject, "", "")
    record = ProposalRecord.from_document(shown.proposal) if shown.proposal else blank
    diff = "".join(file.diff for file in shown.files) or (record.edit and record.edit.diff)
    diff_lines = ["", diff_text(diff)] if diff else []
    return "\n".join([*_heading(shown, record), *diff_lines, *_consequences(shown), ""])


def _heading(shown: Dossier, record: ProposalRecord) -> Iterator[str]:
    status = f" ({shown.status})" if shown.status else ""
    yield styled(shown.title[0].upper() + shown.title[1:] + status, bold=True)
    yield from field_lines(
        {
            "subject": shown.subject.path or shown.subject.name,
            "policy": shown.policy,
            "reason" if shown.is_proven else "failure": record.failure,
            "seen as": "" if shown.is_proven else "\n".join(record.evidence),
            "cause": record.root_cause or NOT_STATED * shown.is_proven,
            "patch": record.patch_summary,
            "baseline": shown.subject.digest,
            "candidate": shown.candidate,
        }
    )


def _consequences(shown: Dossier) -> Iterator[str]:
    is_built = bool(shown.files)
    approvals = (
        f"{it.id}, by {it.approver}" + (f": lapsed, as {it.lapses[0]}" if it.lapses else "")
        for it in shown.approvals
    )
    yield ""
    yield from field_lines(
        {
            **evidence_facts(shown.summary, shown.evidence, "none on exactly these bytes" * is_built),
            "capability": "no growth found" * (is_built and not shown.growth),
            "plugin": "\n".join(f"{it.path}: {it.before} to {it.after}" for it in shown.manifests),
            "protects": ", ".join(shown.cases),
            "approvals": "\n".join(approvals),
            "note": "\n".join(shown.notes),
        }
    )
    warnings = {"It grows in capability:": shown.growth, "It needs an override:": shown.needs_override}
    for title, lines in warnings.items():
        if lines:
            yield styled(f"\n{title}", fg="yellow", bold=True)
            yield from (styled(f"  {one_line(line)}", fg="yellow") for line in lines)
