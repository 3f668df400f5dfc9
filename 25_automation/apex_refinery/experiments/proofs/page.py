"""The one page that a reviewer reads beside a proven edit. The diff itself is in the pull request."""

from apex_refinery.changes.provenance.evidence_summary import EvidenceSummary
from apex_refinery.changes.provenance.history import NOT_STATED
from apex_refinery.common.markdown import code, inline, quote
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import count, listed, one_line
from apex_refinery.experiments.proofs.results import ProvenChange
from apex_refinery.repository.record_types import ProposalRecord
from apex_refinery.repository.subjects.candidate import Candidate, changed_names

_MOST_LINES, _WIDTH = 10, 300
_HEADLINES = {"no-harm": "no harm found", "inconclusive": "no gain shown"}


def headline(change: ProvenChange) -> str:
    if change.kind == "new" and change.verdict in ("better", "fixed", "worse"):
        return f"{'worse' if change.verdict == 'worse' else 'better'} than no skill"
    if change.broken and change.verdict == "inconclusive":
        return f"broke {count(len(change.broken), 'case')}"
    return _HEADLINES.get(change.verdict, change.verdict)


def patch_summary(before: Candidate | None, after: Candidate) -> str:
    if before is None:
        return f"Adds the skill, with {count(len(after.files), 'file')}."
    return redact(f"Changes {listed(changed_names(before, after), 5) or 'its links'}.")


def render(record: ProposalRecord, change: ProvenChange, summary: EvidenceSummary) -> str:
    facts = {
        "edit": [record.patch_summary or ""],
        "cause": [NOT_STATED],
        "trials": list(change.notes),
        "protects": [listed(change.protects, _MOST_LINES)] if change.protects else [],
        "still failing": list(change.still_failing),
        **summary.facts(),
    }
    records = ", ".join(map(code, filter(None, (record.id, change.experiment))))
    lines = [
        f"# {inline(change.skill)}: {headline(change)}",
        "",
        quote(record.failure),
        "",
        *(f"- **{label.capitalize()}:** {_joined(texts)}" for label, texts in facts.items() if texts),
        f"- **Records:** {records}",
        "",
        f"{code('apex prove')} wrote this page. It is no approval.",
    ]
    return redact("\n".join(lines)) + "\n"


def _joined(texts: list[str]) -> str:
    more = [f"and {len(texts) - _MOST_LINES:,} more"] if len(texts) > _MOST_LINES else []
    return "<br>".join(inline(one_line(it, _WIDTH)) for it in (*texts[:_MOST_LINES], *more))
