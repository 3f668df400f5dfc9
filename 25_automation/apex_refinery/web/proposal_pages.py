"""The queue, a proposal and the decision on it, and skills with their histories."""

from collections.abc import Callable
from pathlib import Path

from apex_refinery.changes.approval import decision, dossier
from apex_refinery.changes.approval.decision import Decided, Decision
from apex_refinery.changes.lists import list_items
from apex_refinery.changes.provenance.history import evidence_facts
from apex_refinery.changes.provenance.why import why
from apex_refinery.common.errors import ApexError
from apex_refinery.experiments import reports
from apex_refinery.repository.session import Notify
from apex_refinery.web.diffs import side_by_side
from apex_refinery.web.page_request import Page, PageRequest, Redirect
from apex_refinery.web.plots import plots_of
from apex_refinery.web.process_pages import links_from_history

_MOST_PLOTTED = 3


def queue(request: PageRequest) -> Page:
    return request.page("queue", proposals=dossier.queue(request.folder, request.notify))


def proposal(request: PageRequest, refusal: ApexError | None = None) -> Page:
    shown = dossier.proposal_dossier(request.folder, request.field("id"), request.notify)
    trusted = [it.id for it in shown.evidence if it.verdict != "invalid"][:_MOST_PLOTTED]
    results = {id: reports.report(request.folder, id, request.notify) for id in trusted}
    diffs = [side_by_side(file.before or "", file.after or "") for file in shown.files]
    plots = {id: (list(plots_of(it)), list(it.verdict.variants)) for id, it in results.items()}
    facts = evidence_facts(shown.summary, shown.evidence, none="")
    return request.form("proposal", refusal, shown=shown, diffs=diffs, plots=plots, facts=facts)


def approve(request: PageRequest) -> Page | Redirect:
    return _decide(request, decision.approve, "reason")


def reject(request: PageRequest) -> Page | Redirect:
    return _decide(request, decision.reject, "objection")


def skills(request: PageRequest) -> Page:
    return request.page("skills", skills=list_items(request.folder, "skill", request.notify).items)


def history(request: PageRequest) -> Page:
    found = why(request.folder, request.field("skill"), request.notify)
    proposals = list_items(request.folder, "proposal", request.notify, skill=found.path).items
    proposals = [it for it in proposals if it.get("subject")]
    return request.page("history", history=found, proposals=proposals, links=links_from_history(found.path))


def _decide(
    request: PageRequest, operation: Callable[[Path, str, Decision, Notify], Decided], reason: str
) -> Page | Redirect:
    # The seal is required here: without one, nothing checks that the page showed the current state.
    given = Decision(request.fields.get(reason), request.fields.get("override"), seal=request.field("seal"))
    try:
        decided = operation(request.folder, request.field("id"), given, request.notify)
    except ApexError as refusal:
        return proposal(request, refusal)
    request.notify(_receipt(decided))
    return request.redirect("proposals", decided.target)


def _receipt(decided: Decided) -> str:
    how = ", by override" * decided.override + ", signed" * decided.signed
    where = f" on the new branch {decided.branch}" if decided.branch else ""
    kept = f"Committed{where} as {decided.commit[:10]}." if decided.commit else "Not committed."
    said = f"{decided.decision.capitalize()}{how}: {decided.id}."
    then = f" To apply it: `apex promote {decided.target}`" * (decided.decision == "approved")
    return f"{said} {kept if decided.created else 'It was on record already.'}{then}"
