"""Telling a general rule from one that repeats a case. It reads spelling, so a paraphrase gets by."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.values import as_text, text_or_none
from apex_refinery.experiments.refine.directive import words_of

_RUN_OF_WORDS = 5
_ANSWERS = ("equals", "starts-with", "contains", "icontains")
_LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")

Phrase = tuple[str, ...]


class CopyDetector:
    """What the subject already says copies nothing, and nor does a format or wording that cases share."""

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
        yield from (phrase for phrase in _marks_of(text or "") if len(phrase) > 1)


def _expected(case: Case) -> Iterator[Phrase]:
    for check in (it for it in case.checks if not it.negated):
        values = [check.value] if check.type in _ANSWERS else check.value if check.type in _LISTS else []
        values = _spelled_out(as_text(check.value)) if check.type == "regex" else values
        yield from (phrase for value in values for phrase in _marks_of(as_text(value)) if _is_telling(phrase))


def _spelled_out(pattern: str) -> list[str]:
    """The answers of a pattern that is no more than words, anchors and alternatives."""
    plain = re.sub(r"\(\?[a-z]*[:)]|\\s[*+?]?|\\[bAZ]|\\\W|[()^$]", " ", pattern)
    return [] if re.search(r"[\\\[{*+?]", plain) else plain.split("|")


def _is_telling(phrase: Phrase) -> bool:
    """An answer such as `a` or `no` is in too many honest sentences."""
    return len(spelled := "".join(phrase)) > 2 or (len(spelled) == 2 and not spelled.isalpha())


def _marks_of(text: str) -> set[Phrase]:
    """Its runs of words, or all of it where it is shorter."""
    words = words_of(text)
    return _runs(words, min(len(words), _RUN_OF_WORDS)) if words else set()


def _phrases_within(text: str) -> set[Phrase]:
    words = words_of(text)
    return {phrase for length in range(1, _RUN_OF_WORDS + 1) for phrase in _runs(words, length)}


def _runs(words: Sequence[str], length: int) -> set[Phrase]:
    return {tuple(words[start : start + length]) for start in range(len(words) - length + 1)}
