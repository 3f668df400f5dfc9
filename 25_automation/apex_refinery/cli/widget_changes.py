"""`apex widget patch-instructions`, `adopt` and `restore`."""

from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.approval.decision import Decision, approve
from apex_refinery.changes.approval.dossier import dossier
from apex_refinery.changes.promotion.promotion import PromoteOptions, promote
from apex_refinery.cli import options, output, questions
from apex_refinery.cli.dossier_text import dossier_text
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.widgets import adoption, queries, restoration
from apex_refinery.widgets import proposal as proposing
from apex_refinery.widgets.queries import WidgetAddress
from apex_refinery.widgets.widget import fingerprint

site_options = options.together(
    click.option("--env", metavar="NAME", help="An environment in apex.yaml. [default: the only one]"),
    click.option("--site", metavar="NAME", required=True, help="The site that it is seen from."),
)
address_options = options.together(
    site_options, click.option("--id", metavar="ID", required=True, help="The widget's id, or its title.")
)
_yes_option = click.option("--yes", is_flag=True, help="Do not ask.")


@click.command("patch-instructions")
@address_options
@click.option("--instructions-file", "file", metavar="FILE", required=True, help="The whole new text, or -.")
@click.option("--expect", metavar="HASH", help="Stop unless the deployed instructions have this hash.")
@click.option("--reason", metavar="TEXT", default="The instructions needed a change.", help="What was wrong.")
@click.option("--override", "override_reason", metavar="REASON", help="Approve against the policy.")
@click.option("--key", metavar="PATH", help="Sign with this SSH key. [default: git's, if the policy signs]")
@_yes_option
@output.json_option
def patch_instructions(
    file: str, expect: str | None, reason: str, yes: bool, as_json: bool, **flags: Any
) -> None:
    """Propose, approve and promote new instructions in one go, under the policy."""
    address, text = (
        WidgetAddress(*map(flags.pop, WidgetAddress.__struct_fields__)),
        options.Inputs().text(file),
    )
    if not (yes or questions.has_terminal()):
        raise ApexError(
            "Nothing was patched. There is no terminal to ask on.", "A person can agree by passing --yes."
        )
    if not _make_ready(address, text, expect):
        _report({"patched": False, "hash": fingerprint(text)}, "It already has these instructions.", as_json)
        return
    filed = proposing.propose(
        Path.cwd(), address, text, proposing.direct_patch(reason), output.notify, expect=expect
    )
    _have_approved(filed.id, Decision(**flags), yes)
    promoted = promote(Path.cwd(), filed.id, PromoteOptions(), output.notify)
    done = {"patched": True, "hash": fingerprint(text), "proposal": filed.id, "id": promoted.id}
    _report(done | {"commit": promoted.commit}, "Patched the instructions, and read them back.", as_json)
    if not as_json:
        output.next_step(f"apex rollback {filed.id} --reason TEXT", "if it turns out badly")


@click.command("adopt")
@address_options
@options.text_option("--reason", help="Why the deployed instructions are the right ones.")
@options.commit_option
@output.json_option
def adopt(reason: str | None, commit: bool | None, as_json: bool, **address: Any) -> None:
    """Start to govern a widget, or accept its drift: record its deployed instructions."""
    adopted = adoption.adopt(Path.cwd(), WidgetAddress(**address), reason, output.notify, commit=commit)
    said = "Adopted the deployed instructions." if adopted.id else "These instructions are already accepted."
    _report(adopted.as_dict(), said, as_json)


@click.command("restore")
@address_options
@_yes_option
@output.json_option
def restore(yes: bool, as_json: bool, **flags: Any) -> None:
    """Deploy the accepted instructions over drift."""
    shown = queries.show(Path.cwd(), WidgetAddress(**flags), output.notify)
    if shown.diff:
        output.note(shown.diff)
    if shown.diff and not yes:
        questions.confirm(
            "Replace the deployed instructions with the accepted ones?", "--yes", "Nothing was patched."
        )
    restored = restoration.restore(Path.cwd(), WidgetAddress(**flags), shown.hash, output.notify)
    _report(
        restored.as_dict(),
        "Deployed the accepted instructions." if restored.id else "It has not drifted.",
        as_json,
    )


def _make_ready(address: WidgetAddress, text: str, expect: str | None) -> bool:
    """Whether there is anything to patch. A first patch adopts what it replaces, so that it can be undone."""
    with queries.finding(Path.cwd(), address, output.notify) as found:
        proposing.require_patchable(found, text, expect)
        state, is_same = found.state, fingerprint(found.widget.instructions) == fingerprint(text)
    if state == "ungoverned" and not is_same:
        adopted = adoption.adopt(Path.cwd(), address, None, output.notify)
        output.notify(
            f"The widget was not governed, so its instructions are now recorded in {adopted.subject}."
        )
    return not is_same or state == "drifted"


def _have_approved(proposal: str, decision: Decision, yes: bool) -> None:
    shown = dossier(Path.cwd(), proposal, output.notify)
    output.note_styled(dossier_text(shown))
    try:
        if shown.blocker:
            raise Refusal(shown.blocker, shown.remedy or "")
        if not yes and (decision.override_reason or not shown.needs_override):
            questions.confirm("Approve this, and patch the widget?", "--yes", "Nothing was patched.")
        approve(Path.cwd(), proposal, decision.replace(seal=shown.seal), output.notify)
    except Refusal as refusal:
        refusal.remedy += (
            f" The change waits as {proposal}: once it is approved, `apex promote` patches the widget."
        )
        raise


def _report(result: dict[str, Any], said: str, as_json: bool) -> None:
    if as_json:
        output.print_json(result)
        return
    output.say(said, fg="green", bold=True)
    output.fields({name: value for name, value in result.items() if isinstance(value, str)})
