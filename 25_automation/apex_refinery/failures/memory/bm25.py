"""Ranking texts against a query: BM25, with no index, no model and no list of one language's words."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: spaces do not part their words, so pairs of letters do.
_UNSPACED = re.compile(
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    r"\U00020000-\U0003ffff]+"
)
# Not `\W`, which would cut Indic words at their vowel signs.
_SEPARATORS = re.compile(
    r"[\x00-/:-`{-\xbf\u060c\u061b\u061f\u06d4\u0964\u0965\u2000-\u200b\u200e-\u2bff\u3000-\u303f\u30fb]+"
)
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
    """How much of the query's words the text holds, from 0 to 1."""


def has_words(query: str) -> bool:
    return bool(_words(_folded(query)).strip())


def rank(query: str, texts: Sequence[str]) -> list[Match]:
    """The texts that match, best first. Equals keep their order."""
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
    """Only a text that holds a term's letters is cut into words."""
    words: dict[int, str] = {}
    for term in terms:
        letters = term.stem.strip()
        suspects = [at for at, text in enumerate(folded) if letters in text]
        words.update({at: _words(folded[at]) for at in suspects if at not in words})
        yield {at: frequency for at in suspects if (frequency := term.frequency(words[at]))}


def _terms(query: str) -> Iterator[_Term]:
    for word in _words(_folded(query)).split():
        if _UNSPACED.match(word):
            yield from (_Term(word[at : at + 2], word[at : at + 2]) for at in range(max(len(word) - 1, 1)))
        elif len(word) < _SHORTEST_STEM or re.search(r"\d", word):
            yield _Term(f" {word} ", f" {word} ")
        else:
            yield _Term(f" {word} ", " " + word[: max(len(word) - _LONGEST_ENDING, _SHORTEST_STEM)])


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).casefold()


def _words(folded: str) -> str:
    """Each word between spaces of its own."""
    spaced = folded if folded.isascii() else _UNSPACED.sub(r" \g<0> ", folded)
    return f" {_SEPARATORS.sub('  ', spaced)} "
