"""Matching the lines of two versions of a file, in time that grows with their length and not its square."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher

# difflib's time is the number of lines times the number of changes.
_MOST_FOR_DIFFLIB = 2_000


class LineMatcher(SequenceMatcher[Hashable]):
    """A long file is first cut at the lines that each version has once, as a patience diff does."""

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        self._old, self._new = old, new
        self._is_short = max(len(old), len(new)) <= _MOST_FOR_DIFFLIB
        super().__init__(None, old, new if self._is_short else ())

    def get_matching_blocks(self) -> list[Match]:
        if self._is_short:
            return super().get_matching_blocks()
        blocks: list[Match] = []
        for i, j, size in _runs(self._old, self._new):
            if blocks and ((last := blocks[-1]).a + last.size, last.b + last.size) == (i, j):
                blocks[-1] = Match(last.a, last.b, last.size + size)
            elif size:
                blocks.append(Match(i, j, size))
        return [*blocks, Match(len(self._old), len(self._new), 0)]


def _runs(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[int, int, int]]:
    i = j = 0
    for next_i, next_j in [*_anchors(old, new), (len(old), len(new))]:
        if i < next_i and j < next_j:
            yield from ((i + a, j + b, size) for a, b, size in _between(old[i:next_i], new[j:next_j]))
        yield next_i, next_j, int(next_i < len(old))
        i, j = next_i + 1, next_j + 1


def _between(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[int, int, int]]:
    """What is still long between the common ends counts as replaced."""
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    yield 0, 0, head
    if max(len(old), len(new)) - head - tail <= _MOST_FOR_DIFFLIB:
        middle = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
        yield from ((head + a, head + b, size) for a, b, size in middle.get_matching_blocks())
    yield len(old) - tail, len(new) - tail, tail


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The most lines, of those that each has once, that come in the same order in both."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(i, places[line]) for i, line in enumerate(old) if line in places]
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        lengths.append(length := bisect_left(ends, j))
        ends[length : length + 1] = [j]
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]
