"""`apex prove`: ask, show progress, and say what is left to do."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from apex_refinery.cli.inputs import options, run_consent
from apex_refinery.cli.inputs.termination import termination_as_interrupt
from apex_refinery.cli.render import output
from apex_refinery.cli.render.progress import progress_meter
from apex_refinery.cli.warm_up import start_loading_certificates
from apex_refinery.common.text import count, listed

if TYPE_CHECKING:
    from apex_refinery.experiments.proofs.plans import ProofPlan
    from apex_refinery.experiments.proofs.results import ProofReport

_EXIT_CODES = {"passed": 0, "failed": 1, "invalid": 2}


@click.command("prove")
@click.argument("skills", metavar="[SKILL]...", nargs=-1)
@click.option("--reason", metavar="TEXT", required=True, help="Why the skills changed.")
@click.option(
    "--base", metavar="REF", help="The branch that this one will merge into. [default: the default one]"
)
@click.option("--runner", metavar="NAME|FILE", help="Or KIND:MODEL. [default: the one in apex.yaml]")
@click.option("--judge", metavar="NAME|FILE", help="The runner that grades `llm-rubric` checks.")
@run_consent.budget_options
@run_consent.cluster_start_options
@options.commit_option
@click.option("--dry-run", is_flag=True, help="Show what would run. Spend and write nothing.")
@output.json_option
def prove_command(reason: str, dry_run: bool, **flags: Any) -> int:
    """Test a branch's edits, and file the evidence for their approval.

    A case that was added with an edit is its regression case. A new skill is compared with no skill. Any
    other edit is tested for harm. The exit code is 0 if everything is ready for `apex approve`, 1 if a case
    broke or the policy stands against a change, and 2 if it could not tell.
    """
    start_loading_certificates()
    from apex_refinery.experiments.proofs.plans import ProofRequest, plan_proofs
    from apex_refinery.experiments.proofs.runs import run_proofs

    consent = options.take(run_consent.Consent, flags)
    asked = {key: flags.pop(key) for key in ("skills", "base", "runner", "judge", "commit")}
    reason = options.InputReader().literal(reason)
    request = ProofRequest(reason=reason, overrides=run_consent.overrides_from(flags), **asked)
    plan = plan_proofs(Path.cwd(), request, output.notify)
    if plan.skills or plan.others:
        output.note_styled(_plan_text(plan))
    if dry_run:
        output.json_result({"changes": [], "trials": plan.fewest_trials, "dry_run": True})
        output.say(f"Dry run: it would start {count(plan.fewest_trials, 'trial')}. Nothing was written.")
        return 0
    chosen = consent.trial_options(plan.experiments, run_consent.at_least(plan.fewest_trials))
    kept = "Every finished trial is kept. The same command resumes."
    with termination_as_interrupt(kept), progress_meter() as show:
        report = run_proofs(plan, chosen, output.notify, show)
    output.json_result(report, status=report.status)
    _print_report(report, request.base)
    return _EXIT_CODES[report.status]


def _plan_text(plan: "ProofPlan") -> str:
    lines = {it.path: "nothing to run" for it in plan.others}
    warnings = dict[str, list[str]]()
    for proof in plan.skills:
        trials, path = proof.trials, proof.edit.subject.path
        if trials is None:
            lines[path] = "no case to run"
        elif trials.is_on_record:
            lines[path] = f"already tried in {trials.id}"
        else:
            aim = f"aims to pass {listed(trials.setup.design.target_cases, 3)}"
            aim = (
                "a test for harm"
                if trials.setup.harm_test
                else aim
                if proof.edit.before
                else "against no skill"
            )
            lines[path] = (
                f"{aim}: {count(trials.fewest, 'trial')} on {trials.runner.model or trials.runner.name}"
            )
            for warning in trials.plan.warnings:
                warnings.setdefault(warning, []).append(proof.target.name)
    rows = [f"{path}: {text}" for path, text in sorted(lines.items())]
    rows += [f"{listed(names, 3)}: {text}" for text, names in warnings.items()]
    title = output.styled(f"Proving {count(len(lines), 'change')}", bold=True)
    return "\n".join([title, *(output.styled(f"  {it}") for it in rows)])


def _print_report(report: "ProofReport", base: str | None) -> None:
    from apex_refinery.experiments.proofs.page import headline

    if not report.changes:
        output.say("Nothing to prove: no skill has an edit that waits for evidence.")
        return
    for change in report.changes:
        colour = "red" if not change.is_ready else "yellow" if change.verdict == "untested" else "green"
        kind = "loads a changed file" if change.kind == "loads" else change.kind
        output.say(f"{change.skill} ({kind}): {headline(change)}", fg=colour, bold=True)
        _print_fields(
            {
                "found": "\n".join(change.notes),
                "broke": ", ".join(change.broken),
                "protects": ", ".join(change.protects),
                "still fails": ", ".join(change.still_failing),
                "policy": "\n".join(f"It needs an override, as {it}." for it in change.needs_override),
                "page": change.page,
            }
        )
    _print_fields({"commit": output.commit_text(report.commit, report.branch) if report.id else None})
    _print_next_steps(report, f" --base {shlex.quote(base)}" if base else "")


def _print_fields(values: dict[str, str | None]) -> None:
    """One column serves the whole report."""
    output.fields({label.ljust(len("still fails")): text for label, text in values.items()})


def _print_next_steps(report: "ProofReport", base: str) -> None:
    for change in report.changes:
        for case in (*change.broken, *change.still_failing)[:3] if change.experiment else ():
            output.next_step(
                f"apex experiment report {change.experiment} --case {shlex.quote(case)}", "see its outputs"
            )
    waiting = [it for it in report.changes if it.kind != "loads" and it.verdict not in ("worse", "invalid")]
    ready, held = [it.path for it in waiting if it.is_ready], [it.path for it in waiting if it.needs_override]
    if any(it.kind == "attached" and it.needs_override for it in waiting):
        # Approving a skill covers its attached files, so it would be refused without their override.
        ready, held = [], ready + held
    if ready:
        output.next_step(f"apex approve {shlex.join(ready)}{base}", "a person reads the edit and agrees")
    if held:
        output.next_step(
            f"apex approve {shlex.join(held)}{base} --override REASON", "if a person accepts that"
        )
