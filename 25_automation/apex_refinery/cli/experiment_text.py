"""An experiment's plan and progress, in words."""

import re
from typing import Any

from apex_refinery.cli import output
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.projection import Projection
from apex_refinery.experiments.figures import held_out_text, side_effects_text, usage_text
from apex_refinery.experiments.plans import ExperimentPlan
from apex_refinery.experiments.reports import RunStatus


def plan_as_json(plan: ExperimentPlan) -> dict[str, Any]:
    experiment, design = plan.experiment, plan.experiment.design
    return {
        "skill": plan.target.name,
        "hypothesis": plan.hypothesis,
        "variants": {
            name: {"summary": it.summary, "digest": it.digest} for name, it in plan.variants.items()
        },
        "cases": len(design.cases),
        "trials": design.trials,
        **{
            key: getattr(design, key)
            for key in ("rounds", "objective", "guardrails", "grading", "target_cases", "case_set")
        },
        **{key: getattr(experiment.spec, key) for key in ("concurrency", "budget", "side_effects")},
        **{key: getattr(experiment, key) for key in ("projection", "sandbox")},
        "reach": experiment.power,
        "held_out": {"cases": len(plan.held_out), "uses": plan.held_out_uses},
        **({"interactions": plan.staged.staging.interactions} if plan.staged else {}),
        "warnings": plan.warnings,
    }


def plan_text(plan: ExperimentPlan, scheduler: str | None = None) -> str:
    experiment, design, spec = plan.experiment, plan.experiment.design, plan.experiment.spec
    size = " x ".join(
        map(count, (len(design.variants), len(design.cases), design.rounds), ("variant", "case", "round"))
    )
    width = max(map(len, plan.variants))
    sandbox = experiment.sandbox and ("each worker's own sandbox" if scheduler else experiment.sandbox)
    lines = output.field_lines(
        {
            "variants": "\n".join(
                f"{name:{width}}  {one_line(it.summary, 80)}" for name, it in plan.variants.items()
            ),
            "design": f"{size} = {count(design.trials, 'trial')}, {spec.concurrency} at a time",
            "people": "\n".join(plan.staged.people) if plan.staged else None,
            "held out": held_out_text(len(plan.held_out), plan.held_out_uses),
            "objective": f"{design.objective.replace('_', ' ')}, with {design.grading} grading",
            "guardrails": _limits(design.guardrails),
            "spend": "\n".join(f"{role}: {_projected(it)}" for role, it in experiment.projection.items()),
            "budget": _limits(spec.budget) or "none beyond the design",
            "cluster": scheduler,
            "side effects": sandbox
            and side_effects_text(spec.side_effects.mode, spec.side_effects.allow, sandbox),
            "can show": _reach(plan),
        }
    )
    warnings = [output.styled(f"warning: {text}", fg="yellow") for text in plan.warnings]
    return "\n".join(
        [output.styled(one_line(f"{plan.target.name}: {plan.hypothesis}"), bold=True), *lines, *warnings]
    )


def print_status(status: RunStatus, as_json: bool) -> None:
    if as_json:
        output.print_json(status)
        return
    output.say(f"{status.id}: {status.state}, {status.done:,} of {count(status.planned, 'trial')}", bold=True)
    counts = {
        name: ", ".join(f"{n:,} {key}" for key, n in it.items()) for name, it in status.variants.items()
    }
    output.fields({**counts, "verdict": status.verdict, "why": f"{status.reason} {status.remedy}".strip()})
    if status.state == "finished":
        output.next_step(f"apex experiment report {status.id}", "see the results")
    elif status.state == "waiting":
        output.next_step("apex experiment answer", "see what it asks")
    elif status.state == "running":
        output.next_step(f"apex experiment status {status.id}", "look again, or `stop` it")
    elif bound := status.state == "out_of_budget" and re.search(r"max_\w+", status.reason):
        output.next_step(
            f"apex experiment run {status.id} --{bound[0].replace('_', '-')} N", "resume it with more"
        )
    else:
        output.next_step(f"apex experiment run {status.id}", "resume it; only a whole run has a verdict")


def _limits(limits: Any) -> str:
    return ", ".join(f"{name} {value:,g}" for name, value in limits.as_dict().items() if value is not None)


def _projected(projection: Projection) -> str:
    likely = "" if projection.likely.tokens is None else f", about {usage_text(projection.likely)}"
    most = "" if projection.ceiling.tokens is None else f"; at most {usage_text(projection.ceiling)}"
    return count(projection.calls, "call") + likely + most


def _reach(plan: ExperimentPlan) -> str:
    reach, design = plan.experiment.power, plan.experiment.design
    gain = (
        f", for a gain of {reach.smallest_gain * 100:.0f} points or more (found 4 times in 5)"
        if reach.smallest_gain
        else ""
    )
    ways = [f"better{gain}"] * reach.better + [
        f"fixed, on {count(len(design.target_cases), 'regression case')}"
    ] * reach.fixed
    return reach.obstacle or "\n".join(ways)
