"""What approvals, rejections, promotions and rollbacks add up to. Nothing here asks the clock."""

from collections.abc import Mapping
from functools import cached_property

from apex_refinery.repository.record_types import Acceptance, Approval, ChangeRecord


class Decisions:
    def __init__(self, changes: Mapping[str, ChangeRecord], approvals: Mapping[str, Approval]) -> None:
        self._approvals = approvals
        self._accepted = [(change, it) for change in changes.values() for it in change.accepts if it.proposal]

    @cached_property
    def promotions(self) -> dict[str, Acceptance]:
        """By change id, rolled back or not."""
        return {change.id: it for change, it in self._accepted if change.action == "promote"}

    @cached_property
    def undone_by(self) -> dict[str, str]:
        return {id: change.id for change, it in self._accepted for id in it.undoes or ()}

    @cached_property
    def standing(self) -> dict[str, Acceptance]:
        return {id: it for id, it in self.promotions.items() if id not in self.undone_by}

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
        joined = ((case, id) for id, it in self.standing.items() for case in it.cases)
        return {case: id for case, id in joined if case not in self.retired_cases}

    @cached_property
    def statuses(self) -> dict[str, str]:
        """Of each proposal on which anything was decided. Later lines outrank earlier ones."""
        used = {it.approval for it in self.promotions.values()}
        return {
            **{it.proposal: "rolled back" for it in self.promotions.values()},
            **{str(it.target): "approved" for it in self.granted("proposal") if it.id not in used},
            **{str(it.target): "rejected" for it in self.rejections},
            **{it.proposal: "promoted" for it in self.standing.values()},
        }
