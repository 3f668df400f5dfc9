"""What `apex prove` found of each change, and what the policy still holds against it."""

from collections.abc import Iterable
from typing import Literal

from apex_refinery.changes.authority import with_locks
from apex_refinery.changes.direct_edits import acceptances
from apex_refinery.changes.promotion import candidates
from apex_refinery.changes.provenance.evidence_summary import loader_notes
from apex_refinery.common.structs import Struct
from apex_refinery.repository.assessment import AssessedRun
from apex_refinery.repository.attached_evidence import runs_with
from apex_refinery.repository.drift import Drift
from apex_refinery.repository.record_types import ProposalRecord
from apex_refinery.repository.subject_change import SubjectChange
from apex_refinery.repository.workspace import Workspace

UNTESTED = "untested"
ChangeKind = Literal["edited", "new", "moved", "deleted", "relinked", "attached", "loads"]


class ProvenChange(Struct, kw_only=True):
    skill: str
    """Its name, or an attached file's path."""
    verdict: str
    path: str
    kind: ChangeKind
    """`loads`: the skill is unchanged, and was tested with a changed attached file."""
    notes: tuple[str, ...] = ()
    proposal: str | None = None
    page: str | None = None
    experiment: str | None = None
    broken: tuple[str, ...] = ()
    protects: tuple[str, ...] = ()
    """The cases that came with the edit."""
    still_failing: tuple[str, ...] = ()
    """Those of them that the edit does not mostly pass. For a new skill with no gain, any of its cases."""
    needs_override: tuple[str, ...] = ()

    @property
    def is_ready(self) -> bool:
        """Whether nothing speaks against approving it."""
        is_bad = self.verdict in ("worse", "invalid")
        return not (is_bad or self.broken or self.still_failing or self.needs_override)

    def with_run(self, run: AssessedRun | None) -> "ProvenChange":
        if run is None:
            return self
        notes = (
            f"{run.counts}.",
            *([f"It does not count: {run.caveat}."] if run.caveat else []),
            *self.notes,
        )
        return self.replace(verdict=run.verdict, experiment=run.id, broken=tuple(run.broken), notes=notes)


class ProofReport(Struct):
    changes: list[ProvenChange]
    trials: int = 0
    """Those behind the results that were filed now."""
    id: str | None = None
    """Of the change record. None if nothing new was filed."""
    commit: str | None = None
    branch: str | None = None

    @property
    def status(self) -> Literal["passed", "failed", "invalid"]:
        if any(not it.is_ready and it.verdict != "invalid" for it in self.changes):
            return "failed"
        return "passed" if all(it.is_ready for it in self.changes) else "invalid"


def with_policy_of_proposal(workspace: Workspace, change: ProvenChange) -> ProvenChange:
    record = workspace.repository.read_record(ProposalRecord, str(change.proposal))
    return change.replace(needs_override=_needs([candidates.prepare(workspace, record).change]))


def of_drift(workspace: Workspace, drift: Drift, tried: ProvenChange | None) -> ProvenChange:
    """A move, a deletion, a link or an attached file. `tried` is what a run found of a moved skill."""
    accepts = acceptances(workspace, [drift])[0]
    needs = _needs(with_locks(SubjectChange(workspace, "record", it)) for it in accepts)
    if tried:
        return tried.replace(needs_override=needs)
    change = ProvenChange(
        skill=drift.name, verdict=UNTESTED, path=drift.path, kind="attached", needs_override=needs
    )
    if not drift.is_attached:
        return change.replace(kind="relinked" if drift.subject else "deleted")
    runs = list(runs_with(workspace, drift.path, accepts[0].digest).values())
    notes = loader_notes(workspace, drift.path, accepts[0].digest)
    if any(it and it.verdict == "worse" for it in runs):
        change = change.replace(verdict="worse")
    elif runs and all(it and it.meets("tested") for it in runs):
        change = change.replace(verdict="no-harm")
    elif not any(runs):
        notes.append("Only an agent loads it, and only inside a plugin. No other runner can test it.")
    return change.replace(notes=tuple(notes))


def _needs(changes: Iterable[SubjectChange]) -> tuple[str, ...]:
    needed = (it for it in changes if it.needs_approval())
    return tuple(dict.fromkeys(reason for it in needed for reason in it.needs_override().values()))
