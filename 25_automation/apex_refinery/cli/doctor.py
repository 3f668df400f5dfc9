from pathlib import Path

import click

from apex_refinery.agents.install.doctor import examine
from apex_refinery.cli import output

_COLOURS = {"ok": "green", "missing": "yellow", "broken": "red"}


@click.command("doctor")
@output.json_option
def command(as_json: bool) -> int:
    """Say what is installed, what is missing and how to fix it.

    It starts no agent and shows no key. The exit code is 1 where something is broken.
    """
    found = examine(Path.cwd())
    is_sound = all(it.state != "broken" for it in found)
    if as_json:
        output.print_json({"ok": is_sound, "checks": found})
        return int(not is_sound)
    width = max(len(it.name) for it in found)
    for it in found:
        state = output.styled(it.state.ljust(7), fg=_COLOURS[it.state])
        output.say_styled(f"{state}  {it.name.ljust(width)}  {output.styled(it.detail)}")
        if it.remedy:
            output.say(" " * (width + 11) + f"fix: {it.remedy}", dim=True)
    return int(not is_sound)
