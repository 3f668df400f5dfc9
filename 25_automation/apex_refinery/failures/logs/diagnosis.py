"""From a log to the failure's type, its likely cause, and the files that it points at."""

import re

from apex_refinery.common import limits
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line, visible
from apex_refinery.failures.logs import signs
from apex_refinery.failures.logs.signs import Cause, FailureType

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_LINE_WIDTH, _HEADLINE_WIDTH = 500, 200


class Diagnosis(Struct):
    """Its texts are redacted."""

    type: FailureType
    cause: Cause
    headline: str
    excerpt: str
    files: tuple[str, ...] = ()


class _SignMatch(Struct):
    type: FailureType
    found: re.Match[str]


def diagnose(log: str) -> Diagnosis | None:
    """The failure that a log shows, if it shows one."""
    text = cleaned(log)
    sign = _first(signs.IN_TOOL_OUTPUT, text) or _first(signs.IN_PROSE, text, _all_clear(text))
    return _diagnosis(text, sign) if sign else None


def diagnose_reply(reply: str) -> Diagnosis | None:
    """Like `diagnose`, for an agent's last reply, which may quote a failure that it then fixed."""
    text = cleaned(reply)
    start = _all_clear(text)
    sign = _first(signs.IN_TOOL_OUTPUT, text, start) or _first(
        signs.IN_PROSE, _current_failures_only(text), start
    )
    return _diagnosis(text, sign) if sign else None


def diagnose_failed(log: str, otherwise: FailureType = FailureType.AGENT_ERROR) -> Diagnosis:
    """For a run that is known to have failed, from its exit code or a report."""
    text = cleaned(log)
    sign = _first((*signs.IN_TOOL_OUTPUT, *signs.IN_PROSE), text)
    if sign and sign.type != FailureType.AGENT_ERROR:
        return _diagnosis(text, sign)
    last = (re.findall(signs.STATEMENT, text, re.M) or text.split("\n"))[-1]
    return _described(text, otherwise, last or "It failed, and said nothing.", text)


def reads_as_a_pass(log: str) -> bool:
    return diagnose(log) is None and _all_clear(cleaned(log)) > 0


def cleaned(log: str) -> str:
    """Without secrets, colours, redrawn lines and very long ones."""
    lines = redact(_COLOUR.sub("", log)).split("\n")
    return visible("\n".join(it.rstrip().rpartition("\r")[2][:_LINE_WIDTH] for it in lines)).strip("\n")


def _first(table: tuple[tuple[FailureType, str], ...], text: str, start: int = 0) -> _SignMatch | None:
    matches = ((type, re.compile(pattern, re.M).search(text, start)) for type, pattern in table)
    return next((_SignMatch(type, found) for type, found in matches if found), None)


def _current_failures_only(reply: str) -> str:
    """Blanks out each clause about a failure that is intended, hypothetical or already fixed."""

    def kept(clause: re.Match[str]) -> str:
        is_other = re.search(signs.NOT_CURRENT, clause[0]) and not re.search(signs.ADMISSION, clause[0])
        return " " * len(clause[0]) if is_other else clause[0]

    return re.sub(signs.CLAUSE, kept, reply)


def _all_clear(text: str) -> int:
    return max((found.end() for found in re.finditer(signs.ALL_CLEAR, text)), default=0)


def _diagnosis(text: str, sign: _SignMatch) -> Diagnosis:
    line = text[text.rfind("\n", 0, sign.found.start()) + 1 :].partition("\n")[0]
    if (sign.type, sign.found.re.pattern) in signs.IN_PROSE:
        stated = re.findall(signs.STATEMENT, text, re.M) if line.startswith("Traceback") else []
        return _described(text, sign.type, (stated or [line])[-1], text)
    return _described(text, sign.type, line, "\n".join([line, *re.findall(signs.STATEMENT, text, re.M)]))


def _described(text: str, type: FailureType, headline: str, evidence: str) -> Diagnosis:
    stated = "\n".join(line for line in evidence.split("\n") if not re.search(signs.COMPARISON, line))
    cause = next((cause for cause, it in signs.CAUSES if re.search(it, stated, re.M)), Cause.CODE_BUG)
    files = dict.fromkeys("".join(groups) for groups in re.findall(signs.PLACE, text, re.M))
    shown = one_line(re.sub(r"^E +", "", headline), _HEADLINE_WIDTH)
    return Diagnosis(type, cause, shown, _excerpt(text, max(text.find(headline), 0)), tuple(files))


def _excerpt(text: str, at: int) -> str:
    """The text around the headline, and the log's end, where tools print their summary."""
    half = limits.FAILURE_CHARACTERS // 2
    start = max(at - half // 2, 0)
    if len(text) - start <= 2 * half:
        return ("[…]\n" if len(text) > 2 * half else "") + text[-2 * half :]
    return ("[…]\n" if start else "") + f"{text[start : start + half]}\n[…]\n{text[-half:]}"
