"""`apex install` and `doctor`."""

from pathlib import Path

import click

from apex_refinery.agents.install.doctor import examine
from apex_refinery.agents.install.installer import InstallOptions, InstallResult, install
from apex_refinery.agents.interface import AGENTS
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output


@click.command("install")
@click.argument("agent", type=click.Choice(list(AGENTS)))
@click.option("--user", is_flag=True, help="Install for every project. Records go to this checkout.")
@click.option("--undo", is_flag=True, help="Take out what was added, and leave your own edits.")
@options.dry_run_option
@output.json_option
def install_command(agent: str, **flags: bool) -> None:
    """Give an agent the commands, skills, MCP server and permission rules.

    It merges with the agent's settings, commits nothing, and is safe to repeat.
    """
    chosen = InstallOptions(**flags)
    result = install(Path.cwd(), agent, chosen, output.notify)
    output.json_result(result)
    output.say(_headline(result, chosen), bold=True)
    lists = {"written": result.written, "removed": result.removed, "yours, kept": result.kept}
    values = {label: "\n".join(paths) for label, paths in lists.items()}
    output.fields(values | {"linked": result.link if chosen.user else None})
    if not (chosen.undo or chosen.dry_run):
        first = AGENTS[agent].installer().first_command
        output.next_step(first, "type it in a new conversation, when a skill has failed")


def _headline(result: InstallResult, chosen: InstallOptions) -> str:
    where = "for every project" if chosen.user else "for this project"
    if not (result.written or result.removed):
        state = "has nothing of Apex's to take out" if chosen.undo else "is already wired up"
        return f"{result.agent} {state} {where}."
    if chosen.dry_run:
        return "Dry run: nothing was changed. It would do this:"
    return f"Took Apex out of {result.agent} {where}." if chosen.undo else f"Wired {result.agent} up {where}."


_COLOURS = {"ok": "green", "missing": "yellow", "broken": "red"}


@click.command("doctor")
@output.json_option
def doctor_command() -> int:
    """Say what is installed, what is missing and how to fix it.

    It starts no agent and shows no key. The exit code is 1 where something is broken.
    """
    found = examine(Path.cwd())
    is_sound = all(it.state != "broken" for it in found)
    output.json_result({"ok": is_sound, "checks": found})
    width = max(len(it.name) for it in found)
    for it in found:
        state = output.styled(it.state.ljust(7), fg=_COLOURS[it.state])
        output.say_styled(f"{state}  {it.name.ljust(width)}  {output.styled(it.detail)}")
        if it.remedy:
            output.say(" " * (width + 11) + f"fix: {it.remedy}", dim=True)
    return int(not is_sound)
