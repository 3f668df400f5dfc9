"""Convergence criteria: what must hold in every conversation, beside each case's own checks."""

import re
from collections.abc import Iterator, Sequence

from apex_refinery.common.node import Node
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.cases.case import Case, Check
from apex_refinery.engine.cases.checks import read_check
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.values import as_text

_RULE = re.compile(r"(?i)\b(?:always|never|must|only|do not|don't|exactly|at most|at least|should)\b")
_MOST_RULES = 6


class Criterion(Struct):
    check: Check
    note: str = ""
    """For the final report, if the check ever failed."""

    def __str__(self) -> str:
        check = self.check
        if check.name == "llm-rubric":
            return one_line(redact(check.value))
        return one_line(
            redact(check.name if check.value is None else f"{check.name}: {as_text(check.value)}")
        )


def rubric(text: str) -> Criterion:
    return Criterion(Check("llm-rubric", text.strip(), options={"over": "conversation"}))


def read_criterion(node: Node, source: CaseFile) -> Criterion:
    """Text is a rubric on the whole conversation. A mapping is any check, and may have a `note`."""
    if isinstance(node.value, str):
        return rubric(node.text())
    fields = {key: value for key, value in node.mapping().items() if key != "note"}
    return Criterion(read_check(Node(fields, node.keys), source), redact(node.get("note").text("")))


def held_to(case: Case, criteria: Sequence[Criterion]) -> Case:
    """A trigger case is about which skill is picked, and not about the answer."""
    if case.should_trigger is not None:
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
