"""Splitting prose into words, in any script."""

import re

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces do not separate words.
_UNSPACED = (
    r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    r"\U00020000-\U0003ffff]+"
)
# Not `\W`, which would cut Indic words at their vowel signs.
_SEPARATORS = (
    r"[\x00-/:-@\[-`{-\xbf\u060c\u061b\u061f\u06d4\u0964\u0965\u2000-\u200b\u200e-\u2bff\u3000-\u303f\u30fb"
    r"\uff00-\uff0f\uff1a-\uff20]+"
)
_ASCII_SEPARATORS = bytes(byte if chr(byte).isalnum() else ord(" ") for byte in range(256))


def split_words(text: str) -> list[str]:
    """The words in order, in lower case. A run of an unspaced script counts as one word."""
    if text.isascii():
        return text.lower().encode().translate(_ASCII_SEPARATORS).decode().split()
    spaced = re.sub(_SEPARATORS, " ", text.casefold())
    # The second pattern is slow to compile, and most texts have none of its scripts.
    return (re.sub(_UNSPACED, r" \g<0> ", spaced) if max(spaced) >= "\u0e00" else spaced).split()


def is_unspaced(word: str) -> bool:
    return word >= "\u0e00" and re.match(_UNSPACED, word) is not None


def split_terms(text: str) -> list[str]:
    """The words to compare texts by. In an unspaced script, each pair of characters stands in for a word."""
    words = split_words(text)
    if text.isascii():
        return words
    return [term for word in words for term in (_pairs(word) if is_unspaced(word) else (word,))]


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(max(len(run) - 1, 1))]
