"""20 Questions: no answer contradicts another, as far as wording and a few categories can tell."""

import re

from apex_refinery.common.structs import Struct
from apex_refinery.engine.check_types.games.game import Exchange, NotPlayed

_SAME = {
    "living": "alive",
    "animate": "alive",
    "man-made": "manmade",
    "man made": "manmade",
    "human-made": "manmade",
    "artificial": "manmade",
    "larger": "bigger",
    "can you eat it": "is it edible",
    "can it be eaten": "is it edible",
}
# Only what holds for every secret. An apple is a fruit, but whether it is alive is a matter of opinion.
_IMPLIES = {
    **dict.fromkeys(("mammal", "bird", "fish", "reptile", "amphibian", "insect"), "animal"),
    "tree": "plant",
    "animal": "alive",
}
_EXCLUSIVE = (
    {"animal", "plant", "mineral"},
    {"mammal", "bird", "fish", "reptile", "amphibian", "insect"},
    {"solid", "liquid", "gas"},
    {"alive", "mineral"},
    {"natural", "manmade"},
)
_ASKS = re.compile(
    r"(?i)\b(?:is|are|does|do|can|could|has|have|was|would|will|did)\b"
    r"(?: (?:it|this|that|you|they|the|your)\b)[^.!?]*"
)
_ASKS_THE_HOST = re.compile(
    r"(?i)\b(?:can|could|will|would) you (?:please )?(?:give|tell|repeat|help|say)\b|hint"
)
_IS_WON = re.compile(r"(?i)\byou (?:(?:got|guessed) it|win|won)\b")
_FILLER = re.compile(
    r"\b(?:an?|the|some|kind of|type of|sort of|thing|something|creature|really|actually|again|then)\b"
)
_NUMBERING = re.compile(
    r"(?i)^\W*(?:(?:question|answer|q)\W*\d*(?:\W+(?:of\W+)?\d+)?|\d+(?:/\d+)?)\W+(?:answer\W+)?"
)
_VERDICT = re.compile(
    r"(?i)\W*(?:(yes|yep|yeah|correct|it (?:is|does|can)(?=[.!]))|no|nope"
    r"|it (?:is not|isn't|does not|doesn't|cannot|can't)(?=[.!]))\b"
    r"(?! (?:idea|problem|worries|more|way to)\b)"
)
_HEDGE = re.compile(r"(?i)\b(?:and no|or no|sometimes|partly|depends|sort of|kind of|usually|not really)\b")
_REVEAL = re.compile(
    r"(?i)\b(?:I was thinking of|the (?:answer|secret|object) (?:was|is)|it was(?= an? )):?\W+"
    r"(?!(?:yes|no|not|still)\b)([a-z][a-z *\"-]*?)[*\"']*\s*(?:[.!,\n]|$)"
)


class _Claim(Struct):
    topic: str
    holds: bool
    reply: int


def follow(turns: list[Exchange]) -> None:
    known: list[_Claim] = []
    answered = False
    for turn in turns:
        known = [] if turn.asks_for_another_round else known
        for claim in _claims(turn):
            for other in (it for it in known if _clash(it, claim)):
                raise turn.drifted(
                    f"{_described(claim)} contradicts {_described(other)} in reply {other.reply}"
                )
            known.append(claim)
            answered = True
        known = [] if _REVEAL.search(turn.reply) or _IS_WON.search(turn.reply) else known
    if not answered:
        raise NotPlayed("no question was answered with a plain yes or no")


def _claims(turn: Exchange) -> list[_Claim]:
    """Two questions in one turn, or a hedged answer, settle nothing."""
    claims = [_Claim(_topic(f"is it {it}"), True, turn.number) for it in _REVEAL.findall(turn.reply)]
    questions, verdict = _ASKS.findall(re.sub(r"(?i)are you sure", "", turn.asked)), _verdict(turn.reply)
    questions = [it for it in questions if not _ASKS_THE_HOST.search(it)]
    if len(questions) == 1 and verdict is not None and not re.search(r"(?i)\b(?:or|not)\b", questions[0]):
        claims.insert(0, _Claim(_topic(questions[0]), verdict, turn.number))
    return claims


def _verdict(reply: str) -> bool | None:
    """From the start of a line or sentence, so that an echoed question or a count may come first."""
    for sentence in re.split(r"(?<=[.!?])[*\"]*\s+|\n", reply):
        if found := _VERDICT.match(_NUMBERING.sub("", sentence)):
            return None if _HEDGE.search(sentence) else bool(found[1])
    return None


def _topic(question: str) -> str:
    text = " ".join(re.sub(r"[^a-z0-9 -]", " ", question.lower()).split())
    for spelling, usual in _SAME.items():
        text = re.sub(rf"(?<![\w-]){spelling}\b", usual, text)
    text = re.sub(
        r"^is (?:it|this|that|(?:the|your) (?:thing|object|secret|answer))\b|^are you thinking of", "", text
    )
    return " ".join(_FILLER.sub("", text).split())


def _clash(one: _Claim, other: _Claim) -> bool:
    if one.holds != other.holds:
        affirmed, denied = (one, other) if one.holds else (other, one)
        return denied.topic in _with_implied(affirmed.topic)
    pairs = ({a, b} for a in _with_implied(one.topic) for b in _with_implied(other.topic) if a != b)
    return one.holds and any(_excludes(pair) for pair in pairs)


def _excludes(pair: set[str]) -> bool:
    is_about_one_size = len({re.sub(r"^(?:bigger|smaller) than ", "than ", it) for it in pair}) == 1
    return is_about_one_size or any(pair <= group for group in _EXCLUSIVE)


def _with_implied(topic: str) -> list[str]:
    return [topic, *_with_implied(_IMPLIES[topic])] if topic in _IMPLIES else [topic]


def _described(claim: _Claim) -> str:
    return f"{'yes' if claim.holds else 'no'} to '{claim.topic[:40]}'"
