from pathlib import Path

import click

from apex_refinery.agents.install.installer import InstallOptions, InstallResult, install
from apex_refinery.agents.install.sites import AGENTS
from apex_refinery.cli import options, output


@click.command("install")
@click.argument("agent", type=click.Choice(list(AGENTS)))
@click.option("--user", is_flag=True, help="For every project, which then files in this checkout.")
@click.option("--undo", is_flag=True, help="Take out what was added, and leave your own edits.")
@options.dry_run_option
@output.json_option
def command(agent: str, as_json: bool, **flags: bool) -> None:
    """Give an agent the commands, skills, MCP server and ask rules.

    It merges with the agent's settings, commits nothing, and is safe to repeat.
    """
    chosen = InstallOptions(**flags)
    result = install(Path.cwd(), agent, chosen, output.notify)
    if as_json:
        output.print_json(result)
        return
    output.say(_headline(result, chosen), bold=True)
    lists = {"written": result.written, "removed": result.removed, "yours, kept": result.kept}
    values = {label: "\n".join(paths) for label, paths in lists.items()}
    output.fields(values | {"linked": result.link if chosen.user else None})
    if not (chosen.undo or chosen.dry_run):
        output.next_step(
            AGENTS[agent].first_command, "type it in a new conversation, when a skill has failed"
        )


def _headline(result: InstallResult, chosen: InstallOptions) -> str:
    where = "for every project" if chosen.user else "for this project"
    if not (result.written or result.removed):
        state = "has nothing of Apex's to take out" if chosen.undo else "is already wired up"
        return f"{result.agent} {state} {where}."
    if chosen.dry_run:
        return "Dry run: nothing was changed. It would do this:"
    return f"Took Apex out of {result.agent} {where}." if chosen.undo else f"Wired {result.agent} up {where}."
