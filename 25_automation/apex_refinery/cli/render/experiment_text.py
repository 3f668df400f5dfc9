"""An experiment's plan, progress and result, as text and as JSON."""

from textwrap import indent
from typing import Any

from apex_refinery.cli.render import output
from apex_refinery.cli.render.tables import print_table
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.projection import Projection
from apex_refinery.engine.verdicts.design import Design
from apex_refinery.engine.verdicts.schedule import expected_trials
from apex_refinery.experiments import figures
from apex_refinery.experiments.figures import held_out_text, side_effects_text, usage_text
from apex_refinery.experiments.plans import ExperimentPlan
from apex_refinery.experiments.reports import ExperimentResult, RunStatus, case_of
from apex_refinery.experiments.stored_rows import trial_row


def plan_as_json(plan: ExperimentPlan) -> dict[str, Any]:
    experiment, design = plan.experiment, plan.experiment.design
    variants = {name: {"summary": it.summary, "digest": it.digest} for name, it in plan.variants.items()}
    design_keys = ("trials", "rounds", "objective", "guardrails", "grading", "target_cases", "case_set")
    return {
        "skill": plan.target.name,
        "hypothesis": plan.hypothesis,
        "variants": variants,
        "cases": len(design.cases),
        **{key: getattr(design, key) for key in design_keys},
        "stopping": design.stopping,
        "expected_trials": expected_trials(design),
        **{key: getattr(experiment.spec, key) for key in ("concurrency", "budget", "side_effects")},
        **{key: getattr(experiment, key) for key in ("projection", "sandbox")},
        "reach": experiment.power,
        "held_out": {"cases": len(plan.held_out), "uses": plan.held_out_uses},
        **plan.extras.json_keys,
        "warnings": plan.warnings,
    }


def plan_text(plan: ExperimentPlan, scheduler: str | None = None) -> str:
    experiment, design, spec = plan.experiment, plan.experiment.design, plan.experiment.spec
    sizes = {"variant": len(design.variants), "case": len(design.cases), "round": design.rounds}
    size = " x ".join(count(number, noun) for noun, number in sizes.items())
    width = max(map(len, plan.variants))
    sandbox = experiment.sandbox and ("each worker's own sandbox" if scheduler else experiment.sandbox)
    variants = (f"{name:{width}}  {one_line(it.summary, 80)}" for name, it in plan.variants.items())
    effects = spec.side_effects
    lines = output.field_lines(
        {
            "variants": "\n".join(variants),
            "design": f"{size} = {count(design.trials, 'trial')}, {spec.concurrency} at a time",
            "stopping": _stopping(design),
            "people": "\n".join(plan.extras.people),
            "held out": held_out_text(len(plan.held_out), plan.held_out_uses),
            "objective": f"{design.objective.replace('_', ' ')}, with {design.grading} grading",
            "guardrails": _limits(design.guardrails),
            "spend": "\n".join(f"{role}: {_projected(it)}" for role, it in experiment.projection.items()),
            "budget": _limits(spec.budget) or "none beyond the design",
            "cluster": scheduler,
            "side effects": sandbox and side_effects_text(effects.mode, effects.allow, sandbox),
            "can show": _possible_verdicts(plan),
        }
    )
    warnings = [output.styled(f"warning: {text}", fg="yellow") for text in plan.warnings]
    title = output.styled(one_line(f"{plan.target.name}: {plan.hypothesis}"), bold=True)
    return "\n".join([title, *lines, *warnings])


def print_status(status: RunStatus) -> None:
    output.json_result(status)
    output.say(f"{status.id}: {status.state}, {status.progress}", bold=True)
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
    elif status.state == "out_of_budget":
        output.next_step(status.resume_command, "resume it with more")
    else:
        output.next_step(status.resume_command, "resume it; only a whole run has a verdict")


def _limits(limits: Struct) -> str:
    return ", ".join(f"{name} {value:,g}" for name, value in limits.as_dict().items() if value is not None)


def _stopping(design: Design) -> str | None:
    if design.stopping == "fixed":
        return None
    if not design.stops_early:
        return f"early has no effect, because {design.why_every_trial_runs}"
    if (expected := expected_trials(design)) == design.trials:
        return f"early; expect all {design.trials:,} trials for a win, and fewer without one"
    return f"early; expect about {expected:,} trials, and at most {design.trials:,}"


