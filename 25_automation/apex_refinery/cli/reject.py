from pathlib import Path

import click

from apex_refinery.changes.approval.decision import Decision, reject
from apex_refinery.changes.approval.dossier import proposal_dossier
from apex_refinery.cli import options, output, questions
from apex_refinery.cli.dossier_text import dossier_text


@click.command("reject")
@click.argument("proposal")
@click.option("--reason", metavar="TEXT", required=True, help="Why not. It goes into the skill's memory.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@options.commit_option
@output.json_option
def command(proposal: str, reason: str, yes: bool, commit: bool | None, as_json: bool) -> None:
    """Show a proposal, ask, and turn it down with a reason."""
    reason, shown = options.Inputs().literal(reason), proposal_dossier(Path.cwd(), proposal, output.notify)
    (output.note_styled if as_json else output.say_styled)(dossier_text(shown))
    if not yes:
        questions.confirm(f"Reject {shown.title}?", "--yes", "Nothing was rejected.")
    decided = reject(Path.cwd(), shown.title, Decision(reason, commit=commit), output.notify)
    if as_json:
        output.print_json(decided)
        return
    output.say(f"{'Rejected' if decided.created else 'Already rejected:'} {decided.target}.", bold=True)
    committed = output.committed(decided.commit, decided.branch) if decided.created else None
    output.fields({"path": decided.path, "commit": committed})
