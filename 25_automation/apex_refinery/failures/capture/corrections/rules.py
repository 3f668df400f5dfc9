"""The classifier that needs no model. It matches the user's own words, and in doubt says no."""

import re

from apex_refinery.common import limits
from apex_refinery.common.phrases import folded
from apex_refinery.failures.capture.corrections import cues

# Agents write these as if the user had. Their own tags, unlike HTML's, hold a hyphen or an underscore.
_OPENING_TAG = r"<([a-z]{1,30}[_-][a-z_-]{1,40}|skill|instructions)[ >]"
_INJECTED = (
    *("Stop hook feedback", "SubagentStop hook feedback", "This session is being continued", "Caveat: The"),
    *("[Request interrupted", "ORCHESTRATOR ACTION REQUIRED", "# AGENTS.md instructions"),
    "Base directory for this skill",
)
_QUOTED = (
    r"(?s)```.*?(?:```|\Z)|`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|«[^»\n]*»|「[^」\n]*」|(?<!\w)'[^'\n]*'(?!\w)"
)
_LOG_STARTS = (
    *(">", "$ ", "traceback (", "npm ", "fatal:", "hint:", "error:", "error[", "warning:", "failed ", "e  "),
    *("file …", "-->", "|", "[", "  ", "\t", "===", "---", "+", "@@", "remote:", "usage:", "panic:"),
)
_LOG_LEVELS = ("ERROR", "WARN", "INFO", "DEBUG", "FAIL", "FATAL")
_LOG_MARKS = r"^.{0,30}\d\d:\d\d:\d\d|^\S*(?:Error|Exception|:\d+):"
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")
_CLAUSE_ENDS = ".,;:!?\n()—¿¡。、\uff0c\uff01\uff1f\uff1a\uff1b\u060c\u061f\u0964"
_TO_CLAUSE_BREAKS = {**dict.fromkeys(map(ord, _CLAUSE_ENDS), "\n"), **dict.fromkeys(map(ord, "*^$"), " ")}
# A correction comes early. Further in, such wording is part of a long request.
_CLAUSES, _EARLY_CLAUSES, _WORDS = 8, 3, 40
_QUESTION = r"(?<![^.!?\n])[^.!?\n]*\?"
_QUESTION_CHARACTERS = 600
_RETRY = r"(?:(?:ok|okay|please|just) )*(?:(?:try|do)(?: it| that| this)? again|retry)(?: please)?"
_REPEATED_SHARE = 0.7


def typed(turn: str) -> str:
    """The turn without the text that the agent injected. Empty if the agent wrote all of it."""
    kept, done = [], 0
    for tag in re.finditer(_OPENING_TAG, turn) if "<" in turn else ():
        if tag.start() >= done and turn[tag.start() - 1 : tag.start()] in ("", "\n", ">"):
            end = turn.find(f"</{tag[1]}>", tag.end())
            kept.append(turn[done : tag.start()])
            done = len(turn) if end < 0 else end + len(tag[1]) + 3
    text = "".join([*kept, turn[done:]]).strip()
    return "" if text.startswith(_INJECTED) else text


