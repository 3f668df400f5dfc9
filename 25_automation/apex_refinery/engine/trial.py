"""What one trial leaves behind. These values are the evidence from which a verdict is computed."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from apex_refinery.common.structs import Real, Struct

Status = Literal["passed", "failed", "error", "ungraded"]
# Variant, case and round.
TrialKey = tuple[str, str, int]
# The roles under which a variant's own usage is stored: by a trial of one call, and by one of many steps.
OWN_ROLES = ("subject", "process")


class Usage(Struct, forbid_unknown_fields=True):
    """None means not reported, which is never the same as zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: Real | None = None

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


NOTHING_USED = Usage(0, 0, 0.0)
NOT_REPORTED = Usage()


def total_usage(usages: Iterable[Usage]) -> Usage:
    """A total is unknown as soon as one of its parts is."""
    columns: list[Any] = list(zip(*map(Usage.as_tuple, (NOTHING_USED, *usages)), strict=True))
    inputs, outputs, cost = (None if None in column else sum(column) for column in columns)
    return Usage(inputs, outputs, None if cost is None else round(cost, 9))


def reported_usage(usages: Iterable[Usage]) -> Usage:
    """The sum of the parts that are known, and so a lower bound."""
    known = [Usage(it.input_tokens or 0, it.output_tokens or 0, it.cost or 0.0) for it in usages]
    return total_usage(known)


def usage_beyond(usage: Usage, counted: Usage) -> Usage:
    """What is left of `usage` to count."""
    pairs = zip(usage.as_tuple(), counted.as_tuple(), strict=True)
    return Usage(*(None if whole is None else max(0, whole - (part or 0)) for whole, part in pairs))


class CheckOutcome(Struct, forbid_unknown_fields=True):
    check: str
    passed: bool
    detail: str = ""


class Trial(Struct, forbid_unknown_fields=True):
    variant: str
    case: str
    round: int
    status: Status
    score: Real | None = None
    checks: tuple[CheckOutcome, ...] = ()
    output: str = ""
    seconds: Real = 0.0
    # By role, such as "subject" or "judge".
    usage: Mapping[str, Usage] = {}
    error: str | None = None
    # The JSON type of what the result selector found, or "nothing".
    selected: str | None = None
    truncated: bool = False
    # A call ended without reporting its use, so `usage` is a lower bound.
    usage_is_partial: bool = False

    @property
    def key(self) -> TrialKey:
        return self.variant, self.case, self.round


class Control(Struct, forbid_unknown_fields=True):
    """How the judge ruled on an answer whose right ruling is known."""

    name: str
    expected: bool
    ruled: bool | None
    detail: str = ""
    usage: Usage = NOT_REPORTED

    @property
    def held(self) -> bool:
        return self.ruled is self.expected
