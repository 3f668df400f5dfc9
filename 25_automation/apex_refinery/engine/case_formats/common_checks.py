"""The checks that several dialects ask for, each under a name of its own."""

import re
from collections.abc import Iterable
from typing import Any

from apex_refinery.common.validation import Number, Scalar, Text, ValidationError, parse
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types.table import type_named

ANY_TOOL = "."
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def make_check(
    source: CaseFile, name: str, value: object = None, negated: bool = False, **keys: Any
) -> Check:
    """The check that `{type: NAME, value: VALUE, ...}` gives in `cases.yaml`."""
    kind = type_named(name)
    check = kind.parse(parse({"type": name, "value": value, **keys}, kind.fields), source)
    return check.replace(negated=check.negated != negated)


def rubric(text: object) -> Check:
    return Check("llm-rubric", parse(text, Text))


def has_output() -> Check:
    return Check("regex", r"\S")


def literal(text: object) -> str:
    """A pattern that matches this text."""
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", parse(text, Scalar))


def tools_used(source: CaseFile, names: Iterable[str], negated: bool = False) -> list[Check]:
    return [make_check(source, "tool-matches", f"^{literal(name)}$", negated) for name in names]


def shell(source: CaseFile, line: str, **keys: Any) -> Check:
    return make_check(source, "exits", ["sh", "-c", line], **keys)


def sharing(checks: list[Check], weight: object) -> list[Check]:
    """One grader of another tool may be several checks here. Together they weigh what it did."""
    total = 1 if weight is None else parse(weight, Number, "weight")
    counted = sum(1 for check in checks if check.weight)
    share = total if counted < 2 else total / counted
    return [check.replace(weight=share) if check.weight else check for check in checks]


def seconds(written: object, *keys: str) -> int | float:
    """From a number of seconds, or a duration such as `1m30s`."""
    if not isinstance(written, str):
        return parse(written, Number, *keys)  # type: ignore[no-any-return]
    if not re.fullmatch(r"(?:\d+(?:\.\d+)?(?:ms|s|m|h))+", written):
        raise ValidationError(keys, "expected a duration such as 90s or 5m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)([a-z]+)", written))
