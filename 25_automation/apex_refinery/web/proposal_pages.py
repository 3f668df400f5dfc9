"""The queue of proposals, and the decision on a proposal or on an edit that has none."""

import shlex
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from apex_refinery.changes.approval import decision, dossier
from apex_refinery.changes.approval.decision import Decided, Decision
from apex_refinery.changes.approval.dossier import Dossier
from apex_refinery.changes.approval.queue import queued_edits, queued_proposal, queued_proposals
from apex_refinery.changes.provenance.decision_log import decisions_on
from apex_refinery.changes.provenance.history import evidence_facts
from apex_refinery.common.errors import ApexError
from apex_refinery.experiments import figures, reports
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace
from apex_refinery.web.diffs import side_by_side
from apex_refinery.web.page_request import Page, PageRequest, Redirect
from apex_refinery.web.plots import plots_of

_MOST_PLOTTED = 3


def queue(request: PageRequest) -> Page:
    with request.workspace() as workspace:
        proposals = queued_proposals(workspace)
    numbers = Counter(it.group for it in proposals)
    groups = {it: numbers[it] for it in ("waiting", "stale", "settled") if numbers[it]}
    return request.page(
        "queue", proposals=proposals, groups=groups, chosen=request.fields.get("show", "waiting")
    )


def proposal(request: PageRequest, refusal: ApexError | None = None) -> Page:
    shown = dossier.proposal_dossier(request.folder, request.field("id"), request.notify)
    assert shown.proposal
    with request.workspace() as workspace:
        queued = queued_proposal(workspace, shown.proposal["id"])
        log = decisions_on(workspace, queued.id, shown.candidate)
        # The page gives these a place of their own.
        warnings = {it.warning for it in log}
        shown = shown.replace(notes=tuple(it for it in shown.notes if it not in warnings))
        return request.form("proposal", refusal, queued=queued, log=log, **_values(workspace, shown))


def edit(request: PageRequest, refusal: ApexError | None = None) -> Page:
    path = request.field("path")
    with request.workspace() as workspace:
        queued = next((it for it in queued_edits(workspace) if it.path == path), None)
        if queued is None:
            raise ApexError(f"No edit of {path} waits for approval.", "The overview lists those that do.")
        shown = dossier.dossier(request.folder, path, request.notify)
        command = f"apex record {shlex.quote(path)} --reason TEXT"
        return request.form("edit", refusal, queued=queued, command=command, **_values(workspace, shown))


def _values(workspace: Workspace, shown: Dossier) -> dict[str, object]:
    summary = shown.summary
    trusted = [it.id for it in shown.evidence if it.verdict != "invalid"]
    results = {id: reports.result_of(workspace, id) for id in trusted}
    plotted = list(results.items())[:_MOST_PLOTTED]
    by_people = {id: it for id, it in results.items() if it.record.design.grading == "human"}
    facts = evidence_facts(summary, shown.evidence, none="")
    if summary.run and any(it.id == summary.run.id for it in shown.evidence):
        del facts["trials"]  # It has a box of its own.
    return {
        "shown": shown,
        "diffs": [side_by_side(file.before or "", file.after or "") for file in shown.files],
        "plots": {id: (list(plots_of(it)), list(it.verdict.variants)) for id, it in plotted},
        "runs": {it.id: it for it in (summary.run, *summary.other_runs) if it},
        "people": {id: figures.human_preferences(it) for id, it in by_people.items()},
        "facts": facts,
    }


def approve(request: PageRequest) -> Page | Redirect:
    return _decide(request, decision.approve, "reason")


def reject(request: PageRequest) -> Page | Redirect:
    return _decide(request, decision.reject, "objection")


def approve_edit(request: PageRequest) -> Page | Redirect:
    path = request.field("path")
    try:
        decided = decision.approve(request.folder, path, _given(request, "reason"), request.notify)
    except ApexError as refusal:
        return edit(request, refusal)
    request.notify(_receipt(decided))
    # A proven edit is accepted with its approval, and has no page any more.
    return request.redirect() if decided.change else request.redirect("edit", path=path)


def _decide(
    request: PageRequest, operation: Callable[[Path, str, Decision, Notify], Decided], reason: str
) -> Page | Redirect:
    given = _given(request, reason)
    try:
        decided = operation(request.folder, request.field("id"), given, request.notify)
    except ApexError as refusal:
        return proposal(request, refusal)
    request.notify(_receipt(decided))
    return request.redirect("proposals", decided.target)


def _given(request: PageRequest, reason: str) -> Decision:
    # The seal is required here: without one, nothing checks that the page showed the current state.
    return Decision(request.fields.get(reason), request.fields.get("override"), seal=request.field("seal"))


def _receipt(decided: Decided) -> str:
    how = ", by override" * decided.override + ", signed" * decided.signed
    where = f" on the new branch {decided.branch}" if decided.branch else ""
    kept = f"Committed{where} as {decided.commit[:10]}." if decided.commit else "Not committed."
    said = f"{decided.decision.capitalize()}{how}: {decided.id}."
    is_applied_next = (decided.decision, decided.covers) == ("approved", "proposal") and not decided.change
    then = f" To apply it: `apex promote {decided.target}`" * is_applied_next
    return f"{said} {kept if decided.created else 'It was on record already.'}{then}"
