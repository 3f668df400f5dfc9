from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.promotion.rollback import RollbackOptions, rollback
from apex_refinery.cli import options, output


@click.command("rollback")
@click.argument("proposal")
@click.option("--reason", metavar="TEXT", required=True, help="Why. It goes into the skill's memory.")
@click.option("--with-later", is_flag=True, help="Also undo the later changes that depend on it.")
@options.commit_option
@options.dry_run_option
@output.json_option
def command(proposal: str, reason: str, as_json: bool, **flags: Any) -> None:
    """Restore the bytes from before a promotion."""
    reason, dry_run = options.Inputs().literal(reason), flags["dry_run"]
    done = rollback(Path.cwd(), proposal, reason, RollbackOptions(**flags), output.notify)
    if as_json:
        output.print_json({**done.as_dict(), "dry_run": dry_run})
        return
    if not (done.created or done.files):
        output.say(f"{done.proposal} was already rolled back, as {done.id}.", bold=True)
        return
    said = (
        f"Dry run: would roll back {done.proposal}."
        if dry_run
        else f"Rolled back {done.proposal} as {done.id}."
    )
    output.say(said, fg=None if dry_run else "green", bold=True)
    output.fields(
        {
            "with it": "\n".join(done.later),
            "files": output.rewritten(done.files, done.manifests),
            "digest": done.digest,
            "commit": None if dry_run else output.committed(done.commit, done.branch),
        }
    )
