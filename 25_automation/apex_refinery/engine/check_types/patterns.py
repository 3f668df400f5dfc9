"""Regular expressions with JavaScript's meaning, which is what every case format uses, and a time limit."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from apex_refinery.common import limits
from apex_refinery.common.validation import ValidationError

if TYPE_CHECKING:
    import regex

_TOKEN = re.compile(r"\\k<\w+>|\\u\{\w+\}|\\.|\[(?:\\.|[^\]\\])*+\]|\$|\{,", re.DOTALL)
_IN_CLASS = {r"\d": "0-9", r"\w": "A-Za-z0-9_", "[": r"\["}
_OUTSIDE = {"[^]": r"[\s\S]", "[]": "(?!)", "{,": r"\{,"} | {f"\\{c}": f"(?a:\\{c})" for c in "dDwWbB"}


@lru_cache(maxsize=1024)
def compiled(pattern: str, flags: str = "") -> "regex.Pattern[str]":
    """Raises ValueError."""
    import regex

    meanings = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, **dict.fromkeys("dgu", 0)}
    if unknown := set(flags) - set(meanings):
        raise ValueError(f"the flag {min(unknown)!r} is unknown")
    by_line = "m" in flags or re.match(r"\(\?[a-z]*m", pattern) is not None
    translated = _TOKEN.sub(lambda token: _translated(token[0], by_line), pattern)
    try:
        return regex.compile(translated, sum(meanings[flag] for flag in set(flags)))
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(getattr(error, "msg", "it is too complex")) from None


def validated(pattern: str, key: str, flags: str = "") -> str:
    try:
        compiled(pattern, flags)
    except ValueError as error:
        raise ValidationError((key,), f"not a usable regular expression: {error}") from None
    return str(pattern)


def _translated(token: str, by_line: bool) -> str:
    if token == "$":
        # Python's `$` would also match before a final line break.
        return token if by_line else r"\Z"
    if token in _OUTSIDE:
        return _OUTSIDE[token]
    if token.startswith("\\k<"):
        return f"(?P={token[3:-1]})"
    if token.startswith("\\u{"):
        return f"\\U{token[3:-1]:0>8}"
    if token.startswith("["):
        return "[" + re.sub(r"\\.|\[", lambda part: _IN_CLASS.get(part[0], part[0]), token[1:])
    return token


def of_glob(glob: str) -> str:
    """As the eval tools read a file's pattern, where `*` stops at a slash."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/?|[*?])", glob.removeprefix("./"))
    return "".join(wildcards.get(part) or re.escape(part) for part in parts)


def matches(pattern: str, text: str, flags: str = "") -> bool:
    """Raises TimeoutError where a pattern backtracks without end."""
    return compiled(pattern, flags).search(text, timeout=limits.PATTERN_SECONDS) is not None


def count_matches(pattern: str, text: str, flags: str = "") -> int:
    return len(compiled(pattern, flags).findall(text, timeout=limits.PATTERN_SECONDS))