def _projected(projection: Projection) -> str:
    calls, ceiling = count(projection.calls, "call"), projection.ceiling
    likely = "" if projection.expected.tokens is None else f", about {usage_text(projection.expected)}"
    most = [] if ceiling.tokens is None else [usage_text(ceiling)]
    if projection.expected_calls < projection.calls:
        calls, most = f"about {count(projection.expected_calls, 'call')}", [calls, *most]
    return calls + likely + (f"; at most {', '.join(most)}" if most else "")


def _possible_verdicts(plan: ExperimentPlan) -> str:
    power, better = plan.experiment.power, "better"
    if power.smallest_gain:
        better += f", for a gain of {power.smallest_gain * 100:.0f} points or more (found 4 times in 5)"
    fixed = f"fixed, on {count(len(plan.experiment.design.target_cases), 'regression case')}"
    return power.obstacle or "\n".join([better] * power.better + [fixed] * power.fixed)


_COLOURS = {
    "better": "green",
    "fixed": "green",
    "no-harm": "green",
    "worse": "red",
    "invalid": "red",
    "inconclusive": "yellow",
}
_RECORD_KEYS = ("id", "subject", "hypothesis", "design", "side_effects", "held_out_uses", "seconds")


def _report_json(result: ExperimentResult) -> dict[str, Any]:
    record, verdict = result.record, result.verdict
    variants = {
        name: record.variants[name].overview() | summary.as_dict()
        for name, summary in verdict.variants.items()
    }
    copied = {key: getattr(record, key) for key in (*_RECORD_KEYS, "reasons", "warnings")}
    ratings = [{**filed.as_dict(), **filed.rating.as_dict()} for filed in result.ratings]
    human = figures.human_preferences(result).as_dict()
    human["ratings"] = [{key: it for key, it in rating.items() if key != "rating"} for rating in ratings]
    own = {"variants": variants, "human": human, "state": "finished", "path": result.path}
    own["stopping"] = record.design.stopping
    sizes = {"trials": len(record.trials), "most_trials": record.most_trials}
    return {**verdict.as_dict(), **copied, **own, **sizes, **figures.extra_figures(result)}


def print_report(result: ExperimentResult, *, every_case: bool) -> None:
    if output.wants_json():
        output.json_result(_report_json(result))
        return
    record, verdict = result.record, result.verdict
    output.say(figures.headline(result), fg=_COLOURS[verdict.verdict], bold=True)
    output.say("\n".join(f"  {one_line(text)}" for text in (record.hypothesis, *record.reasons)) + "\n")
    changes, comments = figures.case_rows(result, every_case=every_case), figures.comment_rows(result)
    for rows in filter(None, [figures.variant_rows(result), changes, comments]):
        print_table(rows)
        output.say()
    for title, rows in figures.extra_tables(result).items():
        output.say(title, bold=True)
        print_table(rows)
        output.say()
    output.fields(figures.facts(result))
    for text in record.warnings:
        output.say(f"warning: {text}", fg="yellow")
    if verdict.winner and (proposal := record.variants[verdict.winner].proposal):
        output.next_step(f"apex approve {proposal}", "decide on it")
    elif verdict.winner and not result.selections:
        output.next_step(f"apex experiment select {record.id} {verdict.winner} --reason TEXT", "choose it")
    elif record.design.grading == "human" and not result.ratings:
        output.next_step("apex review", "rate the outputs blind")
    else:
        output.next_step(f"apex experiment report {record.id} --case NAME", "read a case's outputs")


def print_case(result: ExperimentResult, name: str) -> None:
    case = case_of(result, name)
    trials = [trial for trial in result.record.trials if trial.case == name]
    traces = {(it.variant, it.round): it for it in result.record.traces if it.case == name}
    shown = case.as_dict() | {"trials": list(map(trial_row, trials))}
    output.json_result(shown | ({"traces": [*traces.values()]} if traces else {}))
    output.say(f"{name} ({case.role}): {case.prompt}", bold=True)
    for trial in trials:
        colour = {"passed": "green", "failed": "red"}.get(trial.status, "yellow")
        failed = (it.check + f" ({it.detail})" * bool(it.detail) for it in trial.checks if not it.passed)
        why = one_line("; ".join(filter(None, [trial.error, *failed])), 300)
        output.say(f"\n{trial.variant}, round {trial.round}: {trial.status}  {why}".rstrip(), fg=colour)
        output.say(indent(trial.output.rstrip(), "  | ", lambda line: True))
        if trace := traces.get((trial.variant, trial.round)):
            versions = (f"{it.name} {it.version}: {it.digest}" for it in trace.artifacts)
            output.fields({"went": " > ".join(trace.steps + trace.ends), "made": "\n".join(versions)})
