"""What an approver reads on a terminal."""

from collections.abc import Iterator

from apex_refinery.changes.approval.dossier import Dossier
from apex_refinery.changes.provenance.history import trials_text
from apex_refinery.cli.output import field_lines, styled
from apex_refinery.common.text import one_line
from apex_refinery.repository.record_types import ProposalRecord

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def dossier_text(shown: Dossier) -> str:
    return "\n".join([*_heading(shown), *_diff(shown), *_consequences(shown), ""])


def _heading(shown: Dossier) -> Iterator[str]:
    about = shown.subject
    record = ProposalRecord.from_document(shown.proposal) if shown.proposal else ProposalRecord(about, "", "")
    yield styled(
        shown.title[0].upper() + shown.title[1:] + (f" ({shown.status})" if shown.status else ""), bold=True
    )
    yield from field_lines(
        {
            "subject": about.path or about.name,
            "policy": shown.policy,
            "failure": record.failure,
            "seen as": "\n".join(record.evidence),
            "cause": record.root_cause,
            "patch": record.patch_summary,
            "baseline": about.digest,
            "candidate": shown.candidate,
        }
    )


def _diff(shown: Dossier) -> Iterator[str]:
    edit = ProposalRecord.from_document(shown.proposal).edit if shown.proposal else None
    if diff := "".join(file.diff for file in shown.files) or (edit and edit.diff):
        yield ""
        yield from (styled(f"  {it}", fg=_DIFF_COLOURS.get(it[:1])) for it in diff.rstrip().split("\n"))


def _consequences(shown: Dossier) -> Iterator[str]:
    is_built = bool(shown.files)
    approvals = (
        f"{it.id}, by {it.approver}" + (f": lapsed, as {it.lapses[0]}" if it.lapses else "")
        for it in shown.approvals
    )
    yield ""
    yield from field_lines(
        {
            "trials": "\n".join(map(trials_text, shown.evidence)) or "none on exactly these bytes" * is_built,
            "capability": "no growth found" * (is_built and not shown.growth),
            "plugin": "\n".join(f"{it.path}: {it.before} to {it.after}" for it in shown.manifests),
            "protects": ", ".join(shown.cases),
            "approvals": "\n".join(approvals),
            "note": "\n".join(shown.notes),
        }
    )
    for title, lines in (
        ("It grows in capability:", shown.growth),
        ("It needs an override:", shown.needs_override),
    ):
        if lines:
            yield styled(f"\n{title}", fg="yellow", bold=True)
            yield from (styled(f"  {one_line(line)}", fg="yellow") for line in lines)
