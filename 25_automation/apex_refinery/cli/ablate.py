"""`apex ablate`: ask, show progress, and list the parts."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from apex_refinery.cli.inputs import options, run_consent
from apex_refinery.cli.inputs.termination import termination_as_interrupt
from apex_refinery.cli.render import output
from apex_refinery.cli.render.progress import progress_meter
from apex_refinery.cli.render.tables import print_table
from apex_refinery.common.text import count, listed, one_line

if TYPE_CHECKING:
    from apex_refinery.experiments.ablation.results import AblationResult, Deletion


@click.command("ablate")
@click.argument("skill")
@run_consent.runner_options
@click.option("--propose", is_flag=True, help="Try deleting harmful and obsolete parts, and file that.")
@run_consent.budget_options
@run_consent.start_options
@options.commit_option
@output.json_option
def ablate_command(
    skill: str, runner: str | None, judge: str | None, propose: bool, commit: bool | None, **flags: Any
) -> int:
    """Take a skill's parts out, and say which its cases need.

    Each part is labelled needed, harmful, obsolete or untested. Only --propose needs `apex init`, and with
    it the exit code is 1 if the deletion does harm, or lacks evidence that the policy wants. After an
    interruption, or with a larger budget, the same command resumes.
    """
    from apex_refinery.experiments.ablation.operations import ablate
    from apex_refinery.experiments.ablation.plans import plan_ablation
    from apex_refinery.experiments.suites.plans import SuiteRequest

    consent = options.take(run_consent.Consent, flags)
    runners, overrides = [runner] if runner else [], run_consent.overrides_from(flags)
    request = SuiteRequest(skills=[skill], runners=runners, judge=judge, overrides=overrides)
    plan = plan_ablation(Path.cwd(), request, output.notify, propose=propose, commit=commit)
    size = f"{count(len(plan.passages), 'passage')} and {count(len(plan.design.cases), 'case')}"
    output.note(one_line(f"Ablating {plan.skill.name} on {plan.model}: {size}."))
    for warning in plan.skill.warnings:
        output.notify(warning)
    fact = f"This runs about {plan.design.usual_trials:,} trials if each case needs one part."
    chosen = consent.trial_options([plan.experiment], fact + " Trying a deletion takes more." * propose)
    kept = "Every finished trial is kept. The same command resumes."
    with termination_as_interrupt(kept), progress_meter() as show:
        result = ablate(plan, chosen, output.notify, show, propose=propose, commit=commit)
    output.json_result(result)
    _print_parts(result)
    named = [*(("--runner", runner) if runner else ()), *(("--judge", judge) if judge else ())]
    _print_next_steps(result, shlex.join([plan.skill.typed, *named]))
    return int(bool(result.deletion and result.deletion.experiment and not result.deletion.meets_policy))


def _print_parts(result: "AblationResult") -> None:
    has_several_files = len({it.path for it in result.parts}) > 1
    rows = [
        {
            "file": it.path * has_several_files,
            "lines": "-".join(map(str, dict.fromkeys(it.lines))),
            "label": it.status,
            "tokens": it.tokens,
            "cases": listed(it.cases, 2) if it.cases else "",
            "text": one_line(it.text, 80),
        }
        for it in result.parts
    ]
    if rows:
        print_table(rows)
    tokens = dict[str, int]()
    for part in result.parts:
        tokens[part.status] = tokens.get(part.status, 0) + part.tokens
    shares = ", ".join(f"{total:,} {status}" for status, total in sorted(tokens.items())) or "none"
    output.say(f"\n{count(result.trials, 'trial')}. Tokens, estimated: {shares}.")
    if "untested" in tokens:
        output.say("Untested means that no case notices. It does not show that a part is useless.")
    if result.failing:
        output.say(f"These fail with the whole skill: {listed(result.failing, 5)}.", fg="yellow")
    if result.left_out:
        output.say(f"These could not run: {listed(result.left_out, 5)}.", fg="yellow")


def _print_next_steps(result: "AblationResult", arguments: str) -> None:
    statuses = {it.status for it in result.parts}
    if result.deletion:
        _print_deletion(result.deletion)
    elif statuses & {"harmful", "obsolete"}:
        output.next_step(f"apex ablate {arguments} --propose", "try deleting the harmful and obsolete parts")
    if "untested" in statuses:
        output.next_step(f"apex cases draft {arguments} --untested", "draft cases for the untested parts")


def _print_deletion(deletion: "Deletion") -> None:
    if deletion.experiment:
        outcome = f"Filed {deletion.proposal}" if deletion.proposal else "No proposal was filed"
        text = f"{outcome}. {deletion.experiment} is {deletion.verdict}."
        output.say(text, fg="green" if deletion.meets_policy else "yellow", bold=True)
    for note in deletion.notes:
        output.say(note)
    if deletion.meets_policy:
        output.next_step(f"apex approve {deletion.proposal}", "read the deletion, and decide")
