import shlex
from pathlib import Path

import click

from apex_refinery.cli import output
from apex_refinery.governance.lookup import memory


@click.command("memory")
@click.argument("skill")
@output.json_option
def command(skill: str, as_json: bool) -> None:
    """Show a skill's mistakes, proposals and edits, newest first."""
    remembered = memory(Path.cwd(), skill, output.notify)
    if as_json:
        output.print_json(remembered)
        return
    output.say(
        f"Memory of {remembered.skill}" + (f" ({remembered.path})" if remembered.path else ""), bold=True
    )
    for entry in remembered.entries:
        output.say(f"\n{entry.date}  {entry.kind} {entry.id}", fg="cyan")
        output.fields({label.lower(): text for label, text in entry.notes.items()})
    if remembered.entries:
        output.say()
        output.next_step(f"apex show {remembered.entries[0].id}", "see the newest in full")
    else:
        output.say("Nothing has been filed about it.")
        output.next_step(f"apex improve-skill {shlex.quote(skill)} --failure TEXT", "when it lets you down")
