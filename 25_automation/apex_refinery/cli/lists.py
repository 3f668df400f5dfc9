from pathlib import Path

import click

from apex_refinery.changes.lists import list_items
from apex_refinery.cli import output
from apex_refinery.cli.tables import print_table
from apex_refinery.common.text import count

_RECORD_COLUMNS = ("id", "action", "status", "date", "summary")
_SKILL_COLUMNS = ("name", "status", "proposals", "path")


@click.command("list")
@click.argument("kind", default="proposals")
@click.option("--skill", metavar="SKILL", help="Only those about this skill.")
@click.option("--status", metavar="STATUS", help="Only those in this state, such as open or draft.")
@output.json_option
def command(kind: str, skill: str | None, status: str | None, as_json: bool) -> None:
    """List skills, proposals, mistakes, changes or another kind.

    KIND is any kind in the catalog, and is proposals if left out. Records come newest first.
    """
    listing = list_items(Path.cwd(), kind, output.notify, skill=skill, status=status)
    noun = listing.kind.replace("_", " ")
    if as_json:
        output.print_json(listing)
    elif listing.items:
        print_table(listing.items, _SKILL_COLUMNS if listing.kind == "skill" else _RECORD_COLUMNS)
        output.say(f"\n{count(len(listing.items), noun)}.")
        output.next_step(f"apex show {'NAME' if listing.kind == 'skill' else 'ID'}", "see one in full")
    else:
        output.say(f"No {noun}s{' match' if skill or status else ' yet'}.")
        if listing.kind in ("proposal", "mistake"):
            only = " --mistake-only" if listing.kind == "mistake" else ""
            output.next_step(f"apex improve-skill SKILL --failure TEXT{only}", "file one")
