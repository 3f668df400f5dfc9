"""Trying drafted cases with and without the skill, to see which of them can tell the two apart."""

from collections.abc import Mapping, Sequence
from typing import Literal

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.check_types.table import should_trigger
from apex_refinery.engine.preparation import Experiment, prepare
from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.measures import tally
from apex_refinery.engine.verdicts.power import can_show_better
from apex_refinery.engine.verdicts.statistics import Tally
from apex_refinery.engine.verdicts.suite_design import BASE, EDIT
from apex_refinery.experiments.run_series import NamedSeries

ROUNDS = 3
Mark = Literal["useful", "passes_without_skill", "never_passes", "not_piloted"]


class PilotResult(Struct):
    mark: Mark
    with_skill: Tally | None = None
    without_skill: Tally | None = None
    """A trigger case is not played without it."""
    why_not: str | None = None

    def __str__(self) -> str:
        if self.with_skill is None:
            return f"not piloted: {self.why_not}"
        passes = f"passed {self.with_skill.passed} of {self.with_skill.graded} with the skill"
        if self.without_skill:
            passes += f", {self.without_skill.passed} of {self.without_skill.graded} without"
        return f"{self.mark.replace('_', ' ')}: {passes}"


def pilot_experiments(suite: Experiment) -> list[Experiment]:
    """`suite` has the skill alone. Trigger cases get a run of their own, as no skill cannot be picked."""
    skill = suite.variants[EDIT]
    spec = suite.spec.replace(rounds=1 if suite.design.deterministic else ROUNDS)
    triggers = [it for it in suite.cases if should_trigger(it) is not None]
    others = [it for it in suite.cases if should_trigger(it) is None]
    runs = (({BASE: Variant(skill=skill.skill), EDIT: skill}, others), ({EDIT: skill}, triggers))
    return [prepare(spec, variants, cases, suite.context, alone=True) for variants, cases in runs if cases]


def run_pilot(experiments: Sequence[Experiment], series: NamedSeries) -> dict[str, PilotResult]:
    results = {}
    for experiment in experiments:
        run = series.play(experiment)
        errors = sum(it.status == "error" for it in run.trials)
        if not run.trials or 2 * errors > len(run.trials):
            raise series.failure(run, "The pilot gave no usable results.")
        for case in experiment.design.cases:
            own = [it for it in run.trials if it.case == case]
            tallies = {name: tally([it for it in own if it.variant == name]) for name in experiment.variants}
            results[case] = _result(tallies)
    return results


def _result(tallies: Mapping[str, Tally]) -> PilotResult:
    with_skill, without = tallies[EDIT], tallies.get(BASE)
    if not all(it.graded for it in tallies.values()):
        return PilotResult("not_piloted", why_not="its trials ended in errors")
    if without and without.passed and (without.rate > 0.5 or without.rate >= with_skill.rate):
        return PilotResult("passes_without_skill", with_skill, without)
    return PilotResult("useful" if with_skill.passed else "never_passes", with_skill, without)


def outlook(results: Sequence[PilotResult], existing: int) -> tuple[bool | None, str]:
    """Whether the cases that tell the skill from none can reach `better` alone, and that in words."""
    if not any(it.without_skill for it in results):
        return None, "No case was piloted with and without the skill, so their worth is unknown."
    useful = sum(it.mark == "useful" and it.without_skill is not None for it in results)
    fewest = next(n for n in range(1, 100) if can_show_better(Design((BASE, EDIT), ("",) * n, ROUNDS)))
    told = f"{count(useful, 'case')} can tell the skill from none."
    if useful >= fewest:
        return True, f"{told} That is enough to reach the verdict `better`."
    others = f" The skill has {count(existing, 'other case')}, not piloted here." * bool(existing)
    return False, f"{told} The verdict `better` takes {fewest}, so draft {fewest - useful} more.{others}"
