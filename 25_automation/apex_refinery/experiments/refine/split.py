"""Which cases a refinement tunes on, and which it keeps for the one judgement at the end."""

from collections.abc import Sequence

from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count
from apex_refinery.engine.cases.case import Case, Split, draw, split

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
