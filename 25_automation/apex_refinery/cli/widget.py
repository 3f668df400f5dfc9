"""`apex widget`: the commands that only look. Those that write are in `widget_changes`."""

from pathlib import Path
from typing import Any

import click

from apex_refinery.cli import options, output, widget_changes
from apex_refinery.cli.widget_changes import address_options, site_options
from apex_refinery.common.text import one_line
from apex_refinery.widgets import queries
from apex_refinery.widgets.conversation import parse_conversation
from apex_refinery.widgets.queries import ShownWidget, WidgetAddress


@click.group("widget")
def command() -> None:
    """Look at, play and patch the instructions of chat widgets."""


@command.command("list")
@site_options
@output.json_option
def list_(env: str | None, site: str, as_json: bool) -> int:
    """List a site's own widgets and the system-wide ones. The exit code is 1 if any has drifted."""
    listed = queries.list_widgets(Path.cwd(), env, site, output.notify)
    if as_json:
        output.print_json(listed)
    elif listed.widgets:
        for it in listed.widgets:
            fields = (it.title, f"id={it.id}", f"storageId={it.storage_id}", it.owner, it.state)
            output.say(one_line(" | ".join(fields)), **({"fg": "red"} if it.state == "drifted" else {}))
    else:
        output.say(f"{one_line(site)} has no widgets in {listed.env}.")
    return int(any(it.state == "drifted" for it in listed.widgets))


@command.command("show")
@address_options
@click.option("--instructions", "only_text", is_flag=True, help="Print the instructions and nothing else.")
@output.json_option
def show(only_text: bool, as_json: bool, **address: Any) -> int:
    """Show a widget as it is deployed. The exit code is 1 if its instructions have drifted."""
    shown = queries.show(Path.cwd(), WidgetAddress(**address), output.notify)
    if as_json:
        output.print_json(shown)
    elif only_text:
        click.echo(output.styled(shown.config["instructions"].replace("\r\n", "\n")), nl=False)
    else:
        _print(shown)
    return int(shown.state == "drifted")


@command.command("play")
@address_options
@click.option("--conversation", metavar="FILE", required=True, help="A JSON array of {role, body}, or -.")
@click.option("--model", metavar="NAME", help="[default: the widget's own]")
@output.json_option
def play(conversation: str, model: str | None, as_json: bool, **address: Any) -> None:
    """Print the widget's next reply to a conversation that ends on a user's turn."""
    turns = parse_conversation(options.Inputs().text(conversation))
    played = queries.play(Path.cwd(), WidgetAddress(**address), turns, model, output.notify)
    if as_json:
        output.print_json(played)
    else:
        output.say(played.reply.replace("\r\n", "\n"))


for _each in (widget_changes.patch_instructions, widget_changes.adopt, widget_changes.restore):
    command.add_command(_each)


def _print(shown: ShownWidget) -> None:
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
