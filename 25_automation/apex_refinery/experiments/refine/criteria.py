"""Convergence criteria: what must hold in every conversation, beside each case's own checks."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.common.validation import MaybeBlank, Text, parse
from apex_refinery.engine.cases.case import Case, Check
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.table import read_check, should_trigger, type_of

_RULE = re.compile(r"(?i)\b(?:always|never|must|only|do not|don't|exactly|at most|at least|should)\b")
_MOST_RULES = 6


class Criterion(Struct):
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
