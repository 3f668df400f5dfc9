"""Comparing two versions of a text. Stored edits hold these hunks, so the matching must never change."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher

# difflib's time is the number of lines times the number of changes.
_MOST_FOR_DIFFLIB = 2_000


def lines_of(text: str) -> list[str]:
    """Split on LF alone, as git does. Each line keeps its end."""
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])


def unified_hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """The lines of a unified diff, below its two file names."""
    for steps in LineMatcher(old, new).get_grouped_opcodes():
        yield f"@@ -{_span(steps[0][1], steps[-1][2])} +{_span(steps[0][3], steps[-1][4])} @@\n"
        for tag, start, end, new_start, new_end in steps:
            yield from ((" " if tag == "equal" else "-") + line for line in old[start:end])
            yield from ("+" + line for line in new[new_start:new_end] if tag != "equal")


def _span(start: int, end: int) -> str:
    return str(end) if end == start + 1 else f"{start + (end > start)},{end - start}"


class LineMatcher(SequenceMatcher[Hashable]):
    """difflib, but a long file is first cut at its unique lines, as in a patience diff, to stay fast."""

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
    """Match the common start and end. If the middle is still too long, it counts as replaced."""
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    yield 0, 0, head
    if max(len(old), len(new)) - head - tail <= _MOST_FOR_DIFFLIB:
        middle = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
        yield from ((head + a, head + b, size) for a, b, size in middle.get_matching_blocks())
    yield len(old) - tail, len(new) - tail, tail


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The longest sequence of lines that occur once in each version, in the same order in both."""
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
