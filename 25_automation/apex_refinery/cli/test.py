"""`apex test`: ask, show progress, and report."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from apex_refinery.cli.inputs import options, run_consent
from apex_refinery.cli.inputs.termination import termination_as_interrupt
from apex_refinery.cli.render import output
from apex_refinery.cli.render.progress import progress_meter
from apex_refinery.cli.warm_up import start_loading_certificates
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.files import replace_file

if TYPE_CHECKING:
    from apex_refinery.experiments.suites.plans import SuitePlan
    from apex_refinery.experiments.suites.results import SuiteReport

_EXIT_CODES = {"passed": 0, "failed": 1, "invalid": 2}
_FILE = click.Path(dir_okay=False, path_type=Path)
_RUNNER = "NAME|FILE"


@click.command("test")
@click.argument("skills", metavar="[SKILL]...", nargs=-1)
@click.option("--base", metavar="REF", help="Test what differs from the merge base with REF, against it.")
@click.option("--runner", "runners", metavar=_RUNNER, multiple=True, help="Or KIND:MODEL. Repeatable.")
@click.option("--judge", metavar=_RUNNER, help="The runner that grades `llm-rubric` checks.")
@click.option("-k", "keywords", metavar="WORDS", help="Only the cases that match, as in pytest.")
@click.option("--case", "cases", metavar="ID", multiple=True, help="Only this case. Repeatable.")
@click.option("--strict", is_flag=True, help="Fail on a skill that has no cases.")
@click.option("--accept", is_flag=True, help="Expect what fails now to fail in later runs with no base.")
@run_consent.budget_options
@run_consent.cluster_start_options
@click.option("--summary", type=_FILE, help="Write Markdown for CI.")
@click.option("--report", "page", type=_FILE, metavar="FILE", help="Write one HTML file, with every output.")
@click.option(
    "--format",
    "report_format",
    type=click.Choice(["text", "json", "github", "junit"]),
    default="text",
    show_default=True,
    help="How to print the result.",
)
@output.json_option
def test_command(summary: Path | None, page: Path | None, report_format: str, **flags: Any) -> int:
    """Run skills' cases, and say whether anything broke.

    It needs no `apex init`, and writes nothing into the working tree. Without --base, it compares with the
    last result, or else with the cases' own checks. The exit code is 0 if nothing broke, 1 if something
    did, and 2 if it could not tell. After an interruption, the same command resumes.
    """
    start_loading_certificates()
    from apex_refinery.cli.render import suite_formats, suite_text
    from apex_refinery.experiments.suites.plans import SuiteRequest, plan_suites

    output.use_json(output.wants_json() or report_format == "json")
    for flag, path in (("--summary", summary), ("--report", page)):
        if path and not path.absolute().parent.is_dir():
            raise ApexError(f"{flag}: the folder of {path} does not exist.", "Create it, then rerun.")
    consent = options.take(run_consent.Consent, flags)
    asked = {key: flags.pop(key) for key in SuiteRequest.__struct_fields__ if key != "overrides"}
    request = SuiteRequest(**asked, overrides=run_consent.overrides_from(flags))
    try:
        plan = plan_suites(Path.cwd(), request, output.notify)
        report = _run(plan, consent)
    except Refusal as refusal:  # Exit code 1 is kept for a break.
        raise ApexError(refusal.message, refusal.remedy) from None
    if summary:
        replace_file(summary, suite_formats.as_markdown(report).encode())
    if page:
        from apex_refinery.web.suite_pages import html_report

        replace_file(page, html_report(plan.worktree, report, output.notify).encode())
    if output.wants_json():
        output.json_result(report)
    elif report_format == "junit":
        click.echo(suite_formats.as_junit(report, strict=request.strict))
    else:
        if report_format == "github":
            click.echo("".join(suite_formats.annotations(report, strict=request.strict)), nl=False)
        suite_text.print_report(report, request)
    return _EXIT_CODES[report.status]


def _run(plan: "SuitePlan", consent: run_consent.Consent) -> "SuiteReport":
    from apex_refinery.cli.render.suite_text import plan_text
    from apex_refinery.experiments.suites.runs import run_suites

    if plan.experiments:
        output.note_styled(plan_text(plan))
    chosen = consent.trial_options(plan.experiments, run_consent.at_least(plan.fewest_trials))
    kept = "Every finished trial is kept. The same command resumes."
    with termination_as_interrupt(kept), progress_meter() as show:
        return run_suites(plan, chosen, output.notify, show)
