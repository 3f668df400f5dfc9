from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.proposals.plan import PlanOptions, plan
from apex_refinery.cli.inputs import options
from apex_refinery.cli.inputs.proposal import proposal_fields
from apex_refinery.cli.render import output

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
def plan_command(words: tuple[str, ...], **flags: Any) -> None:
    """Write a proposal as one file, with no governed repository.

    The memory is memory/skills/NAME.md under $PI_CODING_AGENT_DIR or ~/.pi/agent. No skill is edited.
    """
    chosen = options.take(PlanOptions, flags)
    result = plan(Path.cwd(), proposal_fields(words, flags), chosen)
    output.json_result(result)
    if result.skill_path is None and not output.wants_json():
        output.notify(f"No skill called {result.skill} was found, so the plan holds no digest.")
    if result.created:
        output.say(f"Planned a change to {result.skill}. No skill was changed.", fg="green", bold=True)
    else:
        output.say(result.plan + (result.memory_entry or ""))
        output.say("Dry run: nothing was written.", bold=True)
    missing = ", ".join(result.missing).replace("_", " ")
    output.fields({"plan": result.path, "memory": result.memory_path, "missing": missing})
