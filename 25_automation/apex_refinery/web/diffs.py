"""Two texts side by side, with the words that changed marked."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

import regex

from apex_refinery.common.diff import LineMatcher, lines_of
from apex_refinery.common.structs import Struct

_CONTEXT_LINES = 3
# Matching is quadratic at worst, so a longer line is marked whole.
_MOST_WORDS = 1_000
_LEAST_SIMILARITY = 0.4


class Line(Struct):
    number: int
    pieces: list[tuple[str, bool]]
    """Its text, and for each piece whether that is what changed."""
    is_ended: bool

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)


class DiffBlock(Struct):
    kind: str
    """`changed`, `same`, or `folded` for lines far from any change. An empty `gap` parts two hunks."""
    rows: list[tuple[Line | None, Line | None]]


class Diff(Struct):
    blocks: list[DiffBlock]
    removed: int
    added: int


def side_by_side(before: str, after: str) -> Diff:
    if not re.search(r"(?<!\r)\n", before + after):  # CRLF is shown only where line ends are mixed.
        before, after = before.replace("\r\n", "\n"), after.replace("\r\n", "\n")
    old, new = lines_of(before), lines_of(after)
    blocks, removed, added = list[DiffBlock](), 0, 0
    for tag, i, i_end, j, j_end in LineMatcher(old, new).get_opcodes():
        pairs = zip_longest(_numbered(old, i, i_end), _numbered(new, j, j_end))
        if tag == "equal":
            blocks += _folded(list(pairs), i == j == 0, (i_end, j_end) == (len(old), len(new)))
        else:
            blocks.append(DiffBlock("changed", [_with_words_marked(*pair) for pair in pairs]))
            removed, added = removed + i_end - i, added + j_end - j
    return Diff(blocks, removed, added)


def from_unified(diff: str) -> dict[str, Diff]:
    """By file. A record keeps only these hunks, and a clone may lack the text around them."""
    files, name, lines = dict[str, Diff](), "", iter(diff.split("\n"))
    for line in lines:
        if line.startswith(("--- a/", "+++ b/")):
            name = line[6:]
            files.setdefault(name, Diff([], 0, 0))
        elif spans := re.fullmatch(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", line):
            hunk, known = _hunk(lines, *(int(it or 1) for it in spans.groups())), files[name]
            blocks = [*known.blocks, *[DiffBlock("gap", [])] * bool(known.blocks), *hunk.blocks]
            files[name] = Diff(blocks, known.removed + hunk.removed, known.added + hunk.added)
    return files


def _hunk(lines: Iterator[str], old_start: int, old_size: int, new_start: int, new_size: int) -> Diff:
    old, new = list[str](), list[str]()
    while (len(old) < old_size or len(new) < new_size) and (line := next(lines, None)) is not None:
        old += [f"{line[1:]}\n"] * (line[:1] != "+")
        new += [f"{line[1:]}\n"] * (line[:1] != "-")

    def moved(line: Line | None, start: int) -> Line | None:
        return line and line.replace(number=line.number + start - 1)

    diff = side_by_side("".join(old), "".join(new))
    rows = ([(moved(a, old_start), moved(b, new_start)) for a, b in it.rows] for it in diff.blocks)
    return diff.replace(blocks=[it.replace(rows=own) for it, own in zip(diff.blocks, rows, strict=True)])


def _numbered(lines: Sequence[str], start: int, end: int) -> Iterator[Line]:
    for number, line in enumerate(lines[start:end], start + 1):
        yield Line(number, [(line.removesuffix("\n"), False)], line.endswith("\n"))


def _folded(rows: list[tuple[Line | None, Line | None]], is_first: bool, is_last: bool) -> list[DiffBlock]:
    start, end = 0 if is_first else _CONTEXT_LINES, len(rows) - (0 if is_last else _CONTEXT_LINES)
    if end - start <= _CONTEXT_LINES:
        return [DiffBlock("same", rows)]
    parts = [("same", rows[:start]), ("folded", rows[start:end]), ("same", rows[end:])]
    return [DiffBlock(kind, part) for kind, part in parts if part]


def _with_words_marked(old: Line | None, new: Line | None) -> tuple[Line | None, Line | None]:
    if old is None or new is None:
        return old, new
    before, after = (regex.findall(r"\w+|\s+|\X", line.text) for line in (old, new))
    if max(len(before), len(after)) > _MOST_WORDS:
        return old, new
    matcher = SequenceMatcher(str.isspace, before, after, autojunk=False)
    if matcher.ratio() < _LEAST_SIMILARITY:
        return old, new
    steps = matcher.get_opcodes()
    removed = [("".join(before[i:end]), tag != "equal") for tag, i, end, _, _ in steps if i < end]
    added = [("".join(after[j:end]), tag != "equal") for tag, _, _, j, end in steps if j < end]
    return old.replace(pieces=removed), new.replace(pieces=added)
