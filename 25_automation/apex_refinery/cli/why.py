from pathlib import Path

import click

from apex_refinery.changes.provenance.history import HistoryEntry
from apex_refinery.changes.provenance.why import why
from apex_refinery.cli import output
from apex_refinery.common.text import one_line

_ACTIONS = {"promote": "promotion", "record": "direct edit", "init": "first record"}


@click.command("why")
@click.argument("skill", metavar="SKILL[:LINE]")
@output.json_option
def command(skill: str, as_json: bool) -> int:
    """Show the failure, the trials and the person behind a skill, or one line of it.

    For a line of another of its files, give that file's path. It exits 1 where a chain is broken.
    """
    told = why(Path.cwd(), skill, output.notify)
    if as_json:
        output.print_json(told)
    else:
        output.say(f"{told.file}:{told.line}" if told.line else f"{told.skill} ({told.path})", bold=True)
        if told.text is not None:
            output.say(f"  {told.text}", fg="cyan")
        if told.note:
            output.say(told.note, fg="yellow")
        for link in told.chain:
            _print(link)
    return int(any(link.problems for link in told.chain))


def _print(link: HistoryEntry) -> None:
    marks = "".join(f", {it}" for it in (link.undone, "OVERRIDE" * link.is_override) if it)
    output.say(f"\n{link.at[:10]} {_ACTIONS.get(link.action, link.action)}{marks}", bold=True)
    facts = {
        label: "\n".join(one_line(it, 300) for it in text.split("\n")[:8])
        for label, text in link.facts.items()
    }
    output.fields({**facts, "change": link.change + (f", by {link.author}" if link.author else "")})
    for problem in link.problems:
        output.say(f"  Broken: {problem}.", fg="red")
