"""`apex approve` and `reject`."""

import shlex
from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.approval.decision import Decided, Decision, approve_all, reject
from apex_refinery.changes.approval.dossier import Dossier, dossier, proposal_dossier
from apex_refinery.changes.approval.request import ApprovalRequest
from apex_refinery.cli import questions
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output
from apex_refinery.cli.render.dossier_text import dossier_text
from apex_refinery.common.errors import ApexError, Refusal

_COVERS = {"rollback": "rollback", "retire": "retirement", "removal": "removal"}


@click.command("approve")
@click.argument("what", metavar="PROPOSAL|SKILL...", nargs=-1, required=True)
@options.text_option("--reason", help="Why you agree.")
@click.option("--override", "override_reason", metavar="REASON", help="Overrule the policy or a rejection.")
@click.option("--key", metavar="PATH", help="Sign with this SSH key. [default: git's, if the policy signs]")
@click.option("--rollback", is_flag=True, help="Approve rolling the proposal back.")
@click.option("--retire", is_flag=True, help="Retire this case record, or accept the loss of this fix.")
@click.option("--removal", is_flag=True, help="Approve reverting the change with this id.")
@click.option("--base", metavar="REF", help="Compare with REF. [default: the default branch]")
@options.yes_option
@options.commit_option
@click.option("--dry-run", is_flag=True, help="Show what would be approved, and write nothing.")
@output.json_option
def approve_command(what: tuple[str, ...], base: str | None, yes: bool, dry_run: bool, **flags: Any) -> int:
    """Show changes, their evidence and any growth in capability, then ask.

    Name proposals; or skills, to approve their edits; or apex.yaml, to approve looser rules. An edit that
    `apex prove` filed is accepted and committed with its approval.
    """
    covers: list[Any] = [name for flag, name in _COVERS.items() if flags.pop(flag)]
    if covers[1:]:
        raise ApexError("--rollback, --retire and --removal exclude each other.", "Give one of them.")
    requests = (ApprovalRequest(it, next(iter(covers), None), base) for it in what)
    looked = ((it, dossier(Path.cwd(), it, output.notify)) for it in requests)
    # Several names can lead to the same change.
    shown = dict({(it.title, it.seal): (request, it) for request, it in looked}.values())
    dossiers, is_single = list(shown.values()), len(what) == 1
    if dry_run:
        return _print_dry_run(dossiers, is_single=is_single)
    output.preview("\n".join(map(dossier_text, dossiers)))
    decision = Decision(**flags)
    unmet = [it for it in dossiers if not is_approvable(it, decision)]
    if not (unmet or yes):
        questions.confirm(
            f"Approve {', '.join(it.title for it in dossiers)}?", "--yes", "Nothing was approved."
        )
    decided = approve_all(Path.cwd(), {it: each.seal for it, each in shown.items()}, decision, output.notify)
    output.json_result(decided[0] if is_single else {"approvals": decided})
    for each, seen in zip(decided, dossiers, strict=True):
        _print_approval(each, seen)
    return 0


def _print_dry_run(dossiers: list[Dossier], *, is_single: bool) -> int:
    brief = [
        it.replace(files=tuple(file.replace(before=None, after=None) for file in it.files)) for it in dossiers
    ]
    output.json_result(brief[0] if is_single else {"dossiers": brief})
    for shown in dossiers:
        output.say_styled(dossier_text(shown))
        output.say(f"{shown.blocker} {shown.remedy}" if shown.blocker else "Dry run: nothing was approved.")
    return int(any(it.blocker for it in dossiers))


@click.command("reject")
@click.argument("proposal")
@click.option("--reason", metavar="TEXT", required=True, help="Why not. It goes into the skill's memory.")
@options.yes_option
@options.commit_option
@output.json_option
def reject_command(proposal: str, reason: str, yes: bool, commit: bool | None) -> None:
    """Show a proposal, ask, and turn it down with a reason."""
    reason = options.InputReader().literal(reason)
    shown = proposal_dossier(Path.cwd(), proposal, output.notify)
    output.preview(dossier_text(shown))
    if not yes:
        questions.confirm(f"Reject {shown.title}?", "--yes", "Nothing was rejected.")
    decided = reject(Path.cwd(), shown.title, Decision(reason, commit=commit), output.notify)
    output.say(f"{'Rejected' if decided.created else 'Already rejected:'} {decided.target}.", bold=True)
    output.json_result(decided)
    _print_record(decided)


def is_approvable(shown: Dossier, decision: Decision) -> bool:
    """A blocker is raised here. A missing override is left for `approve` to refuse, with no question."""
    if shown.blocker:
        raise Refusal(shown.blocker, shown.remedy or "")
    return bool(decision.override_reason or not shown.needs_override)


def _print_record(decided: Decided) -> None:
    committed = output.commit_text(decided.commit, decided.branch) if decided.created else None
    output.fields({"path": decided.path, "commit": committed})


def _print_approval(decided: Decided, shown: Dossier) -> None:
    verb = "Approved" if decided.created else "Already approved:"
    how = ", by OVERRIDE" * decided.override + (", signed" if decided.signed else ", unsigned")
    output.say(f"{verb} {shown.title}{how}.", fg="green", bold=True)
    _print_record(decided)
    if shown.is_proven:
        output.fields({"change": decided.change})
    elif decided.covers == "proposal":
        output.next_step(f"apex promote {decided.target}", "apply exactly these bytes")
    elif decided.covers == "edit":
        output.next_step(f"apex record {shlex.quote(str(decided.subject))} --reason TEXT", "accept the edit")
    elif decided.covers == "rollback":
        later = " --with-later" if shown.undoes_later else ""
        output.next_step(f"apex rollback {decided.target} --reason TEXT{later}", "restore the earlier bytes")
