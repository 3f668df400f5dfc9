"""What each change adds to a subject's memory."""

from collections.abc import Iterator

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.repository.record_types import ATTACHED, Acceptance, Approval, ChangeRecord, SubjectRef
from apex_refinery.repository.records import Records
from apex_refinery.repository.views.ledger import Ledger, row_of
from apex_refinery.repository.views.rows import Row

Notes = dict[str, str | None]

# The actions that stay in memory when they are reverted.
KEPT_WHEN_REVERTED = {"promote": "promotion", "reject": "rejection"}
_LABELS = {"propose": "Failure", "select": "Chosen", "experiment": "Trials", "approve": "Approval"}


class MemoryEntry(Struct):
    id: str
    kind: str
    date: str
    change: str
    notes: dict[str, str]


def entries_of(
    change: ChangeRecord, records: Records
) -> Iterator[tuple[SubjectRef | Acceptance, MemoryEntry]]:
    def entry(id: str, kind: str, notes: Notes) -> MemoryEntry:
        given = {label: text for label, text in notes.items() if text}
        return MemoryEntry(id, kind, change.at[:10], change.id, given)

    for id in [record.id for record in change.records if record.path.endswith(".yaml")]:
        if found := _of_record(id, records):
            yield found[0], entry(id, *found[1:])
    for accepted in change.accepts if change.action != "init" else ():
        # A plugin can have hundreds of attached files, and their edits teach an agent nothing.
        if accepted.kind != ATTACHED:
            yield accepted, entry(change.id, *_of_acceptance(change, accepted))


def entry_of_reverted(row: Row, records: Records, ledger: Ledger) -> MemoryEntry:
    """Built from the ledger's rows, because one revert can remove every record behind a change."""
    rests_on = row["rests_on"] if isinstance(row.get("rests_on"), list) else []
    parts: dict[str, list[str]] = {"Undone": [row["summary"]]}
    for id in map(str, rests_on):
        rows = [*ledger.reverted.values(), *map(row_of, records.naming.get(id, {}).values())]
        for earlier in (it for it in rows if id in it["records"] and it["action"] in _LABELS):
            by = f", by {earlier.get('author')}" if earlier["action"] == "approve" else ""
            parts.setdefault(_LABELS[earlier["action"]], []).append(f"{earlier['summary']} ({id}{by})")
    notes = {label: "; ".join(dict.fromkeys(texts)) for label, texts in parts.items()}
    kind = f"reverted {KEPT_WHEN_REVERTED[row['action']]}"
    return MemoryEntry(row["id"], kind, str(row.get("date"))[:10], row["id"], notes)


def _of_acceptance(change: ChangeRecord, accepted: Acceptance) -> tuple[str, Notes]:
    links: Notes = {"Proposal": accepted.proposal, "Approval": accepted.approval}
    if change.action == "promote":
        return "promotion", links
    notes = {"Reason": change.summary, "Moved from": accepted.moved_from, **links}
    if change.action == "rollback":
        return "rollback", notes
    return "direct edit" if accepted.digest else "removal", notes


def _of_record(id: str, records: Records) -> tuple[SubjectRef, str, Notes] | None:
    if proposal := records.proposals.get(id):
        notes = {
            "Failure": proposal.failure,
            "Root cause": proposal.root_cause,
            "Patch": proposal.patch_summary,
            "Regression test": proposal.regression_test,
            "Supersedes": proposal.supersedes,
        }
        return proposal.subject, "proposal", notes
    if mistake := records.mistakes.get(id):
        return mistake.subject, "mistake", {"Failure": mistake.failure}
    if lesson := records.lessons.get(id):
        notes = {"Title": lesson.title, "What": lesson.what, "Why": lesson.why}
        return lesson.subject, "lesson", {**notes, "Where": lesson.where, "Learned": lesson.learned}
    if result := records.experiments.get(id):
        verdict = result.verdict + (f" ({result.winner})" if result.winner else "")
        notes = {"Hypothesis": result.hypothesis, "Tried": ", ".join(result.proposals)}
        return result.subject, "experiment", {**notes, "Verdict": verdict}
    if chosen := records.selections.get(id):
        notes = {"Chose": f"{chosen.variant} of {chosen.experiment}", "Reason": chosen.reason}
        return chosen.subject, "selection", {**notes, "Override": chosen.override_reason}
    if review := records.reviews.get(id):
        rated = f"{count(review.ratings, 'sheet')} of {review.experiment}"
        return review.subject, "review", {"Rated": rated, "By": review.reviewer}
    if decided := records.approvals.get(id):
        kind = "approval" if decided.decision == "approved" else "rejection"
        return decided.subject, kind, _of_decision(decided)
    return None


def _of_decision(decided: Approval) -> Notes:
    what = None if decided.covers == "proposal" else decided.covers
    return {
        "Of": " of ".join(filter(None, (what, decided.target))),
        "By": decided.approver or "the git host's review",
        "Reason": one_line(decided.reason or "", 300),
        "Override": one_line(decided.override_reason or "", 300),
    }
