"""A paired test that may be read after every round without raising its error rate.

If the variants are alike, each case's whole history of differences is as likely to have the other sign.
So the test replays the run under many choices of signs. At each look it sets aside the choices with the
highest totals, as many as the level spent so far allows. The real run is one of those choices, so it is
set aside, and called significant, no more often than the level says.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

from apex_refinery.engine.verdicts.statistics import as_whole_numbers

_SIGN_CHOICES = 2048


class SequentialTest:
    """Tests for a gain and for a loss, each at its own level."""

    def __init__(self, cases: int, gain_level: float, loss_level: float) -> None:
        self._choices = _sign_choices(cases)
        self._gain, self._loss = _Side(gain_level, len(self._choices)), _Side(loss_level, len(self._choices))

    @property
    def shows_gain(self) -> bool:
        return self._gain.is_significant

    @property
    def shows_loss(self) -> bool:
        return self._loss.is_significant

    def look(self, differences: Sequence[float], progress: float) -> None:
        """`differences` has each case's mean so far. `progress` is the share of the rounds that are done."""
        cases_by_weight: dict[int, int] = {}
        for index, weight in enumerate(as_whole_numbers(differences)):
            cases_by_weight[weight] = cases_by_weight.get(weight, 0) | 1 << index
        # Adding up only the cases that keep their sign ranks the choices as the signed totals would.
        totals = [0] * len(self._choices)
        for weight, cases in cases_by_weight.items():
            kept = (weight * (choice & cases).bit_count() for choice in self._choices)
            totals = list(map(int.__add__, totals, kept)) if weight else totals
        self._gain.look(totals, progress)
        self._loss.look([-total for total in totals], progress)


class _Side:
    def __init__(self, level: float, choices: int) -> None:
        self._level, self._remaining = level, list(range(choices))

    @property
    def is_significant(self) -> bool:
        return self._remaining[0] != 0

    def look(self, totals: list[int], progress: float) -> None:
        unspent = int(self._level * progress * len(totals)) - (len(totals) - len(self._remaining))
        bar = sorted((totals[index] for index in self._remaining), reverse=True)[unspent]
        self._remaining = [index for index in self._remaining if totals[index] <= bar]


@lru_cache(maxsize=8)
def _sign_choices(cases: int) -> list[int]:
    """A set bit keeps a case's sign, so the first choice is the real run. Every machine draws the same."""
    real = (1 << cases) - 1
    if real < _SIGN_CHOICES:
        return list(range(real, -1, -1))
    width = cases // 8 + 1
    drawn = hashlib.shake_128(b"signs").digest(width * (_SIGN_CHOICES - 1))
    return [real, *(int.from_bytes(drawn[at : at + width]) & real for at in range(0, len(drawn), width))]
