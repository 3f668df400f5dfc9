"""A finished experiment, for a terminal and as JSON."""

from textwrap import indent
from typing import Any

from apex_refinery.cli import output
from apex_refinery.common.text import one_line
from apex_refinery.experiments import figures
from apex_refinery.experiments.reports import ExperimentResult, case_of
from apex_refinery.experiments.stored_rows import trial_row

_COLOURS = {"better": "green", "fixed": "green", "worse": "red", "invalid": "red", "inconclusive": "yellow"}
_COPIED = (
    "id",
    "subject",
    "hypothesis",
    "design",
    "side_effects",
    "held_out_uses",
    "seconds",
    "reasons",
    "warnings",
)


def as_json(result: ExperimentResult) -> dict[str, Any]:
    record, verdict = result.record, result.verdict
    variants = {
        name: record.variants[name].overview() | summary.as_dict()
        for name, summary in verdict.variants.items()
    }
    copied = {key: getattr(record, key) for key in _COPIED}
    ratings = [{**filed.as_dict(), **filed.rating.as_dict()} for filed in result.ratings]
    human = figures.human_preferences(result).as_dict()
    human["ratings"] = [{key: it for key, it in rating.items() if key != "rating"} for rating in ratings]
    own = {"variants": variants, "human": human, "state": "finished", "path": result.path}
    if record.graphs:
        from apex_refinery.processes.experiment.figures import process_figures

        own["process"] = process_figures(result)
    return {**verdict.as_dict(), **copied, **own}


def print_report(result: ExperimentResult, *, every_case: bool) -> None:
    from apex_refinery.cli.tables import print_table

    record, verdict = result.record, result.verdict
    output.say(figures.headline(result), fg=_COLOURS[verdict.verdict], bold=True)
    output.say("\n".join(f"  {one_line(text)}" for text in (record.hypothesis, *record.reasons)) + "\n")
    changes, comments = figures.case_rows(result, every_case=every_case), figures.comment_rows(result)
    for rows in filter(None, [figures.variant_rows(result), changes, comments]):
        print_table(rows, list(rows[0]))
        output.say()
    for title, rows in figures.process_tables(result).items():
        output.say(title, bold=True)
        print_table(rows, list(rows[0]))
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


def print_case(result: ExperimentResult, name: str, as_json: bool) -> None:
    case = case_of(result, name)
    trials = [trial for trial in result.record.trials if trial.case == name]
    traces = {(it.variant, it.round): it for it in result.record.traces if it.case == name}
    if as_json:
        shown = case.as_dict() | {"trials": list(map(trial_row, trials))}
        output.print_json(shown | ({"traces": [*traces.values()]} if traces else {}))
        return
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
