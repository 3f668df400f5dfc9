import shlex
from pathlib import Path
from typing import Any

import click

from apex_refinery import __version__
from apex_refinery.changes.setup.first_settings import InitOptions
from apex_refinery.changes.setup.init import init
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output
from apex_refinery.common.text import count


@click.command("init")
@click.option(
    "--light", is_flag=True, help="Add only one folder, for the records. The rest stays in the package."
)
@click.option(
    "--copy", metavar="FILE", multiple=True, help="Take your own copy of this schema, template or script."
)
@click.option("--full", is_flag=True, help="Give a light repository every copy, and the views.")
@click.option("--dir", metavar="FOLDER", help="Keep the protocol, records and views in this folder.")
@click.option("--name", metavar="NAME", help="The repository's name. [default: its remote's or folder's]")
@click.option(
    "--policy",
    type=click.Choice(["observe", "record", "approval", "tested", "evidence"]),
    help="What a change needs.",
)
@click.option(
    "--views",
    type=click.Choice(["everywhere", "default-branch"]),
    help="Where commands refresh views. [default: default-branch if there is a remote]",
)
@click.option("--workflow/--no-workflow", default=True, help="Whether to write the GitHub workflow.")
@click.option("--install-from", metavar="REQUIREMENT", help="What the workflow gives pip to install Apex.")
@click.option("--upgrade", is_flag=True, help="Update Apex's files to this version, keeping your edits.")
@click.option("--keep", metavar="PATH", multiple=True, help="With --upgrade: this file stays as it is.")
@options.commit_option
@options.dry_run_option
@output.json_option
def init_command(
    upgrade: bool, full: bool, keep: tuple[str, ...], copy: tuple[str, ...], **flags: Any
) -> int:
    """Govern this git repository's skills, or restore missing files.

    It finds the skills where they are and records their digests. Without --upgrade it overwrites nothing,
    and is safe to repeat.
    """
    chosen = InitOptions(**flags)
    if sum(map(bool, (chosen.light, copy, upgrade or full))) > 1:
        raise click.UsageError("Give only one of --light, --copy, and --upgrade or --full.")
    changes_settings = chosen.dir is not None or chosen.name or chosen.policy or chosen.views
    if (upgrade or full or copy) and (changes_settings or not chosen.workflow):
        flag = "--upgrade" if upgrade else "--full" if full else "--copy"
        raise click.UsageError(f"{flag} changes no settings. Edit apex.yaml for that.")
    if upgrade or full:
        return _upgrade(chosen, keep, full=full)
    if keep:
        raise click.UsageError("--keep goes with --upgrade.")
    if copy:
        _copy(chosen, copy)
    else:
        _init(chosen)
    return 0


def _copy(chosen: InitOptions, names: tuple[str, ...]) -> None:
    from apex_refinery.changes.setup.light import copy_shipped

    result = copy_shipped(Path.cwd(), names, output.notify, commit=chosen.commit, dry_run=chosen.dry_run)
    output.json_result(result, dry_run=chosen.dry_run)
    if not result.files:
        output.say("The repository already has its own copy. Nothing was changed.")
    elif chosen.dry_run:
        output.say(f"Dry run: would copy {', '.join(result.files)}. Nothing was written.", bold=True)
    else:
        output.say(f"Copied {count(len(result.files), 'file')} for you to edit.", fg="green", bold=True)
        output.fields({"wrote": "\n".join(result.files), "commit": output.commit_text(result.commit)})


def _upgrade(chosen: InitOptions, keep: tuple[str, ...], *, full: bool) -> int:
    from apex_refinery.changes.setup.upgrade import UpgradeOptions, upgrade

    asked = UpgradeOptions(keep, chosen.install_from, chosen.commit, chosen.dry_run, full)
    result = upgrade(Path.cwd(), asked, output.notify)
    conflicts = [path for path, outcome in result.outcomes.items() if outcome == "conflict"]
    output.json_result(result, dry_run=chosen.dry_run)
    for path, outcome in result.outcomes.items():
        aside = f" (new version: {result.new_versions[path]})" if path in result.new_versions else ""
        output.say(f"  {outcome:8}  {path}{aside}")
    for path in result.newly_governed:
        output.say(f"  governed  {path}")
    if conflicts:
        output.say(f"Nothing was upgraded: {count(len(conflicts), 'file')} cannot be merged.", bold=True)
        flags = " ".join(f"--keep {shlex.quote(path)}" for path in conflicts)
        output.next_step(
            f"apex init {'--full' if full else '--upgrade'} {flags}",
            "once you have merged by hand, and committed",
        )
    elif not (result.outcomes or result.newly_governed):
        output.say("The copies are those of this version. Nothing was changed.")
    elif chosen.dry_run:
        output.say("Dry run: nothing was written.", bold=True)
    else:
        output.say(
            "Upgraded to the full layout." if full else f"Upgraded to Apex {__version__}.",
            fg="green",
            bold=True,
        )
        output.fields({"commit": output.commit_text(result.commit)})
        if result.needs_approval:
            output.next_step("apex approve apex.yaml", "on a branch, changed schemas need an approval")
    return int(bool(conflicts))


def _init(chosen: InitOptions) -> None:
    result = init(Path.cwd(), chosen, output.notify)
    skills, files = count(result.skills, "skill"), count(len(result.files), "file")
    output.json_result(result, dry_run=chosen.dry_run)
    if not result.files:
        output.say(f"Already governing {skills}. Nothing was missing.")
    elif chosen.dry_run:
        output.say("\n".join(f"  {path}" for path in result.files))
        output.say(f"Dry run: would write these {files} to govern {skills}. Nothing was written.", bold=True)
    elif result.first:
        output.say(f"Now governing {skills}.", fg="green", bold=True)
        where = f"{files} under {result.dir}/" if result.dir else files
        where = "\n".join(result.files) if result.light else where
        output.fields({"wrote": where, "commit": output.commit_text(result.commit), "views": result.views})
        output.next_step("apex prove --reason TEXT", "after you edit a skill on a branch")
        output.next_step("apex improve-skill SKILL --failure TEXT", "when a skill lets you down")
        if result.light:
            output.next_step("apex install claude-code", "or codex, or pi: gives the agent Apex's commands")
    else:
        output.say(f"Restored {files}.", fg="green", bold=True)
        output.say("\n".join(f"  {path}" for path in result.files))
