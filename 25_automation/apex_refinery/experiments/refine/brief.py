"""Deciding what a proposer may see."""

from collections.abc import Sequence

from apex_refinery.common import frontmatter, limits
from apex_refinery.engine.values import digest
from apex_refinery.experiments.refine.copy_detector import CopyDetector
from apex_refinery.experiments.refine.critique import Failure
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.guards import Guards
from apex_refinery.experiments.refine.proposers.interface import Brief
from apex_refinery.experiments.refine.rejections import Rejected, note_rejection, tried_here, was_tried
from apex_refinery.experiments.refine.setup import Setup
from apex_refinery.experiments.refine.working_copy import description_in
from apex_refinery.repository.record_types import RejectedDirective


class BriefWriter:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._key, manuscript = setup, setup.key(), setup.manuscript
        self._copying = CopyDetector([*setup.sides.tuning, *setup.sides.held_out], manuscript.text(()))
        self._copying_held_out = CopyDetector(setup.sides.held_out, manuscript.text(()))
        self._guards = Guards(manuscript, self._copying, setup.settings.max_growth)

    def brief(self, kept: Sequence[Directive], failures: Sequence[Failure]) -> Brief:
        manuscript, tuning = self._setup.manuscript, self._setup.sides.tuning
        shown = [self._harmless(it) for it in self._rejected(kept)[-limits.REJECTED_DIRECTIVES_SHOWN :]]
        text, room = manuscript.part(kept), self._guards.room(kept)
        return Brief(manuscript.aim, text, tuning, failures, shown, self._neighbours(), room)

    def objection(self, directive: Directive, kept: Sequence[Directive]) -> str:
        return self._guards.objection(directive, kept, self._rejected(kept))

    def remember(
        self, directive: Directive, kept: Sequence[Directive], reason: str, *, was_played: bool
    ) -> None:
        # Words that were refused in one place may be fine in another.
        setup, basis = self._setup, self._basis(kept) if was_played or not directive.clarifies else ""
        if directive.text and not was_tried(directive.text, self._rejected(kept)):
            note_rejection(
                setup.worktree, setup.target, RejectedDirective(directive.text, reason, basis), was_played
            )

    def _rejected(self, kept: Sequence[Directive]) -> list[Rejected]:
        setup = self._setup
        tried = dict.fromkeys([*setup.tried_on_record, *tried_here(setup.worktree, setup.target)])
        basis = self._basis(kept)
        return [*setup.rejected_by_people, *(Rejected(it.text, it.reason, it.basis == basis) for it in tried)]

    def _basis(self, kept: Sequence[Directive]) -> str:
        setup = self._setup
        return digest(
            [self._key, setup.manuscript.text(kept), setup.settings.max_growth, setup.manuscript.locked]
        )

    def _harmless(self, rejected: Rejected) -> Rejected:
        """What an earlier run or a person quoted may be held out in this one."""
        said = f"{rejected.text}\n{rejected.reason}"
        if self._copying.found_in(said) and self._copying_held_out.found_in(said):
            return Rejected("(withheld)", "It quotes a case.", binds=False)
        return rejected

    def _neighbours(self) -> dict[str, str]:
        plugin_context = self._setup.venue.context.plugin_context
        files = plugin_context.files if plugin_context and self._setup.manuscript.aim == "description" else {}
        texts = {
            path: data.decode(errors="replace") for path, data in files.items() if path.endswith("SKILL.md")
        }
        named = [
            (str(frontmatter.metadata(it).get("name", path)), description_in(it))
            for path, it in texts.items()
        ]
        return dict(named[: limits.NEIGHBOURS_SHOWN])
