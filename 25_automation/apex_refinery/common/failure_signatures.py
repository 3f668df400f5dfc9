"""Whether two failures have the same cause, judged by their wording."""

import re

from apex_refinery.common.phrases import folded
from apex_refinery.common.structs import Struct
from apex_refinery.common.words import split_terms

_FROM_A_PROGRAM = ("tool_error", "interruption", "test_failure")
# Grammar, and the wording that all corrections share.
_FILLERS = """
a about actually again all already also always an and any are as ask asked at be been before but by can
could did didnt do does doesnt dont for forgot from had has have how i if in incorrect instead is isnt it
its ive just keep me meant missed must my need needs never no nope not of on once or please put right said
say should so still stop that thats the their them then there this time to told too use used using want
wanted was we were what when why will with would wrong you your youre youve al de del dije el en es esta la
las lo los mal olvidaste otra que te un una vez y ai as ce cest des dit du et je le les ne non oublie pas
tai tu une das dem den der die dir doch ein eine falsch gesagt habe hast ich ist nein nicht und vergessen
wieder zu da eu nao o os para pedi voce и не нет опять просил ты это я забыл
"""
_FILLER_WORDS = frozenset(_FILLERS.split())
_STEM_LENGTH = 5


class Signature(Struct):
    kind: str
    terms: frozenset[str]

    def resembles(self, other: "Signature") -> bool:
        if self.kind != other.kind or self.kind in _FROM_A_PROGRAM:
            return self == other
        shared, size = len(self.terms & other.terms), len(self.terms) + len(other.terms)
        return shared * (4 if shared > 1 else 3) >= size


def signature_of(kind: str | None, text: str, skill: str) -> Signature:
    """A program's message is compared whole, without numbers and folders. A person's, by its key words."""
    if kind in _FROM_A_PROGRAM:
        bare = re.sub(r"[^\s'\"]*[/\\]|\b[0-9a-f]{7,}\b|\d+", "", text)
        return Signature(str(kind), frozenset([" ".join(bare.split())]))
    return Signature("words", frozenset(_terms(text) - _terms(skill) or [folded(text)]))


def _terms(text: str) -> set[str]:
    words = set(split_terms(folded(text))) - _FILLER_WORDS
    return {word if word.isdigit() else word.removesuffix("s")[:_STEM_LENGTH] for word in words}
