"""Why a directive is refused before anything is spent on it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from apex_refinery.common import limits
from apex_refinery.common.text import visible
from apex_refinery.common.words import split_words
from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.check_types.table import type_of
from apex_refinery.engine.values import text_or_none
from apex_refinery.experiments.refine.directive import Directive, says
from apex_refinery.experiments.refine.rejections import Rejected, was_tried
from apex_refinery.experiments.refine.working_copy import WorkingCopy
from apex_refinery.repository.policy.capabilities import growth
from apex_refinery.repository.policy.sections import changed_sections

_RUN_OF_WORDS = 5

Phrase = tuple[str, ...]


class CopyDetector:
    """Finds text that repeats a case, by its words alone, so a paraphrase gets by.

    What the subject already says is no copy, and nor is a format or wording that cases share.
    """

    def __init__(self, cases: Sequence[Case], original: str) -> None:
        known = _phrases_within(original)
        asked = Counter(phrase for case in cases for phrase in set(_asked(case)))
        expected = Counter(phrase for case in cases for phrase in set(_expected(case)))
        self._texts = {it for it, uses in asked.items() if uses <= max(len(cases) // 2, 2)} - known
        self._answers = {it for it, uses in expected.items() if uses == 1} - known

    def found_in(self, text: str) -> str | None:
        """`text` or `answer`. It names no case, because the case may be held out."""
        phrases = _phrases_within(text)
        return "text" if phrases & self._texts else "answer" if phrases & self._answers else None


def _asked(case: Case) -> Iterator[Phrase]:
    for text in (*(turn.content for turn in case.turns), *map(text_or_none, case.files.values())):
        yield from (phrase for phrase in _phrases_of(text or "") if len(phrase) > 1)


def _expected(case: Case) -> Iterator[Phrase]:
    texts = (text for it in case.checks if not it.negated for text in type_of(it).expected_texts(it))
    return (phrase for text in texts for phrase in _phrases_of(text) if _is_distinctive(phrase))


def _is_distinctive(phrase: Phrase) -> bool:
    """An answer such as `a` or `no` is in too many honest sentences."""
    return len(spelled := "".join(phrase)) > 2 or (len(spelled) == 2 and not spelled.isalpha())


def _phrases_of(text: str) -> set[Phrase]:
    """Its runs of words, or all of it where it is shorter."""
    words = split_words(text)
    return _runs(words, min(len(words), _RUN_OF_WORDS)) if words else set()


def _phrases_within(text: str) -> set[Phrase]:
    words = split_words(text)
    return {phrase for length in range(1, _RUN_OF_WORDS + 1) for phrase in _runs(words, length)}


def _runs(words: Sequence[str], length: int) -> set[Phrase]:
    return {tuple(words[start : start + length]) for start in range(len(words) - length + 1)}


_DESCRIPTION_CHARACTERS = 1024


class Guards:
    def __init__(self, working_copy: WorkingCopy, copying: CopyDetector, max_growth: int | None) -> None:
        self._working_copy, self._copying = working_copy, copying
        size = len(working_copy.part(()))
        self._cap = max_growth or max(limits.REFINE_GROWTH_CHARACTERS, size // 4)

    def room(self, kept: Sequence[Directive], freed: int = 0) -> int:
        """How long the next directive may be, if it takes the place of `freed` characters."""
        grown = sum(len(it.text) - len(it.replaces) for it in kept)
        left = [limits.DIRECTIVE_CHARACTERS, self._cap - grown + freed]
        if self._working_copy.aim == "description":
            left.append(_DESCRIPTION_CHARACTERS - len(self._working_copy.part(kept)) - len(". ") + freed)
        return max(0, min(left))

    def objection(self, directive: Directive, kept: Sequence[Directive], rejected: Sequence[Rejected]) -> str:
        """Empty if it may be tried."""
        return (
            next(self._objections_to_words(directive, kept, rejected), "")
            or next(self._objections_to_place(directive, kept), "")
            or next(self._objections_to_effect([*kept, directive]), "")
        )

    def _objections_to_words(
        self, directive: Directive, kept: Sequence[Directive], rejected: Sequence[Rejected]
    ) -> Iterator[str]:
        text = directive.text
        if not (text or directive.replaces) or visible(text) != text:
            yield "It is empty, or holds control characters."
        if "[REDACTED:" in text:
            yield "It holds something that looks like a secret."
        if len(text) > (room := self.room(kept, len(directive.replaces))):
            yield f"It passes the cap on growth: it has {len(text):,} characters, and {room:,} are allowed."
        if copied := self._copying.found_in(text):
            yield f"It copies a case's {copied}, which would pass that case and teach nothing."
        if text == directive.replaces or (
            not directive.replaces and says(self._working_copy.part(kept), text)
        ):
            yield "The text already says this."
        if was_tried(str(directive), rejected):
            yield "It was already tried on this very text, and rejected."

    def _objections_to_place(self, directive: Directive, kept: Sequence[Directive]) -> Iterator[str]:
        aim, text = self._working_copy.aim, self._working_copy.part(kept)
        passage = directive.clarifies or directive.replaces
        if directive.clarifies and directive.replaces:
            yield "It cannot both follow a passage and replace one."
        elif directive.clarifies and aim == "description":
            yield "A description can only be added to at its end."
        elif passage and text.count(passage) != 1:
            verb = "clarifies" if directive.clarifies else "replaces"
            yield f"The passage that it {verb} must occur exactly once in the {aim}."
        elif not directive.text and directive.replaces.strip() == text:
            yield f"It would leave no {aim}."

    def _objections_to_effect(self, directives: Sequence[Directive]) -> Iterator[str]:
        working_copy = self._working_copy
        before, after = working_copy.base, working_copy.candidate(directives)
        for heading in changed_sections(working_copy.locked, before.files, after.files):
            yield f"It touches the locked section '{heading}'."
        for raised in growth(working_copy.subject.entry_name, before, after):
            yield f"It raises a capability ({raised})."
