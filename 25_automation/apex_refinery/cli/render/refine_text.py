"""A refinement's plan, rounds and report, for a person."""

import sys

import click

from apex_refinery.cli.render import output
from apex_refinery.common.text import count
from apex_refinery.engine.scheduler.budget import Spend
from apex_refinery.engine.session import Progress
from apex_refinery.experiments.refine.operations import RefineStart
from apex_refinery.experiments.refine.report import Refined
from apex_refinery.experiments.refine.state import Round

_COLOURS = {"converged": "green", "kept": "green", "needs_directive": "cyan"}


def plan_text(start: RefineStart) -> str:
    setup, proposer = start.setup, start.setup.settings.proposer
    bounds = [f"{name} {limit:,}" for name, limit in setup.spec.budget.as_dict().items() if limit is not None]
    judged = start.final.design.trials
    values = {
        "tuning": f"{count(len(setup.sides.tuning), 'case')}, {start.trials_per_play:,} trials for them all",
        "held out": f"{count(len(setup.sides.held_out), 'case')}, up to {judged:,} trials, once",
        "criteria": "\n".join(map(str, setup.criteria)) or "each case's own checks",
        "proposer": proposer if isinstance(proposer, str) else str(proposer.get("model", proposer["kind"])),
        "budget": ", ".join(bounds) or "none",
        "warnings": "\n".join(start.warnings()),
    }
    verb = "Resuming" if start.earlier else "Refining"
    title = output.styled(f"{verb} the {setup.working_copy.aim} of {setup.target.name}", bold=True)
    return "\n".join([title, *output.field_lines(values)])


def show_progress(progress: Progress) -> None:
    if sys.stderr.isatty():
        line = f"{progress.done:,}/{progress.planned:,} trials" * (progress.done < progress.planned)
        click.echo(f"\r{line}\x1b[K", err=True, nl=False)


def show_round(done: Round) -> None:
    values = {
        "played": f"{count(done.played, 'conversation')}, of which {done.passed:,} passed",
        "worst": done.failure,
        "change": str(done.directive) if done.directive else None,
        "result": f"{done.reason} {'Going on.' if done.goes_on else 'Stopping.'}",
    }
    title = f"Round {done.number}: {_coloured(done.outcome)}"
    output.note_styled("\n".join([title, *output.field_lines(values)]))


def print_report(refined: Refined) -> None:
    output.json_result(refined)
    output.say_styled(f"{_coloured(refined.status)}: {output.styled(refined.summary)}")
    texts = {"kept": "\n".join(refined.directives), "note": "\n".join(refined.remarks)}
    output.fields({**texts, "spent": _spent(refined.spend), "proposal": refined.proposal})
    if refined.brief:
        output.say(f"\n{refined.brief}\n")
        output.next_step("--directive TEXT", "add this to the same command, or --finish to stop here")
    elif refined.proposal:
        output.next_step(f"apex approve {refined.proposal}", "read the diff and the evidence, and decide")


def _coloured(word: str) -> str:
    return output.styled(word.replace("_", " "), fg=_COLOURS.get(word, "yellow"), bold=True)


def _spent(spend: Spend) -> str:
    tokens = [f"{role} {charge.tokens:,} tokens" for role, charge in spend.by_role.items() if charge.tokens]
    cost = [f"cost {spend.total.cost:,.4g}"] if spend.total.cost else []
    return ", ".join([count(spend.trials, "trial"), f"{spend.seconds:.0f} s", *tokens, *cost])
