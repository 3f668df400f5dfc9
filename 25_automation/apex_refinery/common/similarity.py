"""Which texts say nearly the same, by the words that they share."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from apex_refinery.common.words import split_terms

# Shared words as a fraction of all the words in two texts.
THRESHOLD = 0.8
# Each text is compared with at most this many others per rare word, which keeps the search linear.
_CANDIDATES_PER_WORD = 16

_STOP_WORDS = frozenset(
    """a about after all also an and any are as at be been before but by can could did do does for from had
    has have how i if in including into is it its like may more must no not of on only or other over should
    skill so such than that the their them then there these they this those to up use used user uses using
    via was we were what when whenever where which while who will with would you your s t""".split()  # noqa: SIM905
)


def words(text: str) -> frozenset[str]:
    """The content words of a text, in lower case."""
    return frozenset(split_terms(text)) - _STOP_WORDS


def alike_pairs(texts: Sequence[frozenset[str]]) -> Iterator[tuple[int, int, float]]:
    """(later, earlier, share of words in common), once for each text that is like an earlier one.

    If two texts are alike, they share one of their few rarest words. So only those words are indexed, and
    only texts that share one are compared.
    """
    frequency = Counter(chain.from_iterable(texts))
    rank = {word: place for place, (_, word) in enumerate(sorted((n, word) for word, n in frequency.items()))}
    index: dict[int, list[int]] = {}
    for later, text in enumerate(texts):
        rare = sorted(map(rank.__getitem__, text))[: len(text) - math.ceil(THRESHOLD * len(text) - 1e-9) + 1]
        postings = [index.setdefault(word, []) for word in rare]
        for earlier in sorted({other for posting in postings for other in posting[-_CANDIDATES_PER_WORD:]}):
            shared = len(text & texts[earlier])
            if (share := shared / (len(text) + len(texts[earlier]) - shared)) >= THRESHOLD:
                yield later, earlier, share
                break
        for posting in postings:
            posting.append(later)
