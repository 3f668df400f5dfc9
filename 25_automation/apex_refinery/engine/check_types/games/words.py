"""What counts as a real word: the system's dictionary, or the file that the user names."""

import hashlib
import os
from collections import defaultdict
from functools import cache

from apex_refinery.common import limits
from apex_refinery.common.errors import Unreadable
from apex_refinery.common.text import read_text
from apex_refinery.engine.errors import Halt

VARIABLE = "APEX_WORD_LIST"
_SYSTEM_LISTS = ("/usr/share/dict/words", "/usr/dict/words")
_REMEDY = f"Install one, such as Debian's wamerican, or set {VARIABLE} to a file with one word on each line."


def words_of(length: int) -> frozenset[str]:
    """The real words of this length, in capitals. Raises Halt."""
    return _by_length(_path()).get(length, frozenset())


def word_list_identity() -> dict[str, str | int]:
    """A hash of the words, because the path differs between machines."""
    return _identity(_path())


def _path() -> str:
    path = os.environ.get(VARIABLE) or next(filter(os.path.isfile, _SYSTEM_LISTS), None)
    if path is None:
        raise Halt("The `hangman` and `anagram` checks need a word list, and there is none.", _REMEDY)
    return path


@cache
def _identity(path: str) -> dict[str, str | int]:
    words = sorted(word for same_length in _by_length(path).values() for word in same_length)
    return {"words": len(words), "sha256": hashlib.sha256("\n".join(words).encode()).hexdigest()}


@cache
def _by_length(path: str) -> dict[int, frozenset[str]]:
    try:
        listed = [
            it for it in read_text(path, limits.WORD_LIST_BYTES).split() if it.isascii() and it.isalpha()
        ]
    except (OSError, Unreadable) as error:
        raise Halt(
            f"The word list {path} cannot be read: {getattr(error, 'strerror', error)}.", _REMEDY
        ) from None
    if not listed:
        raise Halt(f"The word list {path} holds no word of the letters A to Z.", _REMEDY)
    found: dict[int, set[str]] = defaultdict(set)
    # Beside ordinary words, capitals mark names and abbreviations.
    for word in [it for it in listed if it.islower()] or listed:
        found[len(word)].add(word.upper())
    return {length: frozenset(words) for length, words in found.items()}
