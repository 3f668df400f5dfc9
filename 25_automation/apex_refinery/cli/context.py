from pathlib import Path

import click
from msgspec import to_builtins

from apex_refinery.changes.lookup import context
from apex_refinery.cli import output
from apex_refinery.common import yaml_io


@click.command("context")
@click.argument("target", required=False)
@click.option("--persona", metavar="NAME", help="Whom it is for. [default: context.persona]")
@click.option("--task", metavar="TEXT", help="What they are about to do. It steers the related skills.")
@click.option(
    "--budget", type=click.IntRange(min=500), metavar="N", help="Characters. [default: context.budget]"
)
@output.json_option
def command(
    target: str | None, persona: str | None, task: str | None, budget: int | None, as_json: bool
) -> None:
    """Print what an agent should read before it proposes a change.

    The skill, its memory and proposals, the protocol, the active ADRs and related skills, most trusted first.
    """
    typed = target and target.removeprefix("target=")
    packet = context(Path.cwd(), typed, output.notify, persona=persona, task=task, budget=budget)
    if as_json:
        output.print_json(packet)
    else:
        output.say(yaml_io.dump(to_builtins(packet)).rstrip())
