"""Whether a proposal that waits still fits its skill. The page, `list`, `show` and `status` all ask here."""

from apex_refinery.checks.gates.evidence import why_stale
from apex_refinery.repository.facts import ProposalFacts
from apex_refinery.repository.workspace import Workspace

WAITING = ("open", "approved", "draft")


def stale_reason(workspace: Workspace, proposal: ProposalFacts) -> str | None:
    """None if it still fits, or waits for nothing."""
    if workspace.status_of(proposal) not in WAITING:
        return None
    if reason := why_stale(workspace, proposal):
        return reason
    about = proposal.subject
    if about.path and workspace.records.is_proven(proposal.id):
        # A proven edit is accepted from the working tree, so it must still be there.
        present = workspace.inventory.present(about.path, as_file=True)
        if present is None or present.digest != proposal.edited_digest:
            return f"{about.name} no longer holds the edit that was proven"
    return None
