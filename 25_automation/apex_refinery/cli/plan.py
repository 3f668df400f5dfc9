from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.proposals.plan import PlanOptions, plan
from apex_refinery.cli import options, output
from apex_refinery.cli.proposal_input import gather

_PATH = click.Path(path_type=Path)


@click.command("plan")
@click.argument("words", metavar="SKILL", nargs=-1)
@options.proposal_options
@click.option("--skill-package-path", type=_PATH, help="The skill's folder, or the package that holds it.")
@click.option("--output-path", "--output", type=_PATH, help="Where to write. [default: the temporary folder]")
@click.option("--overwrite", is_flag=True, help="Replace an existing file at --output-path.")
@click.option("--write-memory/--no-write-memory", default=True, help="Append to Pi's memory of the skill.")
@options.dry_run_option
@output.json_option
def command(words: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Write the same proposal as one file, with no governed repository.

    The memory is memory/skills/NAME.md under $PI_CODING_AGENT_DIR or ~/.pi/agent. No skill is edited.
    """
    chosen = PlanOptions(**{name: flags.pop(name) for name in PlanOptions.__struct_fields__})
    result = plan(Path.cwd(), gather(words, flags), chosen)
    if as_json:
        output.print_json(result)
        return
    if result.skill_path is None:
        output.notify(f"No skill called {result.skill} was found, so the plan holds no digest.")
    if result.created:
        output.say(f"Planned a change to {result.skill}. No skill was changed.", fg="green", bold=True)
    else:
        output.say(result.plan + (result.memory_entry or ""))
        output.say("Dry run: nothing was written.", bold=True)
    missing = ", ".join(result.missing).replace("_", " ")
    output.fields({"plan": result.path, "memory": result.memory_path, "missing": missing})
