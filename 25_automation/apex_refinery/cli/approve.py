import shlex
from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.approval.decision import Decided, Decision, approve
from apex_refinery.changes.approval.dossier import Dossier, dossier
from apex_refinery.changes.approval.request import ApprovalRequest
from apex_refinery.cli import options, output, questions
from apex_refinery.cli.dossier_text import dossier_text
from apex_refinery.common.errors import ApexError, Refusal

_COVERS = {"rollback": "rollback", "retire": "retirement", "removal": "removal"}


@click.command("approve")
@click.argument("what", metavar="PROPOSAL")
@options.text_option("--reason", help="Why you agree.")
@click.option(
    "--override", "override_reason", metavar="REASON", help="Approve against the policy or a rejection."
)
@click.option("--key", metavar="PATH", help="Sign with this SSH key. [default: git's, if the policy signs]")
@click.option("--rollback", is_flag=True, help="Approve rolling the proposal back.")
@click.option("--retire", is_flag=True, help="Retire the case with this record id.")
@click.option("--removal", is_flag=True, help="Approve reverting the change with this id.")
@click.option("--base", metavar="REF", help="For apex.yaml: compare with REF. [default: the default branch]")
@click.option("--yes", is_flag=True, help="Do not ask.")
@options.commit_option
@click.option("--dry-run", is_flag=True, help="Show what would be approved, and write nothing.")
@output.json_option
def command(what: str, base: str | None, yes: bool, dry_run: bool, as_json: bool, **flags: Any) -> int:
    """Show a change, its evidence and any growth in capability, then ask.

    In place of a proposal, name a skill to approve its direct edit, or apex.yaml to approve looser rules.
    """
    covers: list[Any] = [name for flag, name in _COVERS.items() if flags.pop(flag)]
    if covers[1:]:
        raise ApexError("--rollback, --retire and --removal exclude each other.", "Give one of them.")
    ask = ApprovalRequest(what, next(iter(covers), None), base)
    shown = dossier(Path.cwd(), ask, output.notify)
    if dry_run:
        return _print_only(shown, as_json)
    (output.note_styled if as_json else output.say_styled)(dossier_text(shown))
    if shown.blocker:
        raise Refusal(shown.blocker, shown.remedy or "")
    # What is sure to be refused is not asked.
    if not yes and (flags["override_reason"] or not shown.needs_override):
        questions.confirm(f"Approve {shown.title}?", "--yes", "Nothing was approved.")
    decided = approve(Path.cwd(), ask, Decision(seal=shown.seal, **flags), output.notify)
    if as_json:
        output.print_json(decided)
    else:
        _print(decided, shown)
    return 0


def _print_only(shown: Dossier, as_json: bool) -> int:
    if as_json:
        output.print_json(
            shown.replace(files=tuple(it.replace(before=None, after=None) for it in shown.files))
        )
    else:
        output.say_styled(dossier_text(shown))
        output.say(f"{shown.blocker} {shown.remedy}" if shown.blocker else "Dry run: nothing was approved.")
    return int(bool(shown.blocker))


def _print(decided: Decided, shown: Dossier) -> None:
    how = ", by OVERRIDE" * decided.override + (", signed" if decided.signed else ", unsigned")
    output.say(
        f"{'Approved' if decided.created else 'Already approved:'} {shown.title}{how}.", fg="green", bold=True
    )
    committed = output.committed(decided.commit, decided.branch) if decided.created else None
    output.fields({"path": decided.path, "commit": committed})
    if decided.covers == "proposal":
        output.next_step(f"apex promote {decided.target}", "apply exactly these bytes")
    elif decided.covers == "edit":
        output.next_step(f"apex record {shlex.quote(str(decided.subject))} --reason TEXT", "accept the edit")
    elif decided.covers == "rollback":
        later = " --with-later" * any(it.startswith("It also undoes") for it in shown.notes)
        output.next_step(f"apex rollback {decided.target} --reason TEXT{later}", "restore the earlier bytes")
