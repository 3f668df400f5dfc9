"""What the policy demands of one change to a subject. Commands and `check` ask the same code."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import listed
from apex_refinery.repository.acceptance import (
    ancestors,
    digest_before,
    digests_beside,
    lineage,
    only_parent,
    starts_of,
)
from apex_refinery.repository.evidence import Evidence
from apex_refinery.repository.policy.approvers import objections_to_approver
from apex_refinery.repository.policy.policies import Policy
from apex_refinery.repository.record_types import ATTACHED, Acceptance, Approval
from apex_refinery.repository.workspace import Workspace

if TYPE_CHECKING:
    from apex_refinery.engine.cases.case import Case
    from apex_refinery.repository.assessment import Assessment

_COVERS = {"promote": "proposal", "rollback": "rollback"}


class SubjectChange(Struct):
    """An acceptance that is on record, or that a command is about to write."""

    workspace: Workspace
    action: str
    accepted: Acceptance
    author: str | None = None
    """None until someone makes the change."""
    locked: Sequence[str] = ()
    """The locked sections that it changes."""
    new_cases: "Sequence[Case]" = ()
    """Those of its regression cases that have no record yet."""
    is_superseded: bool = False
    """A later change of the same branch was tried against the base, and answers for the evidence of both."""

    @property
    def covers(self) -> str:
        return _COVERS.get(self.action, "edit")

    @property
    def policy(self) -> Policy:
        # A link that came after this change does not judge it. That link is a change of its own.
        policies, accepted = self.workspace.policies, self.accepted
        later = self.workspace.attachments.new_links.difference(accepted.links) if policies.keys else ()
        return policies.of(accepted.path, without=later, lost=self.lost_links)

    @property
    def history(self) -> dict[str, Acceptance]:
        return self.workspace.histories.get(self.accepted.path, {})

    @property
    def parents(self) -> list[str]:
        return self.accepted.parents

    @property
    def baseline(self) -> str | None:
        return digest_before(self.history, starts_of(self.accepted)) or self._baseline_of_backport()

    def _baseline_of_backport(self) -> str | None:
        """A cherry-pick leaves its parents behind. Its approval holds on the same bytes here."""
        if not (starts := starts_of(self.accepted)) or not self.history.keys().isdisjoint(starts):
            return None
        approval, id = self.workspace.records.approvals.get(self.accepted.approval), self._change_id
        approved_on = approval.subject.digest if approval else None
        return approved_on if id and approved_on in digests_beside(self.history, id) else None

    @property
    def _tried_edit(self) -> tuple[str, str | None, str | None]:
        """The path, baseline and candidate of a run that tried it. No candidate where none could have."""
        accepted, history, starts = self.accepted, self.history, starts_of(self.accepted)
        if baseline := self._baseline_of_backport():
            return accepted.path, baseline, accepted.digest
        if accepted.moved_from:
            history, starts = self.workspace.histories.get(accepted.moved_from, {}), self._parents_of_move()
        is_unclear = len({history[id].digest if id in history else id for id in starts}) > 1
        is_lost = not history.keys() >= set(starts)
        return (
            accepted.path,
            digest_before(history, starts),
            None if is_unclear or is_lost else accepted.digest,
        )

    @property
    def _change_id(self) -> str | None:
        """None until it is on record."""
        return next((id for id, it in self.history.items() if it is self.accepted), None)

    def _parents_of_move(self) -> list[str]:
        origin, workspace = self.accepted.moved_from, self.workspace
        if departure := workspace.histories.get(origin, {}).get(self._change_id or ""):
            return departure.parents
        return list(workspace.accepted[origin].heads) if origin in workspace.accepted else []

    def _arrival(self) -> "SubjectChange | None":
        """Where the subject went, if this is the first half of a move."""
        workspace, own = self.workspace, self.accepted
        if own.digest is not None:
            return None
        if id := self._change_id:
            arrivals = [it for it in workspace.records.changes[id].accepts if it.moved_from == own.path]
        else:
            moved = (it.subject for it in workspace.pending if it.moved_from == own.path and it.subject)
            arrivals = [own.replace(path=it.path, digest=it.digest, moved_from=own.path) for it in moved]
        return self.replace(accepted=arrivals[0]) if arrivals else None

    @property
    def proposers(self) -> list[str | None]:
        """Whoever filed the proposal or a draft of it; with no proposal, whoever makes the change."""
        repository, records = self.workspace.repository, self.workspace.records
        if self.covers != "proposal":
            return [] if self.author is None else [self.author]
        paths = (repository.path_of("proposal", id) for id in records.drafts_of(self.accepted.proposal))
        return [change.author for path in paths for change in records.added_by.get(path, [])] or [None]

    @property
    def lost_links(self) -> list[str]:
        """Symbolic links that no longer lead to the subject. Agents load it through them."""
        return sorted(self._earlier_links.difference(self.accepted.links))

    @property
    def gained_links(self) -> list[str]:
        """New symbolic links that load the subject from a place with a stricter policy."""
        workspace, gained = self.workspace, set(self.accepted.links) - self._earlier_links
        tightening = gained and gained & workspace.policies.tightening_links(self.accepted.path)
        return sorted(tightening and tightening & workspace.attachments.new_links)

    @property
    def _earlier_links(self) -> set[str]:
        return {it for id in self.parents if id in self.history for it in self.history[id].links}

    @property
    def only_starts_to_govern(self) -> bool:
        """It is an attached file's first record, of the bytes that the merge base has."""
        accepted = self.accepted
        is_first = accepted.kind == ATTACHED and accepted.digest is not None and not self.parents
        return is_first and self.workspace.attachments.is_as_before(accepted.path, accepted.digest)

    @property
    def reverted_promotions(self) -> list[str]:
        """Those of this proposal. Each voids the approvals that came before it."""
        return self.workspace.reverted_promotions(self.accepted.proposal) if self.covers == "proposal" else []

    @property
    def _needs_evidence(self) -> bool:
        return self.policy.needs_trials and self.covers != "rollback" and not self.is_superseded

    def evidence(self) -> list[Evidence]:
        """The results that an approval cites. `assessment` says whether they count."""
        records = self.workspace.records
        earlier = (self.history[id] for parent in self.parents for id in lineage(self.history, parent))
        kept = {id for acceptance in earlier for id in acceptance.cases} - records.decisions.retired_cases
        index = self.workspace.proof
        found = index.evidence(*self._tried_edit, kept)
        # What was promoted stays proven, whatever becomes of the skills that a process binds.
        return found if self._change_id else list(map(index.as_of_now, found))

    def assessment(self, *, is_new: bool = True) -> "Assessment":
        """Today's rules judge a new change. One that has already been merged is only described."""
        from apex_refinery.repository.assessment import assess

        accepted, records = self.accepted, self.workspace.records
        recorded = (self.workspace.suites.recorded(id) for id in accepted.cases if id in records.cases)
        added = chain(recorded, self.new_cases)
        return assess(self.workspace, *self._tried_edit, self.evidence(), added, is_new=is_new)

    def lack_of_evidence(self, level: str) -> str | None:
        """What the policy level `tested` or `evidence` misses."""
        accepted = self.accepted
        if accepted.kind != ATTACHED:
            return (self._arrival() or self).assessment().objection(level)
        if level == "evidence":
            is_proven = not self.assessment().objection(level)
            return (
                None
                if is_proven
                else f"no experiment on {accepted.name} itself finds these bytes better or fixed"
            )
        from apex_refinery.repository.attached_evidence import runs_with

        runs = runs_with(self.workspace, accepted.path, accepted.digest)
        lacking = [path for path, run in runs.items() if not (run and run.meets(level))]
        if runs and not lacking:
            return None
        return f"no run of {listed(lacking, 3) or 'a skill'} with this {accepted.name} finds it free of harm"

    def rejections(self) -> list[Approval]:
        """Standing rejections of this proposal, or of the same bytes under another."""
        path, proposal = self.accepted.path, self.accepted.proposal
        decisions = self.workspace.records.decisions
        is_undone = any(decisions.promotions.get(id) is self.accepted for id in decisions.undone_by)
        standing = [] if is_undone or self.covers == "rollback" else self.workspace.rejections
        same = (it for it in standing if it.subject.path == path)
        return [it for it in same if it.target == proposal or (it.candidate or "") == self.accepted.digest]

    def needs_approval(self) -> bool:
        if self.action == "promote":
            return True
        is_exempt = self._keeps_the_bytes() or (self.undoes_the_newest_promotion() and not self.policy.frozen)
        if self.only_starts_to_govern or (is_exempt and not (self.lost_links or self.gained_links)):
            return False
        return self.policy.needs_approval or self.policy.frozen or bool(self.locked)

    def needs_override(self) -> dict[str, str]:
        """What only an override can waive, and why."""
        policy, name, needs = self.policy, self.accepted.name, {}
        if policy.frozen:
            needs["frozen"] = f"{name} is frozen"
        if self.locked:
            section = f"the locked section {', '.join(self.locked)}"
            is_gone = self.accepted.digest is None
            needs["locked"] = (
                f"it takes {section} away from {self.accepted.path}" if is_gone else f"it changes {section}"
            )
        if self._needs_evidence and (lack := self.lack_of_evidence(policy.level)):
            needs["evidence"] = lack
        if rejections := self.rejections():
            needs["rejection"] = f"it was rejected in {rejections[0].id}"
        return needs

    def mismatches(self, approval: Approval) -> Iterator[str]:
        """Each way in which the approval is about something else."""
        accepted = self.accepted
        if approval.decision != "approved":
            yield "it is a rejection"
        if approval.subject.path != accepted.path:
            yield f"it is about {approval.subject.path}"
        if (approval.covers, approval.target) != (self.covers, accepted.proposal or None):
            yield f"it covers the {approval.covers} {approval.target or 'of other bytes'}"
        if (approval.subject.digest, approval.parents) != (self.baseline, self.parents):
            yield "it was given on another baseline"
        if accepted.since and accepted.since not in ancestors(self.history, self.parents):
            yield f"it was tried against {accepted.since}, which it does not build on"
        if approval.candidate != accepted.digest:
            yield "it was given for other bytes"
        if approval.cases != accepted.cases:
            yield "it was given for other regression cases"
        for link in sorted(set(self.lost_links).difference(approval.unlinks)):
            yield f"it was given while {link} led to the subject"

    def objections(self, approval: Approval) -> Iterator[str]:
        """Why the policy does not accept an approval that fits."""
        yield from objections_to_approver(self.workspace.repository, self.policy, approval, self.proposers)
        for id in sorted(set(self.reverted_promotions).difference(approval.after)):
            yield f"it was given before the promotion {id} was reverted"
        cited = [it.id for it in self.evidence() if it.cited in approval.evidence]
        if len(cited) < len(approval.evidence):
            yield "the evidence that it cites is gone, has changed, or is for other bytes"
        for waiver, reason in self.needs_override().items():
            # A rejection that an approval overrules no longer stands, so one that stands came later.
            if waiver == "rejection" or waiver not in approval.waives:
                yield reason + ("" if waiver == "rejection" else ", and it holds no override")
        # An attached file and the first half of a move rest on the results of other subjects.
        has_own_runs = self.accepted.digest and (self.accepted.kind != ATTACHED or self.evidence())
        if self._needs_evidence and has_own_runs and "evidence" not in approval.waives:
            supporting = {it.id for it in self.assessment().runs if it.meets(self.policy.level)}
            if supporting.isdisjoint(cited):
                yield "it cites no supporting evidence"

    def lapses(self, approval: Approval) -> list[str]:
        """Why the approval cannot be used now. Evidence that came after it counts as a change."""
        reasons = list(self.mismatches(approval)) or list(self.objections(approval))
        unseen = [it.id for it in self.evidence() if it.cited not in approval.evidence]
        return reasons or [f"{id} came after it" for id in unseen]

    def approvals(self) -> list[Approval]:
        """Those that were meant for this change, whether they still hold or not."""
        granted = self.workspace.records.decisions.granted(self.covers)
        meant = (self.accepted.path, self.accepted.proposal or None)
        return [it for it in granted if (it.subject.path, it.target) == meant]

    def approval(self) -> Approval | None:
        return next((it for it in self.approvals() if not self.lapses(it)), None)

    def _keeps_the_bytes(self) -> bool:
        earlier = [self.history.get(id) for id in self.parents]
        same = (self.accepted.digest, self.accepted.kind)
        return bool(earlier) and all(it and (it.digest, it.kind) == same for it in earlier)

    def undoes_the_newest_promotion(self) -> bool:
        """It must be the very next change, or a chain of rollbacks could undo every promotion unapproved."""
        undone = self.accepted.undoes or []
        promotions = self.workspace.records.decisions.promotions
        follows_a_promotion = len(undone) == 1 and undone == self.parents and undone[0] in promotions
        return follows_a_promotion and self.undoes_what_it_says()

    def undoes_what_it_says(self) -> bool:
        undone, parent = self.accepted.undoes or [], only_parent(self.accepted)
        if not (undone and parent and lineage(self.history, parent)[: len(undone)] == undone):
            return False
        earlier = digest_before(self.history, starts_of(self.history[undone[-1]]))
        is_same_kind = self.accepted.kind == self.history[parent].kind
        return self.action == "rollback" and is_same_kind and earlier == self.accepted.digest
