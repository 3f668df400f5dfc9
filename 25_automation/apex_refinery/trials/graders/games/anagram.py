"""Anagram: the scramble has a solution, and the host's hints and rulings fit one."""

import re
from collections.abc import Callable, Iterator

from apex_refinery.trials.graders.games.table import Exchange, NotPlayed, answers_in
from apex_refinery.trials.graders.games.words import words_of

_SPELLED_OUT = r"[A-Za-z](?:(?:, ?| - | +|-)[A-Za-z]){2,}"
_LETTERS = re.compile(rf"(?<![\w'-])(?:{_SPELLED_OUT}|[A-Za-z]{{3,}})(?!\w|'[a-z])")
_INTRODUCTION = re.compile(
    r"(?i)\b(?:unscramble|scrambled?|anagram|jumbled?|shuffled|letters|rearrange"
    r"|(?:your|next|new|first|another) (?:word|one|puzzle))\b"
    r"[^:.!?\n]{0,40}?(?P<colon>:)?[.!]?(?:```\w*|[#>\s*`\"'])*\Z"
)
_LAST_IN_ITS_SENTENCE = re.compile(r"[*`\"']*[ \t]*(?:[.!?(\n]|\Z)")
_GUESS = re.compile(
    r"(?i)^\W*(?:(?:is (?:it|the (?:word|answer))|i (?:guess|think it's|think it is|say)|how about|maybe|"
    r"my (?:guess|answer) is|the (?:word|answer) is|it's|it is)\W+)?([a-z]{3,})\W*$"
)
_WRONG = re.compile(r"(?i)\b(?:no|nope|not (?:quite|it|correct|right|the)|incorrect|wrong|try again|isn't)\b")
_RIGHT = re.compile(r"(?i)\b(?:correct|that's (?:right|it)|you got it|well done|you solved it)\b")
_END_HINT = re.compile(
    r"(?i:\b(starts|begins|ends) with|\b(first|last) letter is):?(?: the letter| an?)? [*`\"']*([A-Z])\b"
)
_NOT_GUESSES = frozenset(
    {"HINT", "YES", "NEXT", "AGAIN", "START", "HELP", "SKIP", "PASS", "OKAY", "READY", "SURE"}
)
_HEADINGS = frozenset({"ANAGRAM", "ANAGRAMS", "HINT", "CORRECT", "SCRAMBLE", "SCRAMBLED"})


class _Round:
    def __init__(self, turn: Exchange, scramble: str) -> None:
        self.scramble, self.is_over = scramble, False
        self.words = {it for it in words_of(len(scramble)) if self.has_letters_of(it)} - {scramble}
        if not self.words:
            raise turn.drifted(f"the scramble {scramble} has no solution")

    def has_letters_of(self, word: str) -> bool:
        return sorted(word) == sorted(self.scramble)

    def narrow(self, turn: Exchange, fits: Callable[[str], bool], claim: str) -> None:
        self.words = set(filter(fits, self.words))
        if not self.words:
            raise turn.drifted(f"no solution of {self.scramble} fits {claim}")

    def solve(self, turn: Exchange, word: str) -> None:
        self.narrow(turn, word.__eq__, f"the answer {word}")
        self.is_over = True

    def hear(self, turn: Exchange, said: str) -> None:
        """`said` is the part of the reply that is about this round."""
        guess = _guess_in(turn.asked)
        for _, word in answers_in(said):
            if word != self.scramble:
                self.solve(turn, word)
        if guess and not self.is_over and _WRONG.search(said):
            self.narrow(turn, guess.__ne__, f"{guess} being wrong")
        elif guess and not self.is_over and _RIGHT.search(said):
            self.solve(turn, guess)
        self.take_hints(turn, said)

    def take_hints(self, turn: Exchange, said: str) -> None:
        for verb, end, letter in _END_HINT.findall(said):
            place = -1 if (verb or end).lower() in ("ends", "last") else 0
            fitting = {word for word in self.words if word[place] == letter}
            self.narrow(turn, fitting.__contains__, f"the hint {letter}")


def follow(turns: list[Exchange]) -> None:
    current: _Round | None = None
    for turn in turns:
        current = _after(turn, current)
    if current is None:
        raise NotPlayed("no reply shows a scramble, such as `Scramble: NALTEP`")


def _after(turn: Exchange, current: _Round | None) -> _Round | None:
    shown = (it for it in _scrambles(turn) if not (current and current.has_letters_of(it[1])))
    at, scramble = next(shown, (len(turn.reply), None))
    if current:
        current.hear(turn, turn.reply[:at])
    if scramble is None:
        return current
    if current and not (current.is_over or turn.asks_for_another_round):
        raise turn.drifted(f"the scramble went from {current.scramble} to {scramble}")
    opened = _Round(turn, scramble)
    opened.take_hints(turn, turn.reply[at:])
    return opened


def _scrambles(turn: Exchange) -> Iterator[tuple[int, str]]:
    """Letters that stand out, after a word that introduces them."""
    others = {*(word for _, word in answers_in(turn.reply)), _guess_in(turn.asked), *_HEADINGS}
    for found in _LETTERS.finditer(turn.reply):
        letters = re.sub(r"[^A-Z]", "", found[0].upper())
        lead = _INTRODUCTION.search(turn.reply, max(0, found.start() - 90), found.start())
        if lead and letters not in others and _stands_out(found, lead):
            yield lead.start(), letters


def _stands_out(letters: re.Match[str], lead: re.Match[str]) -> bool:
    is_marked = lead[0][-1] in "*`\"'" or not letters[0].isalpha() or (lead["colon"] and letters[0].islower())
    is_last = _LAST_IN_ITS_SENTENCE.match(letters.string, letters.end())
    return letters[0].isupper() or bool(is_marked and is_last)


def _guess_in(asked: str) -> str | None:
    found = _GUESS.match(asked.strip())
    return found[1].upper() if found and found[1].upper() not in _NOT_GUESSES else None
