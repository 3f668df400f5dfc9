"""`apex widget`."""

from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.approval.decision import Decision, approve
from apex_refinery.changes.approval.dossier import dossier
from apex_refinery.changes.promotion.promotion import PromoteOptions, promote
from apex_refinery.cli import questions
from apex_refinery.cli.approval import is_approvable
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output
from apex_refinery.cli.render.dossier_text import dossier_text
from apex_refinery.common.errors import Refusal
from apex_refinery.common.text import one_line
from apex_refinery.widgets import adoption, queries, restoration
from apex_refinery.widgets.conversation import parse_conversation
from apex_refinery.widgets.proposal import direct_patch, propose, require_patchable
from apex_refinery.widgets.queries import ShownWidget, WidgetAddress
from apex_refinery.widgets.widget import fingerprint

site_options = options.together(
    click.option("--env", metavar="NAME", help="An environment in apex.yaml. [default: the only one]"),
    click.option("--site", metavar="NAME", required=True, help="The site that shows the widget."),
)
address_options = options.together(
    site_options, click.option("--id", metavar="ID", required=True, help="The widget's id, or its title.")
)


@click.group("widget")
def widget_command() -> None:
    """Show, try out and patch the instructions of chat widgets."""


@widget_command.command("list")
@site_options
@output.json_option
def list_(env: str | None, site: str) -> int:
    """List a site's own widgets and the system-wide ones. The exit code is 1 if any has drifted."""
    listed = queries.list_widgets(Path.cwd(), env, site, output.notify)
    output.json_result(listed)
    if listed.widgets:
        for it in listed.widgets:
            fields = (it.title, f"id={it.id}", f"storageId={it.storage_id}", it.owner, it.state)
            output.say(one_line(" | ".join(fields)), **({"fg": "red"} if it.state == "drifted" else {}))
    else:
        output.say(f"{one_line(site)} has no widgets in {listed.env}.")
    return int(any(it.state == "drifted" for it in listed.widgets))


@widget_command.command("show")
@address_options
@click.option("--instructions", "only_text", is_flag=True, help="Print the instructions and nothing else.")
@output.json_option
def show(only_text: bool, **address: Any) -> int:
    """Show a widget as it is deployed. The exit code is 1 if its instructions have drifted."""
    shown = queries.show(Path.cwd(), WidgetAddress(**address), output.notify)
    if output.wants_json():
        output.json_result(shown)
    elif only_text:
        click.echo(output.styled(shown.config["instructions"].replace("\r\n", "\n")), nl=False)
    else:
        _print_widget(shown)
    return int(shown.state == "drifted")


@widget_command.command("play")
@address_options
@click.option("--conversation", metavar="FILE", required=True, help="A JSON array of {role, body}, or -.")
@click.option("--model", metavar="NAME", help="[default: the widget's own]")
@output.json_option
def play(conversation: str, model: str | None, **address: Any) -> None:
    """Print the widget's next reply to a conversation that ends on a user's turn."""
    turns = parse_conversation(options.InputReader().text(conversation))
    played = queries.play(Path.cwd(), WidgetAddress(**address), turns, model, output.notify)
    output.json_result(played)
    output.say(played.reply.replace("\r\n", "\n"))


def _print_widget(shown: ShownWidget) -> None:
    output.say(one_line(f"{shown.title} ({shown.id}, {shown.owner}, {shown.env})"), bold=True)
    others = {key: one_line(str(it), 200) for key, it in shown.config.items() if key != "instructions"}
    governed = None if shown.state == "ungoverned" else shown.subject
    output.fields(
        others | {"storage": shown.storage_id, "hash": shown.hash, "state": shown.state, "subject": governed}
    )
    output.say("\n" + shown.config["instructions"].replace("\r\n", "\n").rstrip())
    if shown.diff:
        output.say("\nDrift: the deployed instructions are not the accepted ones.", fg="red", bold=True)
        output.say(shown.diff.rstrip())
    if shown.remedy:
        output.note(f"\n{shown.remedy}")


