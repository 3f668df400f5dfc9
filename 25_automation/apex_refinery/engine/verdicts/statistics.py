"""The tests and intervals. Exact tests use whole numbers, so that every machine gets the same answer."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from apex_refinery.common.structs import Struct

# Divisible by every count of rounds up to 20, so that differences in pass rate are whole numbers.
_GRID = 232_792_560
_FINEST_WEIGHT = 100
_MOST_EXACT_PAIRS = 300
_MOST_EXACT_OUTCOMES = 1_000


class Interval(Struct):
    low: float
    high: float


class Tally(Struct):
    passed: int
    graded: int

    @property
    def rate(self) -> float:
        return self.passed / self.graded


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def normal_tail(z: float) -> float:
    """Without the last digits, which differ between maths libraries."""
    return float(f"{math.erfc(z / math.sqrt(2)) / 2:.9g}")


def sign_flip_p(differences: Sequence[float]) -> float:
    """The chance of a total this high if each paired difference were as likely to have the other sign."""
    weights = [weight for weight in as_whole_numbers(differences) if weight]
    sizes = sorted(abs(weight) for weight in weights)
    if len(sizes) > _MOST_EXACT_PAIRS:
        spread = math.sqrt(sum(size * size for size in sizes))
        return normal_tail((sum(weights) - 1) / spread)
    # One big integer holds the number of ways to reach each total, in fields of `width` bits.
    width, ways = len(sizes) + 2, 1
    for size in sizes:
        ways += ways << (size * width)
    at_least_as_high = ways >> (sum(weight for weight in weights if weight > 0) * width)
    # The remainder adds up the fields, as casting out nines adds up digits.
    return (at_least_as_high % ((1 << width) - 1)) / (1 << len(sizes))


def as_whole_numbers(differences: Sequence[float]) -> list[int]:
    weights = [round(difference * _GRID) for difference in differences]
    largest, unit = max(map(abs, weights), default=0), math.gcd(*weights) or 1
    scale = 1 / unit if largest <= unit * _FINEST_WEIGHT else _FINEST_WEIGHT / largest
    return [round(weight * scale) for weight in weights]


def exact_gain_p(strata: Iterable[tuple[Tally, Tally]], *, mid: bool = False) -> float:
    """Fisher's one-sided test that the second of each pair passes more often, with one stratum a case.

    The `mid` p-value counts only half the chance of the very result that was seen. A test on it errs about
    as often as its level says, where the plain one errs far less often on a few trials than on many.
    """
    tables = [
        (before, after, shares) for before, after in strata if len(shares := _shares(before, after)) > 1
    ]
    if sum(len(shares) for _, _, shares in tables) > _MOST_EXACT_OUTCOMES:
        return _approximate_gain_p([table[:2] for table in tables], 0 if mid else 0.5)
    ways, excess = [1], 0
    for before, after, shares in tables:
        passes = before.passed + after.passed
        own = [math.comb(after.graded, k) * math.comb(before.graded, passes - k) for k in shares]
        ways = _convolved(ways, own)
        excess += after.passed - shares.start
    return (2 * sum(ways[excess:]) - mid * ways[excess]) / (2 * sum(ways))


def _shares(before: Tally, after: Tally) -> range:
    """How many of the pair's passes could have fallen to the second."""
    passes = before.passed + after.passed
    return range(max(0, passes - before.graded), min(passes, after.graded) + 1)


def _approximate_gain_p(strata: Sequence[tuple[Tally, Tally]], correction: float) -> float:
    """Mantel and Haenszel's test. At this size it agrees with the exact one, which would take seconds."""
    excesses, variances = [], []
    for before, after in strata:
        trials = before.graded + after.graded
        rate = (before.passed + after.passed) / trials
        excesses.append(after.passed - after.graded * rate)
        variances.append(rate * (1 - rate) * before.graded * after.graded / (trials - 1))
    return normal_tail((math.fsum(excesses) - correction) / math.sqrt(math.fsum(variances)))


def _convolved(left: list[int], right: list[int]) -> list[int]:
    result = [0] * (len(left) + len(right) - 1)
    for offset, factor in enumerate(right):
        for index, value in enumerate(left, offset):
            result[index] += factor * value
    return result


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Student's 95% interval. None where the values have no spread from which to estimate one."""
    if len(values) < 2 or max(values) - min(values) < 1e-12:
        return None
    centre = mean(values)
    variance = math.fsum((value - centre) ** 2 for value in values) / (len(values) - 1)
    margin = t_quantile(0.025, len(values) - 1) * math.sqrt(variance / len(values))
    return Interval(centre - margin, centre + margin)


def bounded_interval(values: Sequence[float], lowest: float, highest: float) -> Interval:
    """A 95% interval for the mean of values with known bounds. It never has zero width."""
    interval = mean_interval(values)
    if interval is None:
        # All cases agree. This share of unseen cases could still differ (Clopper and Pearson's bound).
        unseen, centre = 1 - 0.025 ** (1 / len(values)), mean(values)
        return Interval(centre - unseen * (centre - lowest), centre + unseen * (highest - centre))
    return Interval(max(interval.low, lowest), min(interval.high, highest))


@lru_cache(maxsize=256)
def t_quantile(tail: float, freedom: int) -> float:
    """The value that Student's t exceeds with probability `tail`, which is at most a half."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _central_mass(angle, freedom) < 1 - 2 * tail else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _central_mass(angle: float, freedom: int) -> float:
    """P(|t| < sqrt(freedom) * tan(angle)), a finite series for whole degrees of freedom."""
    cosine, odd = math.cos(angle), freedom % 2
    term, series = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * series) * 2 / math.pi if odd else math.sin(angle) * series
