"""Telling a general rule from one that repeats a case. It reads spelling, so a paraphrase gets by."""

from collections import Counter
from collections.abc import Iterator, Sequence

from apex_refinery.common.words import split_words
from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.check_types.table import type_of
from apex_refinery.engine.values import text_or_none

_RUN_OF_WORDS = 5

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
    texts = (text for it in case.checks if not it.negated for text in type_of(it).expected_texts(it))
    return (phrase for text in texts for phrase in _marks_of(text) if _is_telling(phrase))


def _is_telling(phrase: Phrase) -> bool:
    """An answer such as `a` or `no` is in too many honest sentences."""
    return len(spelled := "".join(phrase)) > 2 or (len(spelled) == 2 and not spelled.isalpha())


def _marks_of(text: str) -> set[Phrase]:
    """Its runs of words, or all of it where it is shorter."""
    words = split_words(text)
    return _runs(words, min(len(words), _RUN_OF_WORDS)) if words else set()


def _phrases_within(text: str) -> set[Phrase]:
    words = split_words(text)
    return {phrase for length in range(1, _RUN_OF_WORDS + 1) for phrase in _runs(words, length)}


def _runs(words: Sequence[str], length: int) -> set[Phrase]:
    return {tuple(words[start : start + length]) for start in range(len(words) - length + 1)}
