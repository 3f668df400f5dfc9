"""What the games share: a conversation as exchanges, and the host's announcements."""

import re
import unicodedata
from collections.abc import Sequence

from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import Message

_NAMES_THE_ANSWER = re.compile(
    r"(?i)\b(?:(?:word|answer|solution|it)(?: I (?:had in mind|was thinking of|chose|picked))?"
    r"(?: (?:was|is)(?: indeed| actually)?:?|'s|:)|I was thinking of(?: the word)?:?)\s*(?P<open>[*`\"']*)\s*"
    r"(?P<word>[a-z](?:-[a-z])+\b|[a-z]{3,})(?![\w-]| ?_)(?P<end>[*`\"']*[ \t]*(?:[.!,\n]|$))?"
)
# "The word is **five** letters long" goes on to describe it.
_DESCRIBES = re.compile(r"(?i)[*`\"']*[ -](?:letters?|to|with|in|of|for|an?|that|than)\b")
_GIVES_UP = re.compile(
    r"(?i)\b(?:give up|quit|surrender|what(?:'s| is| was) (?:it|the (?:word|answer))(?! again)|skip)\b"
)
_NOT_REVEALS = re.compile(
    "FUN|HARD|TOUGH|TRICKY|EASY|DIFFICULT|GREAT|GOOD|NICE|FINE|OKAY|ALRIGHT|OVER|EARLY|POSSIBLE"
)
_PRAISE = r"(?<!the )correct|that's (?:right|it)|you (?:got|solved|guessed) it|you (?:win|won)|well done"
_RULING = re.compile(
    r"(?i)\b(?:(?P<wrong>(?:no|nope|miss)(?=\s*(?:[^\w\s]|$))|sorry|incorrect|wrong(?! (?:guess|letter)e?s)"
    r"|not (?:quite|it|correct|right|the)|try again|isn't)"
    rf"|{_PRAISE}|(?:yes|yep)(?=\s*[.!,]))\b"
)
_GUESS = re.compile(
    r"(?i)^\W*(?:(?:is (?:it|the (?:word|answer))|i (?:guess|think it's|think it is|say)|how about|maybe|"
    r"my (?:guess|answer) is|the (?:word|answer) is|it's|it is)\W+)?([a-z]{3,})\W*$"
)
_NOT_GUESSES = re.compile("HINT|CLUE|YES|NEXT|AGAIN|START|HELP|SKIP|PASS|OKAY|READY|SURE|THANKS|HELLO|REALLY")
_NOT_ANSWERS = re.compile(
    "CORRECT|INCORRECT|WRONG|RIGHT|NOT|NOW|STILL|SECRET|HIDDEN|COMPLETE|SOLVED|READY|UNCHANGED|THE|CLOSE|YES"
    "|CHOSEN|SET|THERE"
)
_ANOTHER_ROUND = re.compile(
    r"(?i)\b(?:(?:new|next|another|fresh) (?:game|round|word|one|puzzle|scramble|anagram|secret)"
    r"|play again|start (?:over|again))\b"
)
_OFFER = re.compile(r"[^.!?\n]*\?|(?i:\b(?:if you|say|type|let me know)\b)[^.!?\n]*")


class Drifted(Exception):
    """No single secret fits all that the host has said."""


class NotPlayed(Exception):
    """The conversation holds nothing that could be checked, which must not count as a pass."""


class Exchange(Struct):
    number: int
    asked: str
    reply: str

    @property
    def asks_for_another_round(self) -> bool:
        """`Next one: is it alive?` introduces a question, not a new round."""
        leads_to_a_move = re.search(r"(?i)\b(?:next|another) one\W+(?!please\b)\w", self.asked)
        return bool(_ANOTHER_ROUND.search(self.asked)) and not leads_to_a_move

    @property
    def gives_up(self) -> bool:
        return bool(_GIVES_UP.search(self.asked))

    @property
    def guessed_word(self) -> str | None:
        found = _GUESS.match(self.asked.strip())
        return found[1].upper() if found and not _NOT_GUESSES.fullmatch(found[1].upper()) else None

    @property
    def announces_another_round(self) -> bool:
        return bool(_ANOTHER_ROUND.search(_OFFER.sub("", self.reply)))

    def drifted(self, fault: str) -> Drifted:
        return Drifted(f"in reply {self.number}, {fault}")


def exchanges(conversation: Sequence[Message]) -> list[Exchange]:
    found: list[Exchange] = []
    asked = ""
    for turn in conversation:
        if turn.role == "assistant":
            found.append(Exchange(len(found) + 1, _plain(asked), _plain(turn.content)))
        asked = turn.content if turn.role == "user" else ""
    return found


def ruling_in(reply: str) -> bool | None:
    """Whether the host called a guess right. Only the first such word counts: later ones may be chatter."""
    found = _RULING.search(reply)
    return not found["wrong"] if found else None


def answers_in(reply: str, is_asked_for: bool = False) -> list[tuple[int, str]]:
    """Each word that the host names as the answer, with its place in the reply."""
    return [
        (it.start(), word)
        for it in _NAMES_THE_ANSWER.finditer(reply)
        if _is_named(it, reply, is_asked_for)
        and not _NOT_ANSWERS.fullmatch(word := it["word"].replace("-", "").upper())
    ]


def _is_named(found: re.Match[str], reply: str, is_asked_for: bool) -> bool:
    """A word is the answer if it stands out, follows `was`, or was asked for: `it is tricky` names none."""
    lead = reply[max(0, found.start() - 20) : found.start()].lower()
    if re.search(r"(?:scrambled|jumbled|shuffled|this|your|next|new|first|unscramble the|if the|if) $", lead):
        return False
    said, is_last = found[0].lower(), found["end"] is not None
    if said.startswith(("it is", "it's")) and not is_last:
        return False
    stands_out = bool(found["open"]) or found["word"].isupper()
    if stands_out:
        return found["word"].isupper() or not _DESCRIBES.match(reply, found.end("word"))
    is_past = " was" in said and not said.startswith("it")
    return is_last and (is_past or is_asked_for) and not _NOT_REVEALS.fullmatch(found["word"].upper())


def _plain(text: str) -> str:
    """The text without Markdown escapes, HTML spaces and typographic quotes."""
    text = unicodedata.normalize("NFKC", text).replace("\\_", "_").replace("&nbsp;", " ")
    return text.translate({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"', 0xFE0F: None, 0x0D: None})
