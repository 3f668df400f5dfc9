"""The verdict of a run: the same on every machine, for the same design and trials in any order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.trial import Control, Trial, Usage, total_usage
from apex_refinery.engine.verdicts.comparison import Comparison, Label, compare
from apex_refinery.engine.verdicts.design import VERDICT_RULES, Design, Levels
from apex_refinery.engine.verdicts.explanation import explain
from apex_refinery.engine.verdicts.measures import Summary, by_case, summarise, usage_by_role
from apex_refinery.engine.verdicts.power import why_out_of_reach
from apex_refinery.engine.verdicts.schedule import Schedule, schedule_of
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


def decide(
    design: Design, trials: Iterable[Trial], controls: Sequence[Control] = (), rules: int = VERDICT_RULES
) -> Verdict:
    ordered = sorted(trials, key=lambda trial: trial.key)
    variants = {name: [trial for trial in ordered if trial.variant == name] for name in design.variants}
    schedule = schedule_of(design, ordered)
    invalid = reasons_invalid(design, schedule.planned, ordered, variants, controls)
    complete = not schedule.pending
    comparisons = {name: _comparison(design, name, variants, schedule, rules) for name in design.variants[1:]}
    # A run that may stop early has planned only what it has called for.
    planned = Counter(variant for variant, _, _ in schedule.planned)
    if invalid or not complete:
        # Stopping when the numbers look good would void the error rate, so only the design's own end counts.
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
        reasons=tuple(invalid or _reasons(design, ordered, comparisons, complete, rules)),
        levels=design.levels,
        variants={name: summarise(own, planned[name]) for name, own in variants.items()},
        comparisons=comparisons,
        usage=_usage(ordered, controls),
    )


def _comparison(
    design: Design, name: str, variants: Mapping[str, Sequence[Trial]], schedule: Schedule, rules: int
) -> Comparison:
    """The baseline may have played on for another candidate. Only the rounds that both played count."""
    paired = (it for it in variants[design.variants[0]] if (name, it.case, it.round) in schedule.planned)
    return compare(design, by_case(paired), by_case(variants[name]), schedule.stops.get(name), rules)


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


def _reasons(
    design: Design, trials: Sequence[Trial], comparisons: Mapping[str, Comparison], complete: bool, rules: int
) -> Iterator[str]:
    if not complete:
        most = f"{'at most ' * design.stops_early}{design.trials:,}"
        yield f"Only {len(trials):,} of {most} trials have run. Only a whole run has a verdict."
        return
    if obstacle := why_out_of_reach(design):
        yield obstacle
    for name, found in comparisons.items():
        yield from explain(design, name, found, rules)
    if truncated := sum(trial.truncated for trial in trials):
        yield f"{count(truncated, 'reply', 'replies')} hit a token or turn limit. What came was graded."
