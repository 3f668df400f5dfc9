"""What the games share: a conversation as exchanges, and the host's announcements."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from apex_refinery.trials.cases.case import Turn

_NAMES_THE_ANSWER = re.compile(
    r"(?i)\b(?:word|answer|solution|it)(?: I (?:had in mind|was thinking of|chose|picked))?"
    r"(?: (?:was|is)(?: indeed| actually)?:?|'s|:)\s*(?P<open>[*`\"']*)\s*"
    r"(?P<word>[a-z](?:-[a-z])+\b|[a-z]{3,})(?![\w-]| ?_)(?P<end>[*`\"']*[ \t]*(?:[.!\n]|$))?"
)
_NOT_ANSWERS = frozenset(
    {
        "CORRECT",
        "INCORRECT",
        "WRONG",
        "RIGHT",
        "NOT",
        "NOW",
        "STILL",
        "SECRET",
        "HIDDEN",
        "COMPLETE",
        "SOLVED",
    }
    | {"READY", "UNCHANGED", "THE", "CLOSE", "YES", "CHOSEN", "SET"}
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


class Exchange(NamedTuple):
    number: int
    asked: str
    reply: str

    @property
    def asks_for_another_round(self) -> bool:
        return bool(_ANOTHER_ROUND.search(self.asked))

    @property
    def announces_another_round(self) -> bool:
        return bool(_ANOTHER_ROUND.search(_OFFER.sub("", self.reply)))

    def drifted(self, fault: str) -> Drifted:
        return Drifted(f"in reply {self.number}, {fault}")


def exchanges(conversation: Sequence[Turn]) -> list[Exchange]:
    found: list[Exchange] = []
    asked = ""
    for turn in conversation:
        if turn.role == "assistant":
            found.append(Exchange(len(found) + 1, _plain(asked), _plain(turn.content)))
        asked = turn.content if turn.role == "user" else ""
    return found


def answers_in(reply: str) -> list[tuple[int, str]]:
    """Each word that the host names as the answer, with its place in the reply."""
    return [
        (it.start(), word)
        for it in _NAMES_THE_ANSWER.finditer(reply)
        if _is_named(it, reply) and (word := it["word"].replace("-", "").upper()) not in _NOT_ANSWERS
    ]


def _is_named(found: re.Match[str], reply: str) -> bool:
    """`The word is tricky` names nothing. It does if the word stands out, or with `was`."""
    lead = reply[max(0, found.start() - 20) : found.start()].lower()
    if re.search(r"(?:scrambled|jumbled|shuffled|this|your|next|new|first|unscramble the|if the|if) $", lead):
        return False
    stands_out = bool(found["open"]) or found["word"].isupper()
    is_past = " was" in found[0].lower() and not found[0].lower().startswith("it")
    return stands_out or (is_past and found["end"] is not None)


def _plain(text: str) -> str:
    """Less what Markdown, HTML and typography add."""
    text = unicodedata.normalize("NFKC", text).replace("\\_", "_").replace("&nbsp;", " ")
    return text.translate({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"', 0xFE0F: None, 0x0D: None})
