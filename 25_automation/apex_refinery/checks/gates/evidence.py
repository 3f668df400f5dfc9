"""Files still match their evidence packets, open proposals fit their skills, and no fix is lost."""

from collections.abc import Iterator

from apex_refinery.checks import rules
from apex_refinery.common.findings import Finding
from apex_refinery.repository.cache import FileCache
from apex_refinery.repository.experiment_record import ExperimentRecord
from apex_refinery.repository.facts import ProposalFacts
from apex_refinery.repository.items import stem_of
from apex_refinery.repository.subjects.kinds import KINDS
from apex_refinery.repository.workspace import Workspace

_WITHDRAW = "If the skill moved, file it afresh with --supersedes. If it is gone, `git revert` the proposal."


def findings(workspace: Workspace) -> Iterator[Finding]:
    records = workspace.records
    hashes = {item.path: item.sha256 for items in records.items.values() for item in items}
    folders = tuple(f"{kind.folder}/" for kind in workspace.repository.catalog.values())
    for id, packet in records.packets.items():
        for path, expected in packet.files.items():
            # A packet can name any path; only the catalog's own folders are ever read for it.
            is_ours = path.startswith(folders)
            actual = hashes.get(path) or (workspace.files.fingerprint(path) if is_ours else None)
            if actual is None:
                if path.endswith(packet.change + ".yaml") or not workspace.was_reverted(stem_of(path)):
                    yield rules.EVIDENCE_MISMATCH.at(path, f"it is missing, and {id} holds its hash")
            elif actual != expected and not _redacted_to(records.redacted.get(path, {}), expected, actual):
                yield rules.EVIDENCE_MISMATCH.at(path, f"it no longer has the hash that {id} holds")
    yield from _unsupported_verdicts(workspace)
    for proposal in records.open_proposals:
        if reason := why_stale(workspace, proposal):
            path = workspace.repository.path_of("proposal", proposal.id)
            restate = rules.restatement(str(proposal.subject.path), proposal.id)
            remedy = restate if workspace.can_be_restated(proposal) else _WITHDRAW
            yield rules.EVIDENCE_STALE.at(path, reason, remedy=remedy)
    if records.decisions.standing and not workspace.unreadable_paths:
        from apex_refinery.checks.gates import lost_fixes

        yield from lost_fixes.findings(workspace)


def _redacted_to(steps: dict[str, str], hash: str, actual: str) -> bool:
    for _ in steps:
        hash = steps.get(hash, hash)
    return hash == actual


def _unsupported_verdicts(workspace: Workspace) -> Iterator[Finding]:
    repository = workspace.repository

    def recompute(path: str) -> str | None:
        from apex_refinery.repository.results import recomputed

        return recomputed(repository.read_record(ExperimentRecord, stem_of(path)))[1]

    cache = FileCache(repository.worktree, "verdicts", recompute)
    for id in workspace.records.experiments:
        if problem := cache.get(path := repository.path_of("experiment", id)):
            yield rules.EVIDENCE_VERDICT.at(path, problem)
    cache.save()


def why_stale(workspace: Workspace, proposal: ProposalFacts) -> str | None:
    about, inventory = proposal.subject, workspace.inventory
    if about.path is None:
        return None
    subject = inventory.present(about.path, as_file=about.kind in KINDS and KINDS[about.kind].is_one_file)
    if subject is None or not subject.hashes:
        return f"{about.name} is no longer at {about.path}"
    if subject.digest in (about.digest, proposal.edited_digest):
        return None
    return f"{about.name} has changed since this proposal was filed"
