"""The verdict of a run: the same on every machine, for the same design and trials in any order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.trial import Control, Trial, Usage, total_usage
from apex_refinery.engine.verdicts.comparison import Comparison, Label, compare
from apex_refinery.engine.verdicts.design import Design, Levels
from apex_refinery.engine.verdicts.measures import Summary, by_case, summarise, usage_by_role
from apex_refinery.engine.verdicts.power import why_out_of_reach
from apex_refinery.engine.verdicts.validity import reasons_invalid


class Verdict(Struct):
    verdict: Label
    # Set only for `better` and `fixed`.
    winner: str | None
    # The winner, or else the eligible variant with the best mean. A lead alone proves nothing.
    leader: str | None
    complete: bool
    claims_quality: bool
    reasons: tuple[str, ...]
    levels: Levels
    variants: Mapping[str, Summary]
    comparisons: Mapping[str, Comparison]
    # By role, with the judge's controls.
    usage: Mapping[str, Usage]


def decide(design: Design, trials: Iterable[Trial], controls: Sequence[Control] = ()) -> Verdict:
    ordered = sorted(trials, key=lambda trial: trial.key)
    variants = {name: [trial for trial in ordered if trial.variant == name] for name in design.variants}
    invalid = reasons_invalid(design, ordered, variants, controls)
    complete = len(ordered) >= design.trials
    comparisons = _comparisons(design, variants)
    if invalid or not complete:
        # Stopping when the numbers look good would void the error rate, so only a whole run counts.
        withheld: Label = "invalid" if invalid else "inconclusive"
        comparisons = {
            name: found.replace(verdict=withheld, targets_fixed=False) for name, found in comparisons.items()
        }
    winner = _winner(comparisons)
    return Verdict(
        verdict="invalid" if invalid else _overall(comparisons, winner),
        winner=winner,
        leader=None if invalid else winner or _leader(design, comparisons),
        complete=complete,
        claims_quality=design.claims_quality,
        reasons=tuple(invalid or _reasons(design, ordered, comparisons)),
        levels=design.levels,
        variants={name: summarise(design, own) for name, own in variants.items()},
        comparisons=comparisons,
        usage=_usage(ordered, controls),
    )


def _comparisons(design: Design, variants: Mapping[str, Sequence[Trial]]) -> dict[str, Comparison]:
    cases = [by_case(own) for own in variants.values()]
    return {name: compare(design, cases[0], own) for name, own in list(zip(variants, cases, strict=True))[1:]}


def _winner(comparisons: Mapping[str, Comparison]) -> str | None:
    ranks = {
        name: (found.verdict == "better", found.gain or 0)
        for name, found in comparisons.items()
        if found.verdict in ("better", "fixed")
    }
    return max(ranks, key=ranks.__getitem__, default=None)


def _overall(comparisons: Mapping[str, Comparison], winner: str | None) -> Label:
    if winner:
        return comparisons[winner].verdict
    return "worse" if all(found.verdict == "worse" for found in comparisons.values()) else "inconclusive"


def _leader(design: Design, comparisons: Mapping[str, Comparison]) -> str | None:
    if all(found.gain is None for found in comparisons.values()):
        return None
    gains = {design.variants[0]: 0.0}
    gains |= {name: found.gain or 0.0 for name, found in comparisons.items() if found.eligible}
    return max(gains, key=gains.__getitem__)


def _usage(trials: Sequence[Trial], controls: Sequence[Control]) -> dict[str, Usage]:
    usage = usage_by_role(trials)
    if controls:
        judged = [usage["judge"]] if "judge" in usage else []
        usage["judge"] = total_usage([*judged, *(control.usage for control in sorted(controls))])
    return usage


def _reasons(design: Design, trials: Sequence[Trial], comparisons: Mapping[str, Comparison]) -> Iterator[str]:
    if len(trials) < design.trials:
        yield f"Only {len(trials):,} of {design.trials:,} trials have run. Only a whole run has a verdict."
        return
    if obstacle := why_out_of_reach(design):
        yield obstacle
    for name, found in comparisons.items():
        if design.claims_quality:
            yield _finding(design, name, found)
        yield from (f"{name} is ineligible. {reason}" for reason in found.ineligible)
        if broken := [case.case for case in found.cases if case.change == "broken" and not case.regression]:
            yield f"{name} broke {count(len(broken), 'case')}: {', '.join(broken)}."
    if truncated := sum(trial.truncated for trial in trials):
        yield f"{count(truncated, 'reply', 'replies')} hit a token or turn limit. What came was graded."


def _finding(design: Design, name: str, found: Comparison) -> str:
    objective, baseline = design.objective.replace("_", " "), design.variants[0]
    if found.verdict == "better":
        return f"{name} is very likely better than {baseline} on {objective} (p = {found.p_better:.2g})."
    if found.verdict == "fixed" and found.p_fixed is None:
        return (
            f"{name} passes the regression cases that {baseline} fails. This rests on the runner being "
            f"declared deterministic, and on no statistical test ({count(design.rounds, 'round')})."
        )
    if found.verdict == "fixed":
        return (
            f"{name} very likely fixes the regression cases (p = {found.p_fixed:.2g}), and nothing else got "
            "detectably worse. This does not show that it is better in general."
        )
    if found.verdict == "worse":
        return f"{name} is likely worse than {baseline}."
    if found.gain is None:
        return f"{name} cannot be compared on {objective}, which no case has measured for both."
    if found.p_better <= design.levels.better or found.targets_fixed:
        return f"{name} shows a gain, but cannot win."
    return (
        f"{name} shows no detectable gain on {objective} (p = {found.p_better:.2g}). A small one may exist."
    )
