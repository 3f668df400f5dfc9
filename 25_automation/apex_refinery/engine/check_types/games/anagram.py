"""Anagram: the scramble has a solution, and the host's hints and rulings fit one."""

import re
from collections.abc import Callable, Iterator

from apex_refinery.engine.check_types.games.game import Exchange, NotPlayed, answers_in, ruling_in
from apex_refinery.engine.check_types.games.words import words_of

_SPELLED_OUT = r"[A-Za-z](?:(?:, ?| - | +|-)[A-Za-z]){2,}"
_LETTERS = re.compile(rf"(?<![\w'-])(?:{_SPELLED_OUT}|[A-Za-z]{{3,}})(?!\w|'[a-z])")
_INTRODUCTION = re.compile(
    r"(?i)\b(?:unscramble|scrambled?|anagram|jumbled?|shuffled|letters|rearrange"
    r"|(?:your|next|new|first|another) (?:word|one|puzzle)"
    r"|(?:try this(?: one)?|round \d+)(?=[*:]+\s))\b"
    r"[^:.!?\n]{0,40}?(?P<colon>:)?[.!]?(?:```\w*|[#>\s*`\"'])*\Z"
)
_LAST_IN_ITS_SENTENCE = re.compile(r"[*`\"']*[ \t]*(?:[.!?(\n]|\Z)")
_END_HINT = re.compile(
    r"(?i:\b(starts|begins|ends) with|\b(first|last) letter is):?(?: the letter| an?)? "
    r"[*`\"']*([A-Z]\b|(?<=[*`\"'])[a-z]\b)"
)
_HEADINGS = frozenset({"ANAGRAM", "ANAGRAMS", "HINT", "CORRECT", "SCRAMBLE", "SCRAMBLED"})


class _AnagramRound:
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

    def take_reply(self, turn: Exchange, said: str) -> None:
        """`said` is the part of the reply that is about this round."""
        guess, ruling = turn.guessed_word, ruling_in(said)
        for _, word in answers_in(said, turn.gives_up):
            if word != self.scramble:
                self.solve(turn, word)
        if guess and not self.is_over and ruling is False:
            self.narrow(turn, guess.__ne__, f"{guess} being wrong")
        elif guess and not self.is_over and ruling:
            self.solve(turn, guess)
        self.take_hints(turn, said)

    def take_hints(self, turn: Exchange, said: str) -> None:
        for verb, end, letter in _END_HINT.findall(said):
            place = -1 if (verb or end).lower() in ("ends", "last") else 0
            fitting = {word for word in self.words if word[place] == letter.upper()}
            self.narrow(turn, fitting.__contains__, f"the hint {letter.upper()}")


def follow(turns: list[Exchange]) -> None:
    current: _AnagramRound | None = None
    for turn in turns:
        current = _next_state(turn, current)
    if current is None:
        raise NotPlayed("no reply shows a scramble, such as `Scramble: NALTEP`")


def _next_state(turn: Exchange, current: _AnagramRound | None) -> _AnagramRound | None:
    shown = (it for it in _scrambles(turn) if not (current and current.has_letters_of(it[1])))
    at, scramble = next(shown, (len(turn.reply), None))
    if current:
        current.take_reply(turn, turn.reply[:at])
    if scramble is None:
        return current
    if current and not (current.is_over or turn.gives_up or turn.asks_for_another_round):
        raise turn.drifted(f"the scramble went from {current.scramble} to {scramble}")
    opened = _AnagramRound(turn, scramble)
    opened.take_hints(turn, turn.reply[at:])
    return opened


def _scrambles(turn: Exchange) -> Iterator[tuple[int, str]]:
    """Letters that stand out, after a word that introduces them."""
    others = {*(word for _, word in answers_in(turn.reply, turn.gives_up)), turn.guessed_word, *_HEADINGS}
    for found in _LETTERS.finditer(turn.reply):
        letters = re.sub(r"[^A-Z]", "", found[0].upper())
        lead = _INTRODUCTION.search(turn.reply, max(0, found.start() - 90), found.start())
        if lead and letters not in others and _stands_out(found, lead):
            yield lead.start(), letters


def _stands_out(letters: re.Match[str], lead: re.Match[str]) -> bool:
    is_marked = lead[0][-1] in "*`\"'" or not letters[0].isalpha() or (lead["colon"] and letters[0].islower())
    is_last = _LAST_IN_ITS_SENTENCE.match(letters.string, letters.end())
    return letters[0].isupper() or bool(is_marked and is_last)
