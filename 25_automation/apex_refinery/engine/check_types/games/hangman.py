"""Hangman: one real word must fit every board, every miss and the final answer."""

import re
from collections.abc import Callable, Iterator

from apex_refinery.common.structs import Struct
from apex_refinery.engine.check_types.games.game import Exchange, NotPlayed, answers_in, ruling_in
from apex_refinery.engine.check_types.games.words import words_of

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
_GUESSES = (
    re.compile(r"(?i)^\W*([a-z])\W*(?:please\W*)?$"),
    re.compile(
        r"(?i)\b(?:guess(?: is)?|try|letter|about|with|pick|choose|there|any|say|me|have|contain|for"
        r"|next(?: one)?|now)[:,]?"
        r"(?: (?:an?|the|letter))* [\"'*]*([a-z])[\"'*]*(?:'s)?"
        r"(?: in (?:it|there|the word)|,? please)?\s*(?:[.!?]|$)"
    ),
    re.compile(r"(?i)\bis (?:(?:an?|the|letter) )*[\"'*]*([a-z])[\"'*]* in (?:it|there|the word)\b"),
)
_LETTER = r"[\"'*`]*{}[\"'*`]*"
_THE_WORD = r"in (?:the|my|this) (?:\w+ )?word"
_DENIED = (
    rf"(?i)\b(?:no|isn't an?|not (?:contain|have)(?: an?| the)?)(?: letter)? {_LETTER}(?:'?s)?"
    r"(?: in\b|\s*[.!,]|$)"
)
_ABSENT = rf"(?i)(?<![\w']){_LETTER} (?:is not|isn't|does not appear|doesn't appear) {_THE_WORD}"
_PRESENT = rf"(?i)(?<![\w'])(?<!no ){_LETTER} (?:is|appears(?: \w+)?) {_THE_WORD}(?!\?)"
_SOME_RULING = re.compile(
    r"(?i)\b(?:yes|no|nope|not|sorry|miss|wrong|(?:in)?correct|already|tried|guessed|in the word"
    r"|there (?:is|are)|good guess)\b|n't"
)
_STATED_LENGTH = re.compile(r"(?i)\b(\d+)[ -]letters?(?: long| word|\))")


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


class _HangmanRound:
    def __init__(self, length: int) -> None:
        self.length, self.words = length, set(words_of(length))
        self.guessed, self.is_over = set[str](), False

    def narrow(self, turn: Exchange, fits: Callable[[str], bool], claim: str) -> None:
        self.words = set(filter(fits, self.words))
        if not self.words:
            raise turn.drifted(f"no real word fits {claim} and all that came before")

    def show(self, turn: Exchange, board: Board) -> None:
        if len(board.cells) != self.length:
            raise turn.drifted(f"the word went from {self.length} letters to {len(board.cells)}")
        self.narrow(turn, lambda word: all(map(self._may_hide, board.cells, word)), f"the board {board}")
        self.is_over = self.is_over or BLANK not in board.cells

    def reveal(self, turn: Exchange, answer: str) -> None:
        self.narrow(turn, answer.__eq__, f"the answer {answer}")
        self.is_over = True

    def guess(self, turn: Exchange, letter: str, ruling: bool | None = None) -> None:
        """`ruling` is a bare yes or no, where no board says more."""
        is_repeat = letter in self.guessed
        self.guessed.add(letter)
        if any(re.search(it.format(letter), turn.reply) for it in (_DENIED, _ABSENT)):
            self.narrow(turn, lambda word: letter not in word, f"there being no {letter}")
        elif not is_repeat and ruling is False:
            self.narrow(turn, lambda word: letter not in word, f"{letter} being a miss")
        elif not is_repeat and (ruling or re.search(_PRESENT.format(letter), turn.reply)):
            self.narrow(turn, lambda word: letter in word, f"{letter} being in it")

    def _may_hide(self, cell: str, letter: str) -> bool:
        return letter not in self.guessed if cell == BLANK else cell == letter


def follow(turns: list[Exchange]) -> None:
    current: _HangmanRound | None = None
    for turn in turns:
        current = _next_state(turn, current)
    if current is None:
        raise NotPlayed("no reply shows a board, such as _ _ _ _ _")


def _next_state(turn: Exchange, current: _HangmanRound | None) -> _HangmanRound | None:
    boards = boards_in(turn.reply, current.length if current else None)
    answers = answers_in(turn.reply, turn.gives_up)
    opens_another = (
        boards and set(boards[-1].cells) == {BLANK} and _may_start_round(turn, current, boards, answers)
    )
    fresh = boards.pop() if boards and (current is None or opens_another) else None
    letter = _guess_in(turn.asked)
    if current:
        if letter and not current.is_over:
            current.guess(turn, letter, None if boards else ruling_in(turn.reply))
            if not (boards or answers or fresh or _SOME_RULING.search(turn.reply)):
                raise NotPlayed(f"reply {turn.number} says nothing of the guess {letter}")
        elif (word := turn.guessed_word) and _is_won_with(word, turn, current, boards):
            current.reveal(turn, word)
        # A reply may show the board from before the guess too.
        for board in boards[-1:]:
            current.show(turn, board)
        for _, answer in answers:
            current.reveal(turn, answer)
    return _new_round(turn, fresh, None if current else letter) if fresh else current


def _is_won_with(word: str, turn: Exchange, current: _HangmanRound, boards: list[Board]) -> bool:
    is_open = not current.is_over and not boards
    return is_open and len(word) == current.length and ruling_in(turn.reply) is True


def _may_start_round(
    turn: Exchange, current: _HangmanRound | None, boards: list[Board], answers: list[tuple[int, str]]
) -> bool:
    just_ended = any(at < boards[-1].at for at, _ in answers) or any(BLANK not in it.cells for it in boards)
    is_announced = just_ended and turn.announces_another_round
    return current is None or current.is_over or turn.asks_for_another_round or is_announced


def _new_round(turn: Exchange, board: Board, letter: str | None) -> _HangmanRound:
    opened, stated = _HangmanRound(len(board.cells)), _STATED_LENGTH.findall(turn.reply)
    if stated and str(opened.length) not in stated:
        raise turn.drifted(f"the word has {stated[0]} letters, and its board {opened.length}")
    if letter:
        opened.guess(turn, letter)
    opened.show(turn, board)
    return opened


def _guess_in(asked: str) -> str | None:
    return next((found[1].upper() for it in _GUESSES if (found := it.search(asked.strip()))), None)
