"""Everything that is settled before a run, and the error rates that follow from it."""

from typing import Literal, get_args

from apex_refinery.common.structs import Struct
from apex_refinery.common.validation import Count, Fields, Number

Objective = Literal["pass_rate", "score", "tokens", "cost", "duration"]
Grading = Literal["reference", "judge", "human", "metrics"]
Stopping = Literal["fixed", "early"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
QUALITY_OBJECTIVES = ("pass_rate", "score")

# A result names the version of the rules that made it, and is always recomputed under those.
# Raise it, and keep the old rules for old results, if a change could alter a stored verdict.
# Version 1 has no test for harm to a few cases, and cannot stop early.
VERDICT_RULES = 2

ERROR_RATE = 0.05
# Each false alarm costs a good edit its win. At this level that is about 2 points of power at most.
HARM_LEVEL = 0.03
MOST_ERRORS = 0.10
MOST_ERRORS_IN_A_VARIANT = 0.20
IMBALANCE_LEVEL = 0.01
# The p-value at which one case counts as broken. Ordinary cases are many, so they need a stricter level.
REGRESSION_DROP_LEVEL = 0.05
OTHER_DROP_LEVEL = 0.005


class Guardrails(Fields):
    """Increases are shares of the baseline's mean: 0.2 allows 20% more."""

    max_token_increase: Number | None = None
    max_cost_increase: Number | None = None
    max_duration_increase: Number | None = None
    min_pass_rate: Number | None = None
    max_broken_cases: Count | None = None


NO_GUARDRAILS = Guardrails()


class Levels(Struct):
    """The p-value that one candidate must reach. Zero where the design rules that verdict out."""

    better: float
    fixed: float
    worse: float


class Design(Struct, forbid_unknown_fields=True):
    # The first is the baseline.
    variants: tuple[str, ...]
    cases: tuple[str, ...]
    rounds: int
    regression_cases: tuple[str, ...] = ()
    # The regression cases that the change sets out to fix.
    target_cases: tuple[str, ...] = ()
    objective: Objective = "pass_rate"
    guardrails: Guardrails = NO_GUARDRAILS
    grading: Grading = "reference"
    deterministic: bool = False
    judge_controls: int = 0
    case_set: str = ""
    stopping: Stopping = "fixed"
    # A loss on these counts, and a gain does not: the edit may have been tuned on them.
    harm_only: tuple[str, ...] = ()

    @property
    def judged_cases(self) -> int:
        """How many can show a gain."""
        return len(self.cases) - len(self.harm_only)

    @property
    def trials(self) -> int:
        """The most that the run can take."""
        return len(self.variants) * len(self.cases) * self.rounds

    @property
    def claims_quality(self) -> bool:
        return self.grading in ("reference", "judge")

    @property
    def ordinary_cases(self) -> list[str]:
        guarded = {*self.regression_cases, *self.target_cases}
        return [case for case in self.cases if case not in guarded]

    @property
    def stops_early(self) -> bool:
        """Whether it may."""
        return self.stopping == "early" and not self.why_every_trial_runs

    @property
    def why_every_trial_runs(self) -> str | None:
        """What leaves nothing to be saved by stopping early."""
        if len(self.variants) < 2:
            return "there is no candidate"
        if not self.claims_quality:
            return f"{self.grading} grading gives no verdict to wait for"
        if self.rounds < 2:
            return "there is only one round"
        return None if self.ordinary_cases else "regression cases always play every round"

    @property
    def levels(self) -> Levels:
        """`better` and `fixed` share the error rate where both can be reached, and so do the candidates."""
        whole = ERROR_RATE / max(len(self.variants) - 1, 1)
        # Never above 2.5%, which is one side of the 95% interval that is reported beside it.
        alone = min(whole, ERROR_RATE / 2)
        if not self.target_cases or (self.rounds < 2 and not self.deterministic):
            return Levels(alone, 0.0, alone)
        if 0.5**self.judged_cases > whole / 2:
            return Levels(0.0, whole, alone)
        return Levels(whole / 2, whole / 2, alone)
