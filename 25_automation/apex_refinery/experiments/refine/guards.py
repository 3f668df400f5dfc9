"""Why a directive is refused before anything is spent on it."""

from collections.abc import Iterator, Sequence

from apex_refinery.common import limits
from apex_refinery.common.text import visible
from apex_refinery.experiments.refine.copy_detector import CopyDetector
from apex_refinery.experiments.refine.directive import Directive, says
from apex_refinery.experiments.refine.rejections import Rejected, was_tried
from apex_refinery.experiments.refine.working_copy import WorkingCopy
from apex_refinery.repository.policy.capabilities import growth
from apex_refinery.repository.policy.sections import changed_sections

_DESCRIPTION_CHARACTERS = 1024


class Guards:
    def __init__(self, manuscript: WorkingCopy, copying: CopyDetector, max_growth: int | None) -> None:
        self._manuscript, self._copying = manuscript, copying
        size = len(manuscript.part(()))
        self._cap = max_growth or max(limits.REFINE_GROWTH_CHARACTERS, size // 4)

    def room(self, kept: Sequence[Directive]) -> int:
        """How long the next directive may be."""
        left = [limits.DIRECTIVE_CHARACTERS, self._cap - sum(len(it.text) for it in kept)]
        if self._manuscript.aim == "description":
            left.append(_DESCRIPTION_CHARACTERS - len(self._manuscript.part(kept)) - len(". "))
        return max(0, min(left))

    def objection(self, directive: Directive, kept: Sequence[Directive], rejected: Sequence[Rejected]) -> str:
        """Empty if it may be tried."""
        return (
            next(self._to_its_words(directive, kept, rejected), "")
            or next(self._to_its_place(directive, kept), "")
            or next(self._to_its_effect([*kept, directive]), "")
        )

    def _to_its_words(
        self, directive: Directive, kept: Sequence[Directive], rejected: Sequence[Rejected]
    ) -> Iterator[str]:
        text = directive.text
        if not text or visible(text) != text:
            yield "It is empty, or holds control characters."
        if "[REDACTED:" in text:
            yield "It holds something that looks like a secret."
        if len(text) > (room := self.room(kept)):
            yield f"It passes the cap on growth: it has {len(text):,} characters, and {room:,} are allowed."
        if copied := self._copying.found_in(text):
            yield f"It copies a case's {copied}, which would pass that case and teach nothing."
        if says(self._manuscript.part(kept), text):
            yield "The text already says this."
        if was_tried(text, rejected):
            yield "It was already tried on this very text, and rejected."

    def _to_its_place(self, directive: Directive, kept: Sequence[Directive]) -> Iterator[str]:
        if directive.clarifies and self._manuscript.aim == "description":
            yield "A description can only be added to at its end."
        elif directive.clarifies and self._manuscript.part(kept).count(directive.clarifies) != 1:
            yield "The passage that it clarifies must occur exactly once in the instructions."

    def _to_its_effect(self, directives: Sequence[Directive]) -> Iterator[str]:
        manuscript = self._manuscript
        before, after = manuscript.base, manuscript.candidate(directives)
        for heading in changed_sections(manuscript.locked, before.files, after.files):
            yield f"It touches the locked section '{heading}'."
        for raised in growth(manuscript.subject.entry_name, before, after):
            yield f"It raises a capability ({raised})."
