"""The queue, a proposal and the decision on it, and skills with their histories."""

from collections.abc import Callable
from pathlib import Path

from apex_refinery.changes.approval import decision as deciding
from apex_refinery.changes.approval import dossier
from apex_refinery.changes.approval.decision import Decided, Decision
from apex_refinery.changes.lists import list_items
from apex_refinery.changes.provenance.why import why
from apex_refinery.common.errors import ApexError
from apex_refinery.experiments import reports
from apex_refinery.repository.session import Notify
from apex_refinery.web.diffs import side_by_side
from apex_refinery.web.plots import plots_of
from apex_refinery.web.visit import Page, Redirect, Visit, status_of

_MOST_PLOTTED = 3


def queue(visit: Visit) -> Page:
    return visit.page("queue", proposals=dossier.queue(visit.folder, visit.notify))


def proposal(visit: Visit, refusal: ApexError | None = None) -> Page:
    shown = dossier.proposal_dossier(visit.folder, visit.field("id"), visit.notify)
    trusted = [it.id for it in shown.evidence if it.verdict != "invalid"][:_MOST_PLOTTED]
    results = {id: reports.report(visit.folder, id, visit.notify) for id in trusted}
    return visit.page(
        "proposal",
        status_of(refusal) if refusal else 200,
        shown=shown,
        diffs=[side_by_side(file.before or "", file.after or "") for file in shown.files],
        plots={id: (list(plots_of(it)), list(it.verdict.variants)) for id, it in results.items()},
        refusal=refusal,
        typed=visit.fields if refusal else {},
    )


def approve(visit: Visit) -> Page | Redirect:
    return _decide(visit, deciding.approve, "reason")


def reject(visit: Visit) -> Page | Redirect:
    return _decide(visit, deciding.reject, "objection")


def skills(visit: Visit) -> Page:
    return visit.page("skills", skills=list_items(visit.folder, "skill", visit.notify).items)


def history(visit: Visit) -> Page:
    told = why(visit.folder, visit.field("skill"), visit.notify)
    proposals = list_items(visit.folder, "proposal", visit.notify, skill=told.path).items
    return visit.page("history", told=told, proposals=[it for it in proposals if it.get("subject")])


def _decide(
    visit: Visit, operation: Callable[[Path, str, Decision, Notify], Decided], reason: str
) -> Page | Redirect:
    # The seal is required here: without one, the operation would not compare.
    decision = Decision(visit.fields.get(reason), visit.fields.get("override"), seal=visit.field("seal"))
    try:
        decided = operation(visit.folder, visit.field("id"), decision, visit.notify)
    except ApexError as refusal:
        return proposal(visit, refusal)
    visit.notify(_receipt(decided))
    return visit.redirect("proposals", decided.target)


def _receipt(decided: Decided) -> str:
    how = ", by override" * decided.override + ", signed" * decided.signed
    where = f" on the new branch {decided.branch}" if decided.branch else ""
    kept = f"Committed{where} as {decided.commit[:10]}." if decided.commit else "Not committed."
    said = f"{decided.decision.capitalize()}{how}: {decided.id}."
    then = f" To apply it: `apex promote {decided.target}`" * (decided.decision == "approved")
    return f"{said} {kept if decided.created else 'It was on record already.'}{then}"