@widget_command.command("patch-instructions")
@address_options
@click.option("--instructions-file", "file", metavar="FILE", required=True, help="The whole new text, or -.")
@click.option("--expect", metavar="HASH", help="Stop unless the deployed instructions have this hash.")
@click.option("--reason", metavar="TEXT", default="The instructions needed a change.", help="What was wrong.")
@click.option("--override", "override_reason", metavar="REASON", help="Approve against the policy.")
@click.option("--key", metavar="PATH", help="Sign with this SSH key. [default: git's, if the policy signs]")
@options.yes_option
@output.json_option
def patch_instructions(file: str, expect: str | None, reason: str, yes: bool, **flags: Any) -> None:
    """Propose, approve and promote new instructions in one go, under the policy."""
    address, text = options.take(WidgetAddress, flags), options.InputReader().text(file)
    if not yes:
        questions.require_terminal("--yes", "Nothing was patched.")
    if not _prepare_patch(address, text, expect):
        _report({"patched": False, "hash": fingerprint(text)}, "It already has these instructions.")
        return
    patch = direct_patch(reason)
    filed = propose(Path.cwd(), address, text, patch, output.notify, expect=expect)
    _approve(filed.id, Decision(**flags), yes)
    promoted = promote(Path.cwd(), filed.id, PromoteOptions(), output.notify)
    done = {"patched": True, "hash": fingerprint(text), "proposal": filed.id, "id": promoted.id}
    _report(done | {"commit": promoted.commit}, "Patched the instructions, and read them back.")
    output.next_step(f"apex rollback {filed.id} --reason TEXT", "if it turns out badly")


@widget_command.command("adopt")
@address_options
@options.text_option("--reason", help="Why the deployed instructions are the right ones.")
@options.commit_option
@output.json_option
def adopt(reason: str | None, commit: bool | None, **address: Any) -> None:
    """Start to govern a widget, or accept its drift: record its deployed instructions."""
    adopted = adoption.adopt(Path.cwd(), WidgetAddress(**address), reason, output.notify, commit=commit)
    said = "Adopted the deployed instructions." if adopted.id else "These instructions are already accepted."
    _report(adopted.as_dict(), said)


@widget_command.command("restore")
@address_options
@options.yes_option
@output.json_option
def restore(yes: bool, **flags: Any) -> None:
    """Replace drifted instructions with the accepted ones."""
    shown = queries.show(Path.cwd(), WidgetAddress(**flags), output.notify)
    if shown.diff:
        output.note(shown.diff)
    if shown.diff and not yes:
        question = "Replace the deployed instructions with the accepted ones?"
        questions.confirm(question, "--yes", "Nothing was patched.")
    restored = restoration.restore(Path.cwd(), WidgetAddress(**flags), shown.hash, output.notify)
    said = "Deployed the accepted instructions." if restored.id else "It has not drifted."
    _report(restored.as_dict(), said)


def _prepare_patch(address: WidgetAddress, text: str, expect: str | None) -> bool:
    """Whether there is anything to patch. A first patch adopts what it replaces, so that it can be undone."""
    with queries.finding(Path.cwd(), address, output.notify) as found:
        require_patchable(found, text, expect)
        state, is_same = found.state, fingerprint(found.widget.instructions) == fingerprint(text)
    if state == "ungoverned" and not is_same:
        subject = adoption.adopt(Path.cwd(), address, None, output.notify).subject
        output.notify(f"The widget was not governed, so its instructions are now recorded in {subject}.")
    return not is_same or state == "drifted"


def _approve(proposal: str, decision: Decision, yes: bool) -> None:
    shown = dossier(Path.cwd(), proposal, output.notify)
    output.note_styled(dossier_text(shown))
    try:
        if is_approvable(shown, decision) and not yes:
            questions.confirm("Approve this, and patch the widget?", "--yes", "Nothing was patched.")
        approve(Path.cwd(), proposal, decision.replace(seal=shown.seal), output.notify)
    except Refusal as refusal:
        refusal.remedy += (
            f" The change waits as {proposal}: once it is approved, `apex promote` patches the widget."
        )
        raise


def _report(result: dict[str, Any], said: str) -> None:
    output.json_result(result)
    output.say(said, fg="green", bold=True)
    output.fields({name: value for name, value in result.items() if isinstance(value, str)})
