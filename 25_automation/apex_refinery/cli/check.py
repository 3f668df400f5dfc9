"""`apex check` and `sync`."""

from pathlib import Path

import click

from apex_refinery.checks.check import GATES, check, check_views
from apex_refinery.checks.rules import RULES
from apex_refinery.cli.render import output
from apex_refinery.cli.reports import format_option, print_report
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import replace_file
from apex_refinery.common.text import count

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("check", epilog=f"Gates: {', '.join(GATES)}.")
@click.argument("gates", metavar="[GATE]...", nargs=-1, type=click.Choice(list(GATES)))
@click.option("--base", metavar="REF", help="Judge by REF's policy and schemas, and compare records with it.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--summary", type=_FILE, help="Write Markdown for a pull request.")
@format_option
@output.json_option
def check_command(
    gates: tuple[str, ...], base: str | None, strict: bool, summary: Path | None, report_format: str
) -> int:
    """Run the gates on the governed repository: all, or those named."""
    if summary:
        from apex_refinery.changes.approval.branch_summary import check_and_summarise

        report, text = check_and_summarise(Path.cwd(), output.notify, gates, base)
        replace_file(summary, text.encode())
    else:
        report = check(Path.cwd(), output.notify, gates, base)
    print_report(report, report_format, tool="check", rules=RULES)
    return int(bool(report.findings if strict else report.errors))


@click.command("sync")
@click.option("--write", is_flag=True, help="Rebuild the views. This is the default.")
@click.option("--check", "only_check", is_flag=True, help="Only exit 1 if a view is out of date.")
@click.option("--commit/--no-commit", default=False, help="Whether to commit the views. [default: no]")
@output.json_option
def sync_command(write: bool, only_check: bool, commit: bool) -> int:
    """Rebuild the registries, ledger, traceability and memory.

    It merges the records, the rows that the views hold (both sides of a conflict too) and git's history.
    """
    if only_check and (write or commit):
        raise ApexError("--check writes nothing, so it excludes --write and --commit.", "Leave one out.")
    if only_check:
        report = check_views(Path.cwd(), output.notify)
        print_report(report, "text", tool="check", rules=RULES)
        return int(bool(report.errors))
    from apex_refinery.repository.sync import sync

    result = sync(Path.cwd(), output.notify, commit=commit)
    output.json_result(result)
    if result.written or result.commit:
        output.say(f"Refreshed {count(len(result.written), 'view')}.", fg="green", bold=True)
        output.fields({"wrote": "\n".join(result.written), "commit": output.commit_text(result.commit)})
    else:
        output.say("The views are up to date.")
    return 0
