"""What a run is likely to spend, and the most that it could."""

from collections.abc import Iterator, Mapping, Sequence

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.adversary import typical_tasks
from apex_refinery.engine.cases.case import PLAYER, Case
from apex_refinery.engine.graders.judge import KnownAnswer, task_for
from apex_refinery.engine.runners.interface import Estimate, Variant
from apex_refinery.engine.scheduler.budget import Budget
from apex_refinery.engine.scheduler.executor import TrialRunners, judge_task_of, task_of
from apex_refinery.engine.trial import Usage, total_usage
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.schedule import expected_trials

_TYPICAL_ANSWER = "word " * 240


class Projection(Struct):
    """For one role. The judge's figures assume answers of typical length, which are not known yet."""

    calls: int
    likely: Usage
    ceiling: Usage
    largest_call: Usage
    # The three above are for the whole design. These allow for stopping early.
    expected_calls: int
    expected: Usage
    # Whether the budget counts each call as it passes, so needs no ceiling, and whether it knows the price.
    is_metered: bool = False
    is_priced: bool = False


def project(
    runners: TrialRunners,
    variants: Sequence[Variant],
    cases: Sequence[Case],
    design: Design,
    controls: Sequence[KnownAnswer],
) -> dict[str, Projection]:
    rounds, share = design.rounds, expected_trials(design) / design.trials
    roles = {role: _summed(plays * rounds, share) for role, plays in _plays(runners, variants, cases).items()}
    if runners.judge:
        tasks = filter(None, (judge_task_of(case, _TYPICAL_ANSWER) for case in cases))
        rulings = [runners.judge.estimate(task) for task in tasks] * (len(variants) * rounds)
        tests = [runners.judge.estimate(task_for(known.question())) for known in controls]
        roles["judge"] = _summed(rulings, share, always=tests)
    for role, runner in (("subject", runners.runner), ("judge", runners.judge), (PLAYER, runners.player)):
        if runner and role in roles and "metered" in runner.traits.abilities:
            roles[role] = roles[role].replace(is_metered=True, is_priced="cost" in runner.traits.abilities)
    return roles


def _plays(
    runners: TrialRunners, variants: Sequence[Variant], cases: Sequence[Case]
) -> dict[str, list[Estimate]]:
    if runners.multi_step:
        return runners.multi_step.calls(variants, cases)
    scripted = [case for case in cases if PLAYER not in case.agent]
    plays = {"subject": [runners.runner.estimate(task_of(case, it)) for it in variants for case in scripted]}
    if runners.player:
        played = (typical_tasks(case, it) for it in variants for case in cases if PLAYER in case.agent)
        for role, task in (call for calls in played for call in calls):
            runner = runners.player if role == PLAYER else runners.runner
            plays.setdefault(role, []).append(runner.estimate(task))
    return plays


def _summed(plays: Sequence[Estimate], share: float, always: Sequence[Estimate] = ()) -> Projection:
    """`share` of the `plays` are expected to run."""
    estimates = [*plays, *always]
    expected = total_usage(
        [_scaled(total_usage(it.likely for it in plays), share), *(it.likely for it in always)]
    )
    likely, ceilings = [it.likely for it in estimates], [it.ceiling for it in estimates]
    largest = max(ceilings, key=lambda usage: (usage.tokens or 0, usage.cost or 0))
    calls = round(len(plays) * share) + len(always)
    return Projection(len(estimates), total_usage(likely), total_usage(ceilings), largest, calls, expected)


def _scaled(usage: Usage, share: float) -> Usage:
    inputs, outputs = (it and round(it * share) for it in (usage.input_tokens, usage.output_tokens))
    return Usage(inputs, outputs, usage.cost and usage.cost * share)


def require_boundable(budget: Budget, projection: Mapping[str, Projection]) -> None:
    for role, projected in projection.items():
        if budget.max_tokens is not None and projected.ceiling.tokens is None and not projected.is_metered:
            message = f"`max_tokens` cannot be enforced: nothing bounds the tokens of the {role}."
            raise ApexError(message, "Give the command `max_tokens_per_trial`.")
        if budget.max_cost is not None and projected.ceiling.cost is None and not projected.is_priced:
            message = f"`max_cost` cannot be enforced: the cost of the {role} is unknown."
            raise ApexError(message, "Give `prices` for every model, or a command `max_cost_per_trial`.")


def budget_warnings(budget: Budget, design: Design, projection: Mapping[str, Projection]) -> Iterator[str]:
    likely = total_usage(projected.likely for projected in projection.values())
    for role, projected in projection.items():
        if budget.max_cost is not None and projected.is_metered and not projected.is_priced:
            yield (
                f"The price of the {role}'s model is unknown, so `max_cost` counts `max_cost_per_trial` for "
                "each trial, whatever it really costs. Give the runner `prices`."
            )
    one_trial = total_usage(projected.largest_call for projected in projection.values())
    for name, limit, needed, reserved in (
        ("max_trials", budget.max_trials, design.trials, 1),
        ("max_tokens", budget.max_tokens, likely.tokens, one_trial.tokens),
        ("max_cost", budget.max_cost, likely.cost, one_trial.cost),
    ):
        if limit is not None and reserved and reserved > limit:
            yield f"One trial reserves {reserved:,g}, more than `{name}`. Lower the runner's `max_tokens`."
        elif limit is not None and needed and needed > limit:
            needs = "may need up to" if design.stops_early else "needs about"
            yield f"`{name}` is {limit:,}, and the run {needs} {needed:,}. A part has no verdict."
