"""A file's text as the rules scan it, and the pieces of it that messages show."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

from apex_refinery.common import limits
from apex_refinery.common.redaction import redact
from apex_refinery.common.text import decode, one_line

T = TypeVar("T")
_TOO_MANY = (
    f"A scan stopped at its limit of {limits.LINT_SUSPECTS_PER_FILE:,} suspect lines, links or mentions."
)


class ScannedFile:
    """UTF-8 with LF line ends. Bytes scan faster than text, and most are never decoded."""

    __slots__ = ("cuts", "data", "path")

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data = path, data
        # Why a rule did not see all of it.
        self.cuts: set[str] = set()

    def line_number(self, offset: int) -> int:
        return self.data.count(b"\n", 0, offset) + 1

    def line_span(self, offset: int) -> tuple[int, int]:
        end = self.data.find(b"\n", offset)
        return self.data.rfind(b"\n", 0, offset) + 1, len(self.data) if end < 0 else end

    def lines_with(self, patterns: Collection[re.Pattern[bytes]]) -> set[tuple[int, int]]:
        """The span of each line in which one of the patterns matches."""
        lines: set[tuple[int, int]] = set()
        for pattern in patterns:
            position, most = 0, len(lines) + limits.LINT_SUSPECTS_PER_FILE
            while found := pattern.search(self.data, position):
                if len(lines) == most:
                    self.cuts.add(_TOO_MANY)
                    break
                lines.add(line := self.line_span(found.start()))
                position = line[1]
        return lines

    def matches(self, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
        return self.first(pattern.finditer(self.data))

    def first(
        self, items: Iterable[T], most: int = limits.LINT_SUSPECTS_PER_FILE, cut: str = _TOO_MANY
    ) -> Iterator[T]:
        """If there are more, that is noted."""
        for number, item in enumerate(items):
            if number == most:
                self.cuts.add(cut)
                return
            yield item

    def text(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors="replace")


def page_of(path: str, raw: bytes) -> ScannedFile:
    """Raises Unreadable if a byte-order mark names an encoding that the rest does not fit."""
    if raw.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        return ScannedFile(path, decode(raw).encode())
    return ScannedFile(path, raw.replace(b"\r\n", b"\n") if b"\r" in raw else raw)


def quoted(text: object) -> str:
    # Redact before cutting: half a secret is no longer recognised.
    return f"`{one_line(redact(str(text)[:2000]), 80)}`"


def nearest_word(word: str, choices: Collection[str], cutoff: float = 0.7) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), choices, n=1, cutoff=cutoff)), None)
