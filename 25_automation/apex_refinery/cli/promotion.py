"""`apex promote` and `rollback`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.promotion.candidates import StaleProposal
from apex_refinery.changes.promotion.promotion import Promoted, PromoteOptions, promote
from apex_refinery.changes.promotion.rollback import RollbackOptions, rollback
from apex_refinery.cli import questions
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output
from apex_refinery.common.text import count
from apex_refinery.repository.record_types import ManifestVersion


@click.command("promote")
@click.argument("proposal")
@click.option("--expect-baseline", metavar="DIGEST", help="Stop unless the skill has this digest.")
@click.option("--expect-candidate", metavar="DIGEST", help="Stop unless it would get this digest.")
@click.option("--expect-evidence", metavar="DIGEST", multiple=True, help="Stop unless it cites this result.")
@click.option("--idempotency-key", metavar="KEY", help="A repeat with this key returns the first promotion.")
@options.commit_option
@options.dry_run_option
@output.json_option
def promote_command(proposal: str, **flags: Any) -> int:
    """Apply exactly the bytes that a person approved."""
    try:
        promoted = promote(Path.cwd(), proposal, PromoteOptions(**flags), output.notify)
    except StaleProposal as stale:
        may_ask = not (output.wants_json() or flags["dry_run"])
        if not (may_ask and questions.agrees(f"{stale.message} Restate it on the new text?")):
            raise
        _restate(stale, flags["commit"])
        return 1
    output.json_result(promoted, dry_run=flags["dry_run"])
    _print_promoted(promoted, flags["dry_run"])
    return 0


def _restate(stale: StaleProposal, commit: bool | None) -> None:
    from apex_refinery.changes.proposals.improve import ImproveOptions, improve_skill

    given = {"target": stale.path, "supersedes": stale.proposal}
    (filed,) = improve_skill(stale.root, given, ImproveOptions(commit=commit), output.notify).filed
    output.say(f"Nothing was promoted. {stale.proposal} is restated as {filed.id}.", bold=True)
    output.next_step(f"apex show {filed.id}", "see it, and then test it again")


def _print_promoted(promoted: Promoted, dry_run: bool) -> None:
    if not promoted.files:
        output.say(f"{promoted.proposal} was already promoted, as {promoted.id}.", bold=True)
        return
    if dry_run:
        output.say(f"Dry run: would promote {promoted.proposal}, if its tests and lint pass.", bold=True)
    else:
        output.say(f"Promoted {promoted.proposal} as {promoted.id}.", fg="green", bold=True)
    output.fields(
        {
            "files": _files_text(promoted.files, promoted.manifests),
            "digest": promoted.digest,
            "approval": promoted.approval,
            "tests": f"{count(promoted.tests, 'command')} passed" if promoted.tests else None,
            "protects": "\n".join(promoted.cases),
            "commit": None if dry_run else output.commit_text(promoted.commit, promoted.branch),
        }
    )
    if not dry_run:
        output.next_step(f"apex rollback {promoted.proposal} --reason TEXT", "if it turns out badly")


@click.command("rollback")
@click.argument("proposal", metavar="SKILL|PROPOSAL")
@click.option("--reason", metavar="TEXT", required=True, help="Why. It goes into the skill's memory.")
@click.option("--with-later", is_flag=True, help="Also undo the later changes that depend on it.")
@options.commit_option
@options.dry_run_option
@output.json_option
def rollback_command(proposal: str, reason: str, **flags: Any) -> None:
    """Undo a promotion, and give the skill its earlier text again.

    A skill's name means its latest promotion. To go further back, give a proposal's id from `apex why SKILL`.
    """
    reason, dry_run = options.InputReader().literal(reason), flags["dry_run"]
    done = rollback(Path.cwd(), proposal, reason, RollbackOptions(**flags), output.notify)
    output.json_result(done, dry_run=dry_run)
    if not (done.created or done.files):
        output.say(f"{done.proposal} was already rolled back, as {done.id}.", bold=True)
        return
    if dry_run:
        output.say(f"Dry run: would roll back {done.proposal}.", bold=True)
    else:
        output.say(f"Rolled back {done.proposal} as {done.id}.", fg="green", bold=True)
    output.fields(
        {
            "with it": "\n".join(done.later),
            "files": _files_text(done.files, done.manifests),
            "digest": done.digest,
            "commit": None if dry_run else output.commit_text(done.commit, done.branch),
        }
    )


def _files_text(paths: Iterable[str], manifests: Iterable[ManifestVersion]) -> str:
    bumps = {it.path: f" ({it.before} to {it.after})" for it in manifests}
    return "\n".join(path + bumps.get(path, "") for path in paths)
