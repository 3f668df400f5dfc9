from pathlib import Path

import click

from apex_refinery.changes.direct_edits import Recorded, record
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output
from apex_refinery.cli.reports import print_findings
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count
from apex_refinery.repository.record_types import ATTACHED
from apex_refinery.repository.views.ledger import status_of_edits


@click.command("record")
@click.argument("skills", metavar="[SKILL]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every added, edited, moved or deleted skill.")
@click.option("--reason", metavar="TEXT", required=True, help="Why it changed.")
@options.commit_option
@options.dry_run_option
@output.json_option
def record_command(
    skills: tuple[str, ...], everything: bool, reason: str, commit: bool | None, dry_run: bool
) -> None:
    """Accept a direct edit of a skill. The ledger shows it as unevaluated, unless an experiment tried it."""
    if bool(skills) == everything:
        raise ApexError(
            "Name the skills to record, or pass --all, but not both.", "`apex status` shows what changed."
        )
    reason = options.InputReader().literal(reason)
    result = record(Path.cwd(), skills or None, reason, output.notify, commit=commit, dry_run=dry_run)
    output.json_result(result, created=bool(result.id) and not dry_run, dry_run=dry_run)
    if result.id is None:
        output.say("Nothing to record: the skills match their accepted digests.")
    else:
        _print(result, dry_run)


def _print(result: Recorded, dry_run: bool) -> None:
    origins = {accepted.moved_from for accepted in result.accepted}
    paths = [
        it.path + ("" if it.digest else " (deleted)") for it in result.accepted if it.path not in origins
    ]
    attached = len(result.newly_governed) + sum(it.kind == ATTACHED for it in result.accepted)
    numbers = {"skill": len(paths) + len(result.newly_governed) - attached, "attached file": attached}
    skills = " and ".join(count(number, noun) for noun, number in numbers.items() if number)
    if dry_run:
        output.say(f"Dry run: would accept {skills}. Nothing was written.", bold=True)
    else:
        status = status_of_edits(result.accepted)
        found = status if status == "unevaluated" else f"which an experiment found {status}"
        output.say(
            f"Recorded {skills} as {result.id}, {found}.",
            fg="red" if status == "worse" else "green",
            bold=True,
        )
    committed = None if dry_run else output.commit_text(result.commit, result.branch)
    first = result.newly_governed and f"{count(len(result.newly_governed), 'unchanged file')}, now governed"
    output.fields({"skills": "\n".join(paths) or None, "also": first or None, "commit": committed})
    if errors := result.lint_errors:
        output.say(f"This accepts {count(len(errors), 'lint error')} too:", fg="yellow", bold=True)
        print_findings(errors)
    print_findings(result.lost_fixes)
    if result.uncommitted and not dry_run:
        output.next_step("git add and git commit", "your edit itself is not committed yet")
