from pathlib import Path

import click

from apex_refinery.checks.check import check_views
from apex_refinery.checks.rules import RULES
from apex_refinery.cli import output
from apex_refinery.cli.reports import print_report
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count
from apex_refinery.repository.sync import sync


@click.command("sync")
@click.option("--write", is_flag=True, help="Rebuild the views. This is the default.")
@click.option(
    "--check", "only_check", is_flag=True, help="Write nothing, and exit 1 if a view is out of date."
)
@click.option("--commit/--no-commit", default=False, help="Whether to commit the views. [default: no]")
@output.json_option
def command(write: bool, only_check: bool, commit: bool, as_json: bool) -> int:
    """Rebuild the registries, ledger, traceability and memory.

    It unites the records, the rows that the views hold (both sides of a conflict too) and git's history.
    """
    if only_check and (write or commit):
        raise ApexError(
            "--check writes nothing, so it excludes --write and --commit.", "Give one or the other."
        )
    if only_check:
        report = check_views(Path.cwd(), output.notify)
        print_report(report, "json" if as_json else "text", tool="check", rules=RULES)
        return int(bool(report.errors))
    result = sync(Path.cwd(), output.notify, commit=commit)
    if as_json:
        output.print_json(result)
    elif result.written or result.commit:
        output.say(f"Refreshed {count(len(result.written), 'view')}.", fg="green", bold=True)
        output.fields({"wrote": "\n".join(result.written), "commit": output.committed(result.commit)})
    else:
        output.say("The views are up to date.")
    return 0
