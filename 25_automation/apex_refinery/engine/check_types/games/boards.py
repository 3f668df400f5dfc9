"""Reading a Hangman board, in the ways that models draw one."""

import re
from collections.abc import Iterator

from apex_refinery.common.structs import Struct

BLANK = "_"
_BOXES = dict.fromkeys(map(ord, "□▢☐◻⬜▁●•"), BLANK)
_SPACED = re.compile(r"(?<![\w'-])[A-Za-z_-](?:[ \t]+[A-Za-z_-]){2,}(?![\w'])")
_COMPACT = re.compile(r"(?<![\w|/\\])[A-Za-z_]{3,}(?![\w|/\\])")
# What comes before letters that are a list of guesses, and no board.
_NOT_A_BOARD = re.compile(
    r"(?i)\b(?:guess(?:ed|es)|wrong|miss(?:ed|es)|incorrect|used|tried|letters|available|e\.g\.|example)"
    r"(?:(?!word|board)[^.!_])*$"
)
_GALLOWS = re.compile(r"(?m)^\s*[|│]|[|│]\s*$")


class Board(Struct):
    at: int
    cells: str

    def __str__(self) -> str:
        return " ".join(self.cells)


def boards_in(reply: str, length: int | None) -> list[Board]:
    """In the order of the reply. `length` is that of the board so far."""
    # Each character is replaced by one, so offsets still match the reply.
    text = re.sub(r"[*`\[\]]", " ", reply.translate(_BOXES))
    return list(_spaced(text, length)) or list(_compact(text))


def _spaced(text: str, length: int | None) -> Iterator[Board]:
    for found in _SPACED.finditer(text):
        lead, cells = _line_before(text, found), "".join(found[0].split()).upper()
        if cells.startswith("-") and not lead.strip() and (BLANK in cells or len(cells) - 1 == length):
            cells = cells[1:]  # A bullet.
        cells = cells.strip("-") if BLANK in cells else cells.replace("-", BLANK)
        if found[0][0] in "aI" and re.search(r"[a-z] $", lead) and len(cells) != length:
            cells = cells[1:]  # "Here is a _ _ _".
        is_gallows = _is_beam(text, found) and len(cells) != length
        if not is_gallows and (BLANK in cells or _is_solved_board(lead, cells, length)):
            yield Board(found.start(), cells)


def _is_solved_board(lead: str, cells: str, length: int | None) -> bool:
    return not _NOT_A_BOARD.search(lead) and (
        len(cells) == length or bool(re.search(r"(?i)word|board", lead))
    )


def _compact(text: str) -> Iterator[Board]:
    for found in _COMPACT.finditer(text):
        lead = _line_before(text, found)
        is_emphasis = re.fullmatch(r"(_{1,2})[A-Za-z]+\1", found[0]) and re.search(
            r"[A-Z][a-z]|[a-z]{4}", found[0]
        )
        stands_apart = not lead.strip() or re.search(r"(?:[:\"']|\bis|\bnow|\bthis)\s*$", lead)
        if BLANK in found[0] and stands_apart and not is_emphasis and not _is_beam(text, found):
            yield Board(found.start(), found[0].upper())


def _line_before(text: str, found: re.Match[str]) -> str:
    return text[text.rfind("\n", 0, found.start()) + 1 : found.start()]


def _is_beam(text: str, found: re.Match[str]) -> bool:
    """Whether these strokes are the top or the foot of a drawn gallows."""
    above, below = text[: found.start()].split("\n")[-2:], text[found.end() :].split("\n")[:2]
    is_bare = not re.search(r"[A-Za-z]", found[0] + above[-1])
    is_solid = " " not in found[0] or "-" in found[0]
    return is_bare and is_solid and bool(_GALLOWS.search("\n".join([*above, *below])))
