"""The design of `apex test`, which asks whether anything broke, and what such a run can find."""

from typing import Literal

from apex_refinery.common.structs import Struct
from apex_refinery.engine.verdicts.statistics import Tally

# The names of the two variants in a run's trials.
BASE, EDIT = "A", "B"
# With no base to play, a case is expected to pass this often.
USUAL_PASS_RATE = 0.8

SuiteStatus = Literal["passed", "failed", "invalid"]
CaseState = Literal["passed", "flaky", "failing", "broken", "unsettled"]


class SuiteDesign(Struct, forbid_unknown_fields=True):
    """With the trials, this is all that `schedule_suite` needs to compute the outcome again."""

    cases: tuple[str, ...]
    has_base: bool
    deterministic: bool = False
    judge_controls: int = 0
    # These two stand in for a base that cannot be played.
    known_failures: tuple[str, ...] = ()
    expected_rate: float = USUAL_PASS_RATE
    # Raise it, and keep the old rules for stored runs, if a change could alter an outcome.
    rules: Literal[1] = 1


class CaseOutcome(Struct):
    """`failing`: it failed before too. `unsettled`: errors, or too few trials, leave it open."""

    case: str
    state: CaseState
    edit: Tally
    base: Tally


class PooledOutcome(Struct):
    """Further rounds of all cases that neither broke nor failed before, and whether they lost passes."""

    edit: Tally
    base: Tally
    is_worse: bool


class SuiteOutcome(Struct):
    status: SuiteStatus
    cases: tuple[CaseOutcome, ...]
    pooled: PooledOutcome | None
    # Of the cases that neither broke nor failed before.
    first_tries: Tally
    # The largest loss of pass rate over those cases that the trials leave open, at 95% confidence.
    missable_loss: float
    # Why the run could not tell.
    problems: tuple[str, ...]

    def ids(self, state: CaseState) -> list[str]:
        return [it.case for it in self.cases if it.state == state]
