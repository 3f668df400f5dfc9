"""`apex experiment run`: ask, show progress, and report."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from apex_refinery.cli.inputs import options, run_consent
from apex_refinery.cli.inputs.termination import termination_as_interrupt
from apex_refinery.cli.render import output
from apex_refinery.cli.render.progress import progress_meter
from apex_refinery.cli.warm_up import start_loading_certificates

if TYPE_CHECKING:
    from apex_refinery.experiments.plans import ExperimentPlan
    from apex_refinery.experiments.reports import ExperimentResult, RunStatus
    from apex_refinery.experiments.runs import RunOptions


@click.command("run")
@click.argument("source", metavar="FILE|PROPOSAL|ID")
@run_consent.design_options
@click.option("--yes", is_flag=True, help="Spend what the plan shows without asking.")
@click.option("--detach", is_flag=True, help="Go on in the background.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
@click.option("--idempotency-key", metavar="KEY", help="A second start with this key returns the first run.")
@click.option("--allow-live", is_flag=True, help="Approve `live` side effects or tasks. --yes does not.")
@click.option("--accept-no-sandbox", "unconfined", is_flag=True, help="Allow no sandbox, here or on workers.")
@click.option("--keep-transcripts", is_flag=True, help="Commit the full transcripts too.")
@options.commit_option
@output.json_option
def run_command(source: str, yes: bool, detach: bool, **flags: Any) -> int:
    """Run an experiment, or resume one, and file its result.

    A proposal needs no file: it is tried on the skill's own cases, with the runner in apex.yaml. The exit
    code is 1 where the run is cut short, or could name a winner and does not.
    """
    start_loading_certificates()
    from apex_refinery.cli.render import experiment_text
    from apex_refinery.experiments import detached_run, reports, runs

    chosen = options.take(runs.RunOptions, flags)
    start = runs.prepare_start(Path.cwd(), source, run_consent.overrides_from(flags), chosen, output.notify)
    result = None
    if start.plan is None:
        output.notify(f"{start.id} has already been started. This is that run.")
    else:
        output.note_styled(experiment_text.plan_text(start.plan, chosen.scheduler))
        chosen = chosen.replace(allow_live=_consent(start.plan, yes, chosen))
        output.note(f"{'Resuming' if start.resumes else 'Starting'} {start.id}.")
        if detach:
            detached_run.detach(start, chosen, output.notify)
        else:
            kept = f"Every finished trial is kept. `apex experiment run {start.id}` resumes."
            with termination_as_interrupt(kept), progress_meter() as show:
                result = runs.run(start, chosen, output.notify, show)
    return _print_outcome(result or reports.outcome(Path.cwd(), start.id, output.notify))


def _consent(plan: "ExperimentPlan", yes: bool, chosen: "RunOptions") -> bool:
    """Returns whether live side effects are approved."""
    experiment, allow_live = plan.experiment, chosen.allow_live
    if experiment.spec.side_effects.mode == "live" and not allow_live:
        run_consent.agree_to_live_side_effects()
    assignees = plan.extras.assignees
    if assignees and not allow_live:
        fact = f"Trials will assign real tasks to {', '.join(assignees)}, and wait for them."
        run_consent.agree_to_start(fact, "--allow-live")
    if experiment.sandbox == "none" and not chosen.scheduler:
        run_consent.agree_to_no_sandbox(by_flag=chosen.unconfined)
    if not yes:
        run_consent.agree_to_start(f"This runs up to {experiment.design.trials:,} trials.", "--yes")
    return experiment.spec.side_effects.mode == "live" or bool(assignees)


def _print_outcome(outcome: "ExperimentResult | RunStatus") -> int:
    from apex_refinery.cli.render import experiment_text
    from apex_refinery.experiments.reports import RunStatus

    if isinstance(outcome, RunStatus):
        experiment_text.print_status(outcome)
        return int(outcome.state not in ("running", "unfiled", "waiting", "answered"))
    experiment_text.print_report(outcome, every_case=False)
    verdict = outcome.verdict
    return int(verdict.verdict == "invalid" or (verdict.claims_quality and not verdict.winner))
