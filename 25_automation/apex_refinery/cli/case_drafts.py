"""`apex cases draft`: ask, show progress, show the cases, and write them once a person agrees."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from apex_refinery.cli.inputs import options, run_consent
from apex_refinery.cli.inputs.termination import termination_as_interrupt
from apex_refinery.cli.questions import agrees, has_terminal
from apex_refinery.cli.render import output
from apex_refinery.cli.render.progress import progress_meter
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count

if TYPE_CHECKING:
    from apex_refinery.experiments.case_drafts.operations import CaseDraftPlan, DraftReport


@click.command("draft")
@click.argument("skill")
@click.option(
    "--number", type=click.IntRange(1, 100), default=12, show_default=True, metavar="N", help="How many."
)
@click.option("--untested", is_flag=True, help="Aim at the lines that `apex ablate` found untested.")
@click.option("--drafter", metavar="NAME|FILE", help="The runner that writes them. [default: the runner]")
@click.option("--brief", is_flag=True, help="Only print what a drafter is told.")
@click.option("--from", "source", metavar="FILE", help="Take the draft from this file, or `-`.")
@run_consent.runner_options
@click.option("--pilot/--no-pilot", default=True, help="Whether to try them with and without the skill.")
@run_consent.budget_options
@run_consent.start_options
@click.option("--accept", metavar="ID", help="Write this draft, which you have read, into the skill.")
@output.json_option
def draft_command(skill: str, brief: bool, source: str | None, accept: str | None, **flags: Any) -> int:
    """Have a model draft cases for a skill, and pilot them.

    It needs no `apex init`. The cases are shown, and reach the skill's evals/ only when a person agrees at
    the terminal or passes --accept. The exit code is 1 if every case was dropped.
    """
    from apex_refinery.experiments.case_drafts.brief import INSTRUCTIONS
    from apex_refinery.experiments.case_drafts.drafts import rows_in
    from apex_refinery.experiments.case_drafts.operations import CaseDraftPlan, CaseDraftRequest
    from apex_refinery.experiments.case_drafts.store import accept_draft
    from apex_refinery.repository.ungoverned import open_skills

    if sum(map(bool, (brief, source, flags["drafter"], accept is not None))) > 1:
        raise ApexError("--brief, --from, --drafter and --accept exclude each other.", "Keep one of them.")
    if accept is not None:
        path = accept_draft(Path.cwd(), skill, accept, output.notify)
        output.json_result({"skill": skill, "draft": accept, "path": path})
        _print_written(skill, path, flags["runner"])
        return 0
    consent = options.take(run_consent.Consent, flags)
    asked = {key: flags.pop(key) for key in ("number", "untested", "drafter", "runner", "judge", "pilot")}
    rows = rows_in(options.InputReader().text(source)) if source else None
    request = CaseDraftRequest(skill=skill, rows=rows, overrides=run_consent.overrides_from(flags), **asked)
    with open_skills(Path.cwd(), output.notify, [skill]) as workspace:
        plan = CaseDraftPlan(
            workspace, Path.cwd(), request.replace(rows=(), pilot=False) if brief else request
        )
    if brief:
        output.json_result({"skill": plan.target.name, "brief": f"{INSTRUCTIONS}\n{plan.brief}"})
        output.say(f"{INSTRUCTIONS}\n{plan.brief}")
        return 0
    report = _run_with_consent(plan, consent)
    _print_report(report)
    if report.draft and has_terminal() and not consent.yes and agrees("Write them into the skill's evals/?"):
        report = report.replace(path=accept_draft(Path.cwd(), skill, report.draft, output.notify))
        _print_written(skill, str(report.path), request.runner)
    elif report.draft:
        command = shlex.join(["apex", "cases", "draft", skill, "--accept", report.draft])
        output.next_step(command, "once you have read them, write them into evals/")
    output.json_result(report)
    return int(report.draft is None)


def _run_with_consent(plan: "CaseDraftPlan", consent: run_consent.Consent) -> "DraftReport":
    from apex_refinery.experiments.case_drafts.operations import draft_cases

    chosen = consent.trial_options(plan.samples(), plan.summary())
    kept = "Every finished trial is kept. The same command resumes."
    with termination_as_interrupt(kept), progress_meter() as show:
        return draft_cases(plan, chosen, output.notify, show)


def _print_report(report: "DraftReport") -> None:
    """Whole, since this is what a person accepts."""
    lines = []
    for case in report.cases:
        lines.append(output.styled(f"{case.id} ({case.kind})", bold=True))
        fields = {"prompt": case.prompt, "checks": "\n".join(case.checks), "pilot": str(case.pilot)}
        lines += output.field_lines(fields)
    lines += [output.styled(f"Dropped {it.id}: {it.reason}.", fg="yellow") for it in report.dropped]
    drafted = f"{count(len(report.cases), 'model-written case')}, after {count(report.trials, 'trial')}."
    output.preview("\n".join([*lines, "", f"{drafted} {report.outlook}"]))


def _print_written(skill: str, path: str, runner: str | None) -> None:
    output.say(f"Wrote {path}. Edit or delete cases there, then commit it.", fg="green", bold=True)
    output.next_step(
        shlex.join(["apex", "test", skill, *(["--runner", runner] if runner else [])]), "run them"
    )
