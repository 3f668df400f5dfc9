"""What approvals, rejections, promotions and rollbacks add up to. Nothing here asks the clock."""

from collections.abc import Mapping
from functools import cached_property

from apex_refinery.repository.record_types import Acceptance, Approval, ChangeRecord


class Decisions:
    def __init__(self, changes: Mapping[str, ChangeRecord], approvals: Mapping[str, Approval]) -> None:
        self._approvals = approvals
        self._steps = [(it, step) for it in changes.values() for step in it.accepts if step.proposal]

    @cached_property
    def promotions(self) -> dict[str, Acceptance]:
        """By change id, rolled back or not."""
        return {change.id: step for change, step in self._steps if change.action == "promote"}

    @cached_property
    def undone_by(self) -> dict[str, str]:
        return {id: change.id for change, step in self._steps for id in step.undoes or ()}

    @cached_property
    def standing(self) -> dict[str, Acceptance]:
        return {id: step for id, step in self.promotions.items() if id not in self.undone_by}

    def granted(self, covers: str) -> list[Approval]:
        return [it for it in self._approvals.values() if (it.decision, it.covers) == ("approved", covers)]

    @cached_property
    def rejections(self) -> list[Approval]:
        """Those that no approval overrules."""
        overruled = {
            id for it in self._approvals.values() if it.decision == "approved" for id in it.overrules
        }
        return [it for id, it in self._approvals.items() if it.decision == "rejected" and id not in overruled]

    @cached_property
    def retired_cases(self) -> frozenset[str]:
        return frozenset(str(approval.target) for approval in self.granted("retirement"))

    @cached_property
    def protected_cases(self) -> dict[str, str]:
        """The permanent set: each case's id, and the promotion that brought it."""
        joined = ((case, id) for id, step in self.standing.items() for case in step.cases)
        return {case: id for case, id in joined if case not in self.retired_cases}

    @cached_property
    def statuses(self) -> dict[str, str]:
        """Of each proposal on which anything was decided. Later lines outrank earlier ones."""
        used = {step.approval for step in self.promotions.values()}
        return {
            **{step.proposal: "rolled back" for step in self.promotions.values()},
            **{str(it.target): "approved" for it in self.granted("proposal") if it.id not in used},
            **{str(it.target): "rejected" for it in self.rejections},
            **{step.proposal: "promoted" for step in self.standing.values()},
        }
