"""Each promotion fits its approval, and each approval its evidence and signature. It needs no history."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from apex_refinery.checks import rules
from apex_refinery.common.findings import Finding
from apex_refinery.repository.cache import FileCache
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.policy import signatures
from apex_refinery.repository.record_types import ChangeRecord
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.workspace import Workspace


def findings(workspace: Workspace) -> Iterator[Finding]:
    if workspace.unreadable_paths:
        return
    for change in workspace.records.changes.values():
        for accepted in change.accepts:
            if change.action in ("promote", "rollback") or accepted.approval or accepted.undoes is not None:
                yield from of_step(change, SubjectChange(workspace, change.action, accepted))
    yield from _of_signatures(workspace)
    yield from _of_cycles(workspace)


def of_step(change: ChangeRecord, step: SubjectChange) -> Iterator[Finding]:
    workspace, accepted = step.workspace, step.accepted
    path, id = workspace.repository.path_of("change", change.id), accepted.approval
    if not step.history.keys() >= set(step.parents):
        return  # Its baseline is not known, and the drift gate says so.
    if (step.action == "rollback" or accepted.undoes is not None) and not step.undoes_what_it_says():
        yield rules.CHAIN_BROKEN.at(path, "it does not restore the bytes from before what it says it undoes")
    if not id:
        if step.action == "promote":
            yield rules.CHAIN_BROKEN.at(path, f"it promotes {accepted.name} with no approval")
    elif id in workspace.records.approvals:
        for reason in _faults(step, id):
            message = f"{id} does not approve this change of {accepted.name}: {reason}"
            yield rules.CHAIN_BROKEN.at(path, message)
    elif workspace.was_reverted(id):
        yield rules.TRACE_REVERTED.at(path, f"it rests on {id}, which was reverted")
    else:
        yield rules.CHAIN_BROKEN.at(path, f"it rests on {id}, which is missing")


def _faults(step: SubjectChange, id: str) -> list[str]:
    records = step.workspace.records
    approval, found = records.approvals[id], [it.cited for it in step.evidence()]
    unfit = (it for it in approval.evidence if it.id in records.experiments and it not in found)
    miscited = [f"{it.id} is not the evidence that it cites" for it in unfit]
    return list(step.mismatches(approval))[:1] or miscited


def _of_signatures(workspace: Workspace) -> Iterator[Finding]:
    repository, approvals = workspace.repository, workspace.records.approvals
    if signed := [repository.path_of("approval", id) for id, it in approvals.items() if it.signature]:
        cache = FileCache(
            repository.worktree, "signatures", lambda it: signatures.is_intact(approvals[stem_of(it)])
        )
        for path in signed:
            if not cache.get(path):
                yield rules.CHAIN_SIGNATURE.at(path, "its signature does not fit what it says")
        cache.save()


def _of_cycles(workspace: Workspace) -> Iterator[Finding]:
    """Forged records could otherwise vouch for each other."""
    for history in workspace.histories.values():
        if len(history) > 1 or next(iter(history.values())).parents:
            try:
                TopologicalSorter({id: it.parents for id, it in history.items()}).prepare()
            except CycleError as cycle:
                path = workspace.repository.path_of("change", min(cycle.args[1]))
                yield rules.CHAIN_BROKEN.at(path, "it is its own ancestor")
