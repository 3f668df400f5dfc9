from pathlib import Path

import click

from apex_refinery.checks.check import GATES, check
from apex_refinery.checks.rules import RULES
from apex_refinery.cli import output
from apex_refinery.cli.reports import format_option, print_report
from apex_refinery.common.files import replace_file


@click.command("check", epilog=f"Gates: {', '.join(GATES)}.")
@click.argument("gates", metavar="[GATE]...", nargs=-1, type=click.Choice(list(GATES)))
@click.option("--base", metavar="REF", help="Judge by REF's policy and schemas, and compare records with it.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option(
    "--summary", type=click.Path(dir_okay=False, path_type=Path), help="Write Markdown for a pull request."
)
@format_option
@output.json_option
def command(
    gates: tuple[str, ...],
    base: str | None,
    strict: bool,
    summary: Path | None,
    report_format: str,
    as_json: bool,
) -> int:
    """Run the gates on the governed repository: all, or those named."""
    if summary:
        from apex_refinery.changes.approval.branch_summary import check_and_summarise

        report, text = check_and_summarise(Path.cwd(), output.notify, gates, base)
        replace_file(summary, text.encode())
    else:
        report = check(Path.cwd(), output.notify, gates, base)
    print_report(report, "json" if as_json else report_format, tool="check", rules=RULES)
    return int(bool(report.findings if strict else report.errors))
