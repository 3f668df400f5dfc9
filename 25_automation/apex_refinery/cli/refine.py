"""`apex refine`: ask, show each round, and report."""

from pathlib import Path
from typing import Any

import click

from apex_refinery.cli.inputs import options, run_consent
from apex_refinery.cli.inputs.termination import termination_as_interrupt
from apex_refinery.cli.questions import has_terminal
from apex_refinery.cli.render import output, refine_text
from apex_refinery.common.errors import ApexError
from apex_refinery.experiments.refine import operations
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.screens import SCREEN_CASES
from apex_refinery.experiments.refine.setup import RefineRequest
from apex_refinery.experiments.refine.trials import plain_engine


@click.command("refine")
@click.argument("subject")
@click.option("--experiment", metavar="FILE", help="Its runner, cases and budget. Its variants are ignored.")
@click.option("--aim", type=click.Choice(["instructions", "description"]), help="What to refine.")
@click.option("--proposer", metavar="NAME", help="`checks` (default), `caller` or a runner in apex.yaml.")
@click.option("--model", metavar="NAME", help="Play on this model. [default: the widget's or runner's own]")
@options.text_option("--directive", help="Your own next directive. `-` reads standard input.")
@options.text_option("--clarifies", help="The passage that your directive goes right after.")
@options.text_option("--replaces", help="The passage that your directive replaces. With none, it is deleted.")
@options.text_option("--why", help="Why you think that the failure happens.")
@click.option("--finish", is_flag=True, help="Try no more directives, and judge those that were kept.")
@click.option("--restart", is_flag=True, help="Start afresh instead of resuming.")
@run_consent.design_options
@click.option("--yes", is_flag=True, help="Spend what the plan shows without asking.")
@click.option("--accept-criteria", is_flag=True, help="Confirm drafted criteria. --yes does not.")
@click.option("--allow-live", is_flag=True, help="Approve `live` side effects. --yes does not.")
@click.option("--accept-no-sandbox", "unconfined", is_flag=True, help="Allow running with no sandbox here.")
@options.commit_option
@output.json_option
def refine_command(subject: str, experiment: str | None, **flags: Any) -> int:
    """Improve a subject on a private copy, one directive at a time, and propose the result.

    The same command resumes. The exit code is 0 where it converged, and any change is proven on the
    held-out cases.
    """
    directive = _directive(*(flags.pop(name) for name in ("directive", "clarifies", "why", "replaces")))
    flags["directive"] = directive
    chosen = options.take(operations.RefineOptions, flags)
    aim, proposer = flags.pop("aim"), flags.pop("proposer") or ("caller" if directive else None)
    consent = options.take(run_consent.Consent, flags)
    model = flags.pop("model")
    request = RefineRequest(subject, experiment, run_consent.overrides_from(flags), aim, proposer, model)
    start = operations.plan(Path.cwd(), request, chosen, output.notify)
    output.note_styled(refine_text.plan_text(start))
    if start.needs_criteria_confirmed and not chosen.accept_criteria and has_terminal():
        run_consent.agree_to_start("These criteria were drafted from its text.", "--accept-criteria")
        chosen = chosen.replace(accept_criteria=True)
    fact = f"A directive that is kept takes {start.trials_per_play + 3 * SCREEN_CASES:,} trials or more."
    engine = plain_engine(consent.ask(start.experiments, fact), refine_text.show_progress)
    with termination_as_interrupt("Every finished trial is kept. The same command resumes."):
        refined = operations.refine(start, chosen, output.notify, refine_text.show_round, engine)
    refine_text.print_report(refined)
    return int(not refined.is_success)


def _directive(*parts: str | None) -> Directive | None:
    text, clarifies, why, replaces = parts
    if text is None and not replaces:
        if clarifies or why:
            raise ApexError("--clarifies and --why belong to a directive.", "Add --directive TEXT.")
        return None
    return Directive(options.InputReader().literal(text) or "", clarifies or "", why or "", replaces or "")