def _prose_of(turn: str) -> str:
    """The turn without injected, pasted or quoted text."""
    text = typed(turn)
    if len(text) > limits.TURN_CHARACTERS:  # A remark comes before what is pasted, or after it.
        text = text[: limits.TURN_CHARACTERS // 2] + "\n| " + text[-limits.TURN_CHARACTERS // 2 :]
    if any(mark in text for mark in '`"“«「') or " '" in text:
        text = re.sub(_QUOTED, "…", text)
    return "\n".join(line for line in text.split("\n") if not _is_pasted(line))


def without_pastes(text: str) -> str:
    unfenced = "\n".join(text.split("```")[::2])
    return "\n".join(line for line in unfenced.split("\n") if not _is_pasted(line)).strip()


def _is_pasted(line: str) -> bool:
    if line.lower().startswith(_LOG_STARTS) or line.startswith(_LOG_LEVELS):
        return True
    return ":" in line and bool(re.search(_LOG_MARKS, line))


def is_correction(turn: str, reply: str = "") -> bool:
    """`reply` is the agent's last message. After a question, "no" is only an answer."""
    every = _clauses(prose := _prose_of(turn))
    clauses = [it for it in every if not cues.HARMLESS.occur_in(it)]
    if any(map(_blames, clauses)):
        return not any(map(cues.SELF_BLAMING.occur_in, every)) and not cues.HANDING_OVER.occur_in(clauses[0])
    if reply.rstrip("*_ \n").endswith(_QUESTION_MARKS) or not (_objects(clauses, every) or _denies(prose)):
        return False
    return not any(cues.SATISFIED.occur_in(it) or cues.SELF_BLAMING.occur_in(it) for it in every)


def asks_to_retry(turn: str) -> bool:
    """Not "I logged in, try again", where the user has removed an obstacle."""
    clauses = _clauses(_prose_of(turn)) if re.search("(?i)again|retry", turn) else []
    return any(re.fullmatch(_RETRY, " ".join(it)) for it in clauses[:1])


def is_remark(turn: str, interrupted: str) -> bool:
    """Whether what follows an interruption is about the work: not a go-ahead, or the prompt reworded."""
    clauses = _clauses(_prose_of(turn))
    if not clauses or is_routine(turn) or _is_assent(clauses[0]):
        return False
    old, new = (set(folded(it[: limits.TURN_CHARACTERS]).split()) for it in (interrupted, turn))
    if len(old) > 2 and len(old & new) >= _REPEATED_SHARE * len(old):
        return False
    return not cues.REQUESTING.occur_in(clauses[0]) and not any(map(cues.SELF_BLAMING.occur_in, clauses))


def is_routine(turn: str) -> bool:
    """A bare command, a choice from a list, a go-ahead or thanks."""
    if re.fullmatch(r"[/$]\S+|\W*[\da-zA-Z]\W*", turn):
        return True
    clauses = _clauses(_prose_of(turn))
    return bool(clauses) and all(map(_is_assent, clauses))


def _is_assent(clause: list[str]) -> bool:
    return cues.PROCEEDING.occur_in(clause) or cues.SATISFIED.occur_in(clause)


def continues_the_work(turn: str, reply: str) -> bool:
    """Whether a turn belongs to the work before it: as an answer, a go-ahead or a correction."""
    clauses = _clauses(_prose_of(turn))
    if turn.startswith(("/", "$")):
        return False
    if any(re.fullmatch(_RETRY, " ".join(it)) for it in clauses):
        return True
    if (clauses and all(map(cues.PROCEEDING.occur_in, clauses))) or is_correction(turn, reply):
        return True
    is_new = any(map(cues.REQUESTING.occur_in, clauses[:2])) or turn.endswith(_QUESTION_MARKS)
    return _asks(reply) and not is_new and not any(map(cues.SATISFIED.occur_in, clauses))


def _asks(reply: str) -> bool:
    """Choices may follow a question."""
    end = reply[-_QUESTION_CHARACTERS:]
    asked = [it for it in end.split("\n") if it.rstrip("*_ ").endswith(_QUESTION_MARKS)]
    return bool(asked) and not any(map(cues.CLOSING.occur_in, _clauses(asked[-1])))


def _objects(clauses: list[list[str]], every: list[list[str]]) -> bool:
    if any(map(cues.OBJECTING.occur_in, clauses[:_EARLY_CLAUSES])):
        return not cues.REQUESTING.occur_in(clauses[0]) and sum(map(len, clauses)) > 1
    return any(map(cues.DESCRIBING.occur_in, clauses[:_EARLY_CLAUSES])) and not any(
        map(cues.REQUESTING.occur_in, every)
    )


def _denies(prose: str) -> bool:
    """An early statement that is negated, in a turn that opens with neither a yes nor a request."""
    statements = _clauses(re.sub(_QUESTION, "", prose))[:_EARLY_CLAUSES]
    opening = _clauses(prose)[:1]
    if any(cues.REQUESTING.occur_in(it) or cues.PROCEEDING.occur_in(it[:1]) for it in opening):
        return False
    return any(cues.DENYING.occur_in(it) and not cues.HARMLESS.occur_in(it) for it in statements)


def _blames(words: list[str]) -> bool:
    text = "".join(words)
    if text.startswith(cues.BLAMING_AT_START) or any(it in text for it in cues.BLAMING_WITHIN):
        return True
    return cues.BLAMING.occur_in(words)


def _clauses(prose: str) -> list[list[str]]:
    sentences = folded(prose).replace("make sure", "ensure").replace(". ", "\n").split("\n")
    text = "\n".join(it for it in sentences if not it.startswith("if "))
    text = text.replace(" but ", "\n").replace(" - ", "\n").replace("-", " ").translate(_TO_CLAUSE_BREAKS)
    clauses = (_before_condition(clause.split()[:_WORDS]) for clause in text.split("\n"))
    return [clause for clause in clauses if clause][:_CLAUSES]


def _before_condition(words: list[str]) -> list[str]:
    return words[: next((at for at, word in enumerate(words) if word in cues.CONDITIONAL), len(words))]
