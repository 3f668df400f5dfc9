"""Ranking texts against a query with BM25, in any language and with no index."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.words import is_unspaced, split_terms, split_words

_ACCENTS = re.compile(r"[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652]")
_SHORTEST_STEM, _LONGEST_ENDING, _STEM_WEIGHT = 4, 3, 0.4
_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75


class _Term(Struct):
    whole: str
    stem: str
    """What another form of the word would start with."""

    def frequency(self, words: str) -> float:
        exact = words.count(self.whole)
        return exact + _STEM_WEIGHT * max(words.count(self.stem) - exact, 0)


class Match(Struct):
    position: int
    score: float
    share: float
    """The fraction of the query's words that the text holds."""


def has_words(query: str) -> bool:
    return bool(split_words(_folded(query)))


def rank(query: str, texts: Sequence[str]) -> list[Match]:
    """The texts that match, best first. Those with equal scores keep their order."""
    terms = list(dict.fromkeys(_terms(query)))[: limits.SEARCH_TERMS]
    folded = list(map(_folded, texts))
    mean_length = sum(map(len, folded)) / max(len(folded), 1)
    scores: dict[int, list[float]] = {}
    for found in _frequencies(terms, folded):
        rarity = math.log(1 + (len(texts) - len(found) + 0.5) / (len(found) + 0.5))
        for at, frequency in found.items():
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * len(folded[at]) / mean_length)
            scores.setdefault(at, []).append(rarity * frequency * (_SATURATION + 1) / (frequency + damping))
    matches = (Match(at, sum(parts), len(parts) / len(terms)) for at, parts in scores.items())
    return sorted(matches, key=lambda match: (-match.score, match.position))


def _frequencies(terms: list[_Term], folded: list[str]) -> Iterator[dict[int, float]]:
    """For each term, its frequency by text. To save time, only texts that hold its letters are split."""
    words: dict[int, str] = {}
    for term in terms:
        letters = term.stem.strip()
        holders = [at for at, text in enumerate(folded) if letters in text]
        # Each word stands between spaces of its own, so that `str.count` finds whole words and their starts.
        words |= {at: f" {'  '.join(split_words(folded[at]))} " for at in holders if at not in words}
        yield {at: frequency for at in holders if (frequency := term.frequency(words[at]))}


def _terms(query: str) -> Iterator[_Term]:
    for word in split_terms(_folded(query)):
        if is_unspaced(word):
            yield _Term(word, word)
        elif len(word) < _SHORTEST_STEM or re.search(r"\d", word):
            yield _Term(f" {word} ", f" {word} ")
        else:
            yield _Term(f" {word} ", " " + word[: max(len(word) - _LONGEST_ENDING, _SHORTEST_STEM)])


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).casefold()
