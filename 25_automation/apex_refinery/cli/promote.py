from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.promotion.candidates import StaleProposal
from apex_refinery.changes.promotion.promotion import Promoted, PromoteOptions, promote
from apex_refinery.cli import options, output, questions
from apex_refinery.common.text import count


@click.command("promote")
@click.argument("proposal")
@click.option("--expect-baseline", metavar="DIGEST", help="Stop unless the skill has this digest.")
@click.option("--expect-candidate", metavar="DIGEST", help="Stop unless it would get this digest.")
@click.option(
    "--expect-evidence", metavar="DIGEST", multiple=True, help="Stop unless this experiment is cited."
)
@click.option(
    "--idempotency-key", metavar="KEY", help="A second call with this key returns the first promotion."
)
@options.commit_option
@options.dry_run_option
@output.json_option
def command(proposal: str, as_json: bool, **flags: Any) -> int:
    """Apply exactly the bytes that a person approved."""
    try:
        promoted = promote(Path.cwd(), proposal, PromoteOptions(**flags), output.notify)
    except StaleProposal as stale:
        if (
            as_json
            or flags["dry_run"]
            or not questions.agrees(f"{stale.message} Restate it on the new text?")
        ):
            raise
        _restate(stale, flags["commit"])
        return 1
    if as_json:
        output.print_json({**promoted.as_dict(), "dry_run": flags["dry_run"]})
    else:
        _print(promoted, flags["dry_run"])
    return 0


def _restate(stale: StaleProposal, commit: bool | None) -> None:
    from apex_refinery.changes.proposals.improve import ImproveOptions, improve_skill

    given = {"target": stale.path, "supersedes": stale.proposal}
    (filed,) = improve_skill(stale.root, given, ImproveOptions(commit=commit), output.notify).filed
    output.say(f"Nothing was promoted. {stale.proposal} is restated as {filed.id}.", bold=True)
    output.next_step(f"apex show {filed.id}", "see it, and then test it again")


def _print(promoted: Promoted, dry_run: bool) -> None:
    if not promoted.files:
        output.say(f"{promoted.proposal} was already promoted, as {promoted.id}.", bold=True)
        return
    if dry_run:
        output.say(f"Dry run: would promote {promoted.proposal}, if its tests and lint pass.", bold=True)
    else:
        output.say(f"Promoted {promoted.proposal} as {promoted.id}.", fg="green", bold=True)
    output.fields(
        {
            "files": output.rewritten(promoted.files, promoted.manifests),
            "digest": promoted.digest,
            "approval": promoted.approval,
            "tests": f"{count(promoted.tests, 'command')} passed" if promoted.tests else None,
            "protects": "\n".join(promoted.cases),
            "commit": None if dry_run else output.committed(promoted.commit, promoted.branch),
        }
    )
    if not dry_run:
        output.next_step(f"apex rollback {promoted.proposal} --reason TEXT", "if it turns out badly")
