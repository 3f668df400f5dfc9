"""A skill's Markdown as passages that can be taken out: headings, paragraphs, list items and other blocks."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import pyromark

from apex_refinery.common import frontmatter
from apex_refinery.common.diff import lines_of
from apex_refinery.common.structs import Struct
from apex_refinery.repository.subjects.edits import as_text

_ENDS_A_SENTENCE = re.compile(r"[.!?。][\"')*_`]*\s*$")


class MarkdownPassage(Struct):
    file: str
    first: int
    last: int
    """Lines count from 1, and this one is included."""
    is_heading: bool
    added_by: str | None
    """The promotion that added every line of it, if one did."""


class MarkdownFile:
    def __init__(self, name: str, data: bytes) -> None:
        text, self._encoding = as_text(data)
        self.name, self._text = name, (text or "").removeprefix("\ufeff")
        self._mark = "\ufeff" if text != self._text and text else ""
        self.lines = lines_of(self._text)

    def passages(self, added_by: Mapping[int, str]) -> Iterator[MarkdownPassage]:
        """`added_by` gives the promotion that added a line. The front matter is no passage."""
        done = 0
        for tag, first, last in self._blocks():
            filled = [it for it in range(max(first, done + 1), last + 1) if self.lines[it - 1].strip()]
            if not filled:
                continue
            done = filled[-1]
            starts = [filled[0], *self._cuts(tag, filled, added_by), done + 1]
            for start, end in pairwise(starts):
                own = filled[bisect_left(filled, start) : bisect_left(filled, end)]
                origins = {added_by.get(it) for it in own}
                origin = origins.pop() if len(origins) == 1 else None
                yield MarkdownPassage(self.name, start, own[-1], tag == "Heading", origin)

    def text_of(self, first: int, last: int) -> str:
        return "".join(self.lines[first - 1 : last])

    def without(self, passages: Iterable[MarkdownPassage]) -> bytes:
        """Every other byte stays, but for the blank lines that would then be doubled or come last."""
        gone = {line for it in passages for line in range(it.first, it.last + 1)}
        kept, is_after_gap = list[str](), False
        for number, line in enumerate(self.lines, 1):
            if number in gone:
                is_after_gap = True
            elif line.strip() or not is_after_gap or (kept and kept[-1].strip()):
                kept.append(line)
                is_after_gap = is_after_gap and not line.strip()
        while is_after_gap and kept and not kept[-1].strip():
            kept.pop()
        return (self._mark + "".join(kept)).encode(self._encoding)

    def _cuts(self, tag: str, lines: list[int], added_by: Mapping[int, str]) -> Iterator[int]:
        """Rules are often written one to a line, and a promotion may add a line to an older block."""
        if tag in ("Paragraph", "Item") and not re.search("```|~~~", self.text_of(lines[0], lines[-1])):
            for above, line in pairwise(lines):
                is_new_rule = tag == "Paragraph" and _ENDS_A_SENTENCE.search(self.lines[above - 1])
                if is_new_rule or added_by.get(above) != added_by.get(line):
                    yield line

    def _blocks(self) -> Iterator[tuple[str, int, int]]:
        """The outermost blocks, with a list's items in place of the list."""
        body = frontmatter.body(self._text)
        above = len(self.lines) - len(own := lines_of(body))
        starts = [0, *accumulate(len(it.encode(errors="replace")) for it in own)]
        events: Any = pyromark.events_with_range(body.encode(errors="replace").decode())
        inside = list[str]()
        for event, span in events:
            if isinstance(event, dict) and "End" in event:
                inside.pop()
            elif isinstance(event, dict) and (start := event.get("Start")):
                tag = start if isinstance(start, str) else next(iter(start))
                if tag != "List" and inside in ([], ["List"]):
                    # A block's range may take in the indentation of the next.
                    end = span["end"] - _indent_before(span["end"], starts, own)
                    first, last = bisect_right(starts, span["start"]), bisect_right(starts, end - 1)
                    yield tag, above + first, above + last
                inside.append(tag)


def _indent_before(offset: int, starts: list[int], lines: list[str]) -> int:
    index = bisect_right(starts, offset) - 1
    column = offset - starts[index]
    return column if index < len(lines) and not lines[index][:column].strip() else 0


def section_numbers(passages: Iterable[MarkdownPassage]) -> tuple[int, ...]:
    """A section starts at each heading, and with each file."""
    listed = list(passages)
    starts = (it.is_heading or it.file != above.file for above, it in pairwise(listed))
    return tuple(accumulate(starts, initial=0)) if listed else ()
