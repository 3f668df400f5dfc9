"""Which texts say nearly the same, by the words that they share."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

# Shared words as a part of all the words in two texts.
THRESHOLD = 0.8
# Each text meets at most this many others for each of its rare words, which keeps the search linear.
_CANDIDATES_PER_WORD = 16

_STOP_WORDS = frozenset(
    """a about after all also an and any are as at be been before but by can could did do does for from had
    has have how i if in including into is it its like may more must no not of on only or other over should
    skill so such than that the their them then there these they this those to up use used user uses using
    via was we were what when whenever where which while who will with would you your s t""".split()  # noqa: SIM905
)
_ASCII_GAPS = bytes(byte if chr(byte).isalnum() else 32 for byte in range(256))
# Chinese, Japanese and Thai put no spaces between words, so pairs of characters stand in for them.
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
_GAP = r"[\x00-/:-@\[-`{-\xbf\s\u2000-\u2bff\u3000-\u303f\uff00-\uff0f\uff1a-\uff20]+"


def words(text: str) -> frozenset[str]:
    """The content words of a text, in lower case."""
    if text.isascii():
        return frozenset(text.lower().encode().translate(_ASCII_GAPS).decode().split()) - _STOP_WORDS
    found = re.split(_GAP, text.casefold())
    return frozenset(chain.from_iterable(map(_pieces, found))) - _STOP_WORDS - {""}


def _pieces(word: str) -> list[str]:
    if word.isascii() or not re.search(_UNSPACED, word):
        return [word]
    runs = re.findall(r"[a-z0-9]+|[^a-z0-9]+", word)
    pairs = [run[at : at + 2] for run in runs if not run.isascii() for at in range(max(len(run) - 1, 1))]
    return pairs + [run for run in runs if run.isascii()]


def alike_pairs(texts: Sequence[frozenset[str]]) -> Iterator[tuple[int, int, float]]:
    """(later, earlier, share of words in common), once for each text that is like an earlier one.

    If two texts are alike, the few rarest words of one must meet the few rarest of the other. So only
    those are indexed, and only texts that meet there are compared.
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
