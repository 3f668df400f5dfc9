from pathlib import Path
from typing import Any

import click

from apex_refinery.base.text import count
from apex_refinery.cli import options, output
from apex_refinery.governance.first_settings import InitOptions
from apex_refinery.governance.init import init


@click.command("init")
@click.option("--dir", metavar="FOLDER", help="Keep the protocol, records and views in this folder.")
@click.option("--name", metavar="NAME", help="The repository's name. [default: its remote's or folder's]")
@click.option(
    "--policy", type=click.Choice(["observe", "record", "approval", "evidence"]), help="What a change needs."
)
@click.option(
    "--views",
    type=click.Choice(["everywhere", "default-branch"]),
    help="Where commands refresh views. [default: default-branch if there is a remote]",
)
@click.option("--workflow/--no-workflow", default=True, help="Whether to write the GitHub workflow.")
@click.option("--install-from", metavar="REQUIREMENT", help="What the workflow gives pip to install Apex.")
@options.commit_option
@options.dry_run_option
@output.json_option
def command(as_json: bool, **flags: Any) -> None:
    """Govern this git repository's skills, or restore missing files.

    It finds the skills where they are and records their digests. It overwrites nothing, and is safe to
    repeat.
    """
    chosen = InitOptions(**flags)
    result = init(Path.cwd(), chosen, output.notify)
    skills, files = count(result.skills, "skill"), count(len(result.files), "file")
    if as_json:
        output.print_json({**result._asdict(), "dry_run": chosen.dry_run})
    elif not result.files:
        output.say(f"Already governing {skills}. Nothing was missing.")
    elif chosen.dry_run:
        output.say("\n".join(f"  {path}" for path in result.files))
        output.say(f"Dry run: would write these {files} to govern {skills}. Nothing was written.", bold=True)
    elif result.first:
        output.say(f"Now governing {skills}.", fg="green", bold=True)
        where = f"{files} under {result.dir}/" if result.dir else files
        output.fields({"wrote": where, "commit": output.committed(result.commit), "views": result.views})
        output.next_step("apex improve-skill SKILL --failure TEXT", "when a skill lets you down")
    else:
        output.say(f"Restored {files}.", fg="green", bold=True)
        output.say("\n".join(f"  {path}" for path in result.files))
