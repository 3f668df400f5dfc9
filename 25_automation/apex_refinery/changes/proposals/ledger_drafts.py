"""Drafts for the entries of a hand-kept tree's ledgers that no proposal cites yet."""

from collections.abc import Iterator, Mapping

from apex_refinery.changes.proposals.request import ProposalRequest, clean_text
from apex_refinery.changes.proposals.targets import Target
from apex_refinery.common.text import one_line
from apex_refinery.repository.hand_ledgers import read_ledgers
from apex_refinery.repository.record_types import ProposalRecord
from apex_refinery.repository.workspace import Workspace

_FAILURE_CHARACTERS = 600


def ledger_drafts(
    workspace: Workspace, scope: Mapping[str, Target]
) -> Iterator[tuple[Target, ProposalRequest]]:
    entries = {
        it.id: it for it in read_ledgers(workspace.inventory).entries if it.is_open and it.subject in scope
    }
    filed = workspace.records.proposals if entries else ()
    cited = " ".join(
        it for id in filed for it in workspace.repository.read_record(ProposalRecord, id).evidence
    )
    for id, entry in entries.items():
        if id not in cited:
            target, text = scope[entry.subject], clean_text(entry.text)
            evidence = f"{id} in {entry.path} ({entry.date}):\n{text}"
            failure = one_line(text, _FAILURE_CHARACTERS)
            yield target, ProposalRequest(target.name, "mistake", failure, (evidence,))
