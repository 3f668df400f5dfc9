"""The classifier that needs no model. It reads wording, and in doubt says no."""

from apex_refinery.common.phrases import Phrases, folded
from apex_refinery.failures.capture.corrections import english, languages
from apex_refinery.failures.capture.corrections.own_words import prose_of

_BLAMING = Phrases(english.BLAMING, *languages.BLAMING)
_OBJECTING = Phrases(english.OBJECTING, languages.OBJECTING)
_DESCRIBING = Phrases(english.DESCRIBING)
_HARMLESS = Phrases(english.HARMLESS, languages.HARMLESS)
_SATISFIED = Phrases(english.SATISFIED, languages.SATISFIED)
_SELF_BLAMING = Phrases(english.SELF_BLAMING, languages.SELF_BLAMING)
_REQUESTING = Phrases(english.REQUESTING)
_HANDING_OVER = Phrases(english.HANDING_OVER)
_PROCEEDING = Phrases(english.PROCEEDING, languages.PROCEEDING)
_CLOSING = Phrases(english.CLOSING)
_CONDITIONAL = (*english.CONDITIONAL, *languages.CONDITIONAL)
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")
_CLAUSE_ENDS = ".,;:!?\n()—¿¡。、\uff0c\uff01\uff1f\uff1a\uff1b\u060c\u061f\u0964"
_TO_CLAUSE_BREAKS = {**dict.fromkeys(map(ord, _CLAUSE_ENDS), "\n"), **dict.fromkeys(map(ord, "*^$"), " ")}
# A correction comes early. Further in, such wording is part of a long request.
_CLAUSES, _WORDS = 8, 40
_QUESTION_CHARACTERS = 600


def is_correction(turn: str, reply: str = "") -> bool:
    """`reply` is the agent's last message. After a question, "no" is only an answer."""
    every = _clauses(prose_of(turn))
    clauses = [it for it in every if not _HARMLESS.occur_in(it)]
    if any(map(_blames, clauses)):
        return not any(map(_SELF_BLAMING.occur_in, every)) and not _HANDING_OVER.occur_in(clauses[0])
    if reply.rstrip("*_ \n").endswith(_QUESTION_MARKS) or not _objects(clauses, every):
        return False
    return not any(_SATISFIED.occur_in(it) or _SELF_BLAMING.occur_in(it) for it in every)


def continues_the_work(turn: str, reply: str) -> bool:
    """Whether a turn belongs to the work before it: as an answer, a go-ahead or a correction."""
    clauses = _clauses(prose_of(turn))
    if turn.startswith(("/", "$")):
        return False
    if (clauses and all(map(_PROCEEDING.occur_in, clauses))) or is_correction(turn, reply):
        return True
    is_new = any(map(_REQUESTING.occur_in, clauses[:2])) or turn.endswith(_QUESTION_MARKS)
    return _asks(reply) and not is_new and not any(map(_SATISFIED.occur_in, clauses))


def _asks(reply: str) -> bool:
    """Choices may follow a question."""
    end = reply[-_QUESTION_CHARACTERS:]
    asked = [it for it in end.split("\n") if it.rstrip("*_ ").endswith(_QUESTION_MARKS)]
    return bool(asked) and not any(map(_CLOSING.occur_in, _clauses(asked[-1])))


def _objects(clauses: list[list[str]], every: list[list[str]]) -> bool:
    if any(map(_OBJECTING.occur_in, clauses[:3])):
        return not _REQUESTING.occur_in(clauses[0]) and sum(map(len, clauses)) > 1
    return any(map(_DESCRIBING.occur_in, clauses[:3])) and not any(map(_REQUESTING.occur_in, every))


def _blames(words: list[str]) -> bool:
    text = "".join(words)
    if text.startswith(languages.BLAMING_AT_START) or any(it in text for it in languages.BLAMING_WITHIN):
        return True
    return _BLAMING.occur_in(words)


def _clauses(prose: str) -> list[list[str]]:
    sentences = folded(prose).replace("make sure", "ensure").replace(". ", "\n").split("\n")
    text = "\n".join(it for it in sentences if not it.startswith("if "))
    text = text.replace(" but ", "\n").replace(" - ", "\n").replace("-", " ").translate(_TO_CLAUSE_BREAKS)
    clauses = (_before_condition(clause.split()[:_WORDS]) for clause in text.split("\n"))
    return [clause for clause in clauses if clause][:_CLAUSES]


def _before_condition(words: list[str]) -> list[str]:
    return words[: next((at for at, word in enumerate(words) if word in _CONDITIONAL), len(words))]
