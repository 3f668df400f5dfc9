from pathlib import Path

import click

from apex_refinery.changes.direct_edits import Recorded, record
from apex_refinery.cli import options, output
from apex_refinery.cli.reports import print_findings
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count


@click.command("record")
@click.argument("skills", metavar="[SKILL]...", nargs=-1)
@click.option(
    "--all", "everything", is_flag=True, help="Every skill that was added, edited, moved or deleted."
)
@click.option("--reason", metavar="TEXT", required=True, help="Why it changed.")
@options.commit_option
@options.dry_run_option
@output.json_option
def command(
    skills: tuple[str, ...], everything: bool, reason: str, commit: bool | None, dry_run: bool, as_json: bool
) -> None:
    """Accept a direct edit of a skill. The ledger shows it as unevaluated."""
    if bool(skills) == everything:
        raise ApexError(
            "Name the skills to record, or pass --all, but not both.", "`apex status` shows what changed."
        )
    reason = options.Inputs().literal(reason)
    result = record(Path.cwd(), skills or None, reason, output.notify, commit=commit, dry_run=dry_run)
    if as_json:
        output.print_json(
            {**result.as_dict(), "created": bool(result.id) and not dry_run, "dry_run": dry_run}
        )
    elif result.id is None:
        output.say("Nothing to record: the skills match their accepted digests.")
    else:
        _print(result, dry_run)


def _print(result: Recorded, dry_run: bool) -> None:
    origins = {accepted.moved_from for accepted in result.accepted}
    paths = [
        it.path + ("" if it.digest else " (deleted)") for it in result.accepted if it.path not in origins
    ]
    if dry_run:
        output.say(f"Dry run: would accept {count(len(paths), 'skill')}. Nothing was written.", bold=True)
    else:
        output.say(
            f"Recorded {count(len(paths), 'skill')} as {result.id}, unevaluated.", fg="green", bold=True
        )
    committed = None if dry_run else output.committed(result.commit, result.branch)
    output.fields({"skills": "\n".join(paths), "commit": committed})
    if result.lint_errors:
        output.say(
            f"This accepts {count(len(result.lint_errors), 'lint error')} too:", fg="yellow", bold=True
        )
        print_findings(result.lint_errors)
    if result.uncommitted and not dry_run:
        output.next_step("git add and git commit", "your edit itself is not committed yet")
