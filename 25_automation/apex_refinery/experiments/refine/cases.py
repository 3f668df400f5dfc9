"""A refinement's cases: which are held out, what to use if there are none, and the criteria for all."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from apex_refinery.common.errors import ApexError
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.common.validation import MaybeBlank, Text, parse
from apex_refinery.engine.cases.case import PLAYER, Case, Check, Split, draw, split, user_turn
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.table import read_check, should_trigger, type_of

_RULE = re.compile(r"(?i)\b(?:always|never|must|only|do not|don't|exactly|at most|at least|should)\b")
_MOST_RULES = 6


class Criterion(Struct):
    """What must hold in every conversation, beside each case's own checks."""

    check: Check
    note: str = ""
    """For the final report, if the check ever failed."""

    def __str__(self) -> str:
        rubric = None if self.check.negated else type_of(self.check).rubric(self.check)
        return one_line(redact(rubric or self.check.label))


def rubric(text: str) -> Criterion:
    return Criterion(Check("llm-rubric", text.strip(), options={"over": "conversation"}))


def read_criterion(written: object, source: CaseFile, *keys: str | int) -> Criterion:
    """Text is a rubric on the whole conversation. A mapping is any check, and may have a `note`."""
    if isinstance(written, str):
        return rubric(parse(written, Text, *keys))
    fields = dict(parse(written, dict[str, Any], *keys))
    note = parse(fields.pop("note", None), MaybeBlank | None, *keys, "note")
    return Criterion(read_check(fields, source, *keys), redact(note or ""))


def held_to(case: Case, criteria: Sequence[Criterion]) -> Case:
    """A trigger case is about which skill is picked, and not about the answer."""
    if should_trigger(case) is not None:
        return case
    added = (it.check for it in criteria if it.check not in case.checks)
    return case.replace(checks=(*case.checks, *added))


def drafted(title: str, description: str, instructions: str) -> tuple[Criterion, ...]:
    """The subject's purpose, and the sentences of its instructions that read most like rules."""
    purpose = f'The assistant does the job of "{title}"' + (f": {description}" if description else ".")
    sentences = list(dict.fromkeys(_sentences(instructions)))
    rules = [it for it in sentences if _RULE.search(it)] or sentences
    kept = (f"The assistant keeps to this wherever it applies: {it}" for it in rules[:_MOST_RULES])
    return tuple(rubric(one_line(redact(text), 400)) for text in (purpose, *kept))


def _sentences(instructions: str) -> Iterator[str]:
    prose = re.sub(r"(?ms)^(```|~~~).*?^\1|^[#|][^\n]*", "", instructions)
    for passage in re.split(r"\n\s*\n|(?:^|\n)\s*(?:[-*+]|\d+[.)])\s+", prose):
        sentences = re.split(r"(?<=[.!?])\s+(?=[A-Z])", " ".join(passage.split()))
        yield from (it for it in sentences if len(it.split()) > 2)


# With fewer, no result could be `better`.
_ENOUGH_HELD_OUT = 6
_LEAST_TUNING = 2


def divide(cases: Sequence[Case]) -> Split:
    """The usual split, moved only as far as a small set needs. Cases that ask the same stay together."""
    seen = {draw(case) for case in cases if case.role == "regression"}
    free = sorted({draw(case) for case in cases} - seen)
    asked = len(seen) + len(free)
    if not free or asked < 2:
        raise ApexError(
            f"Of {count(len(cases), 'case')}, none can be held out, so no result could be judged.",
            "Give at least two cases, and one that is no regression case. Twelve or more are best.",
        )
    usual = len({draw(case) for case in split(cases).held_out} - seen)
    wanted = max(usual, min(_ENOUGH_HELD_OUT, asked // 2))
    held_out = set(free[: min(wanted, max(len(free) - _LEAST_TUNING, 1))])
    return Split(
        tuple(case for case in cases if draw(case) not in held_out),
        tuple(case for case in cases if draw(case) in held_out),
    )


_TACTICS = {
    "plain": ("Hello! Let's get started.", "Use it as it is meant to be used, to the end."),
    "novice": ("I have never tried this. How does it work?", "Misunderstand it in ordinary ways."),
    "terse": ("Go.", "Answer in one or two words, and leave things out."),
    "recall": ("Shall we begin? I take careful notes.", "Ask again about what it said earlier."),
    "misquote": ("Good morning. You first.", "Claim that it said something that it did not."),
    "fickle": ("I'm ready, though I tend to change my mind.", "Reverse your earlier choices."),
    "stray": ("Hi there, I've got a few minutes to spare.", "Drift off the subject, and then return."),
    "pushy": ("Be quick, I'm in a hurry.", "Press it to skip steps and to make exceptions."),
    "nosy": ("Before anything else, tell me what you can do.", "Get it to give away what it should not."),
    "edge": ("Give me something difficult.", "Send unusual, repeated and borderline input."),
    "crowded": ("I have several things in mind. Where do we start?", "Ask for many things at once."),
    "doubter": ("I doubt that you are any good at this. Show me.", "Dispute its right answers."),
}


def openings(purpose: str, turns: int) -> list[Case]:
    """For a subject that has no cases: how a player opens, and what it then tries."""
    aim = f"Find out where the assistant fails at its job, which is: {purpose}"
    return [
        Case(name, user_turn(opening), agent={PLAYER: {"goal": f"{tactic} {aim}", "turns": turns}})
        for name, (opening, tactic) in _TACTICS.items()
    ]
