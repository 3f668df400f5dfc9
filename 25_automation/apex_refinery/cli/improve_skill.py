import shlex
from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.proposals.drafts import flags_for
from apex_refinery.changes.proposals.improve import FiledRecord, Improved, ImproveOptions, improve_skill
from apex_refinery.cli.inputs import options
from apex_refinery.cli.inputs.proposal import proposal_fields
from apex_refinery.cli.render import output
from apex_refinery.cli.reports import print_findings
from apex_refinery.common.findings import Finding
from apex_refinery.common.text import count


@click.command("improve-skill")
@click.argument("words", metavar="TARGET", nargs=-1)
@options.proposal_options
@click.option("--source", type=click.Choice(["mistake", "review", "test"]), help="Where it was seen.")
@options.text_option("--append", help="Propose adding this to the end of the skill.")
@click.option("--patch", metavar="FILE", help="Propose the edit in this unified diff.")
@click.option("--from-worktree", is_flag=True, help="Propose your uncommitted edits of the skill.")
@click.option("--supersedes", metavar="ID", help="Replace this proposal, keeping what you leave out.")
@click.option("--mistake", "mistakes", metavar="ID", multiple=True, help="Address this mistake. Repeatable.")
@click.option("--group", metavar="ID", help="Address this mistake, and every unaddressed one like it.")
@click.option("--mistake-only", is_flag=True, help="Only file the failure as a mistake. Propose a fix later.")
@click.option("--adr", "adrs", metavar="ID", multiple=True, help="Cite this ADR. [default: all active ones]")
@click.option("--id", metavar="ID", help="Choose the id. If it is taken, the next free one is used.")
@click.option("--persona", metavar="NAME", help="Whom the context packet is compiled for.")
@click.option("--report", is_flag=True, help="Print the drift checkers' findings in full.")
@options.commit_option
@options.dry_run_option
@output.json_option
def improve_skill_command(words: tuple[str, ...], report: bool, **flags: Any) -> None:
    """Propose a change to a skill, from a mistake, review or failed test.

    TARGET is a skill's name, id or path, also written target=NAME. It may be the repository's name or a
    slice id; with no failure, that drafts a proposal for each group of similar mistakes there.

    No skill is edited. Any TEXT or FILE may be - for standard input.
    """
    chosen = options.take(ImproveOptions, flags)
    result = improve_skill(Path.cwd(), proposal_fields(words, flags), chosen, output.notify)
    output.json_result(_as_json(result, chosen.dry_run))
    for filed in result.filed:
        _print(filed, chosen)
    if not result.filed:
        output.say(f"There is no unaddressed mistake in {result.target}, so nothing was drafted.")
    _print_checks(result.findings, in_full=report)


def _as_json(result: Improved, dry_run: bool) -> dict[str, Any]:
    rows = [it.as_dict() | {"files": it.files if dry_run else list(it.files)} for it in result.filed]
    first = rows[0] if rows else {"id": None, "path": None, "commit": None, "created": False}
    keys = ("id", "path", "commit", "created")
    proposals = [{key: row[key] for key in keys} for row in rows]
    return {**first, "dry_run": dry_run, "proposals": proposals, "findings": result.findings}


def _print(filed: FiledRecord, chosen: ImproveOptions) -> None:
    if not filed.files:
        output.say(f"Already filed as {filed.id}. Nothing was added.")
    elif chosen.dry_run:
        for path, text in filed.files.items():
            output.say(f"--- {path}", bold=True)
            output.say(text)
        output.fields({"would refresh": "\n".join(filed.views)})
        output.say(f"Dry run: {filed.id} was not filed, and nothing was written.", bold=True)
        return
    else:
        verb = "Noted" if chosen.mistake_only else "Filed"
        output.say(f"{verb} {filed.id}. No skill was changed.", fg="green", bold=True)
    committed = output.commit_text(filed.commit, filed.branch)
    missing = ", ".join(filed.missing).replace("_", " ")
    output.fields(
        {"path": filed.path, "commit": committed, "supersedes": filed.supersedes, "missing": missing}
    )
    target = shlex.quote(filed.subject)
    if chosen.mistake_only:
        output.next_step(f"apex improve-skill {target} --mistake {filed.id}", "propose a fix")
    elif filed.missing:
        flags = f"--supersedes {filed.id} {flags_for(filed.missing)}"
        output.next_step(f"apex improve-skill {target} {flags}", "only then can it be approved")
    else:
        output.next_step(f"apex show {filed.id}", "review it")


def _print_checks(findings: list[Finding], *, in_full: bool) -> None:
    errors = sum(found.severity == "error" for found in findings)
    tally = f"{count(errors, 'error')} and {count(len(findings) - errors, 'warning')} in the repository"
    if not findings:
        output.say("The drift checkers found nothing.", dim=True)
    elif in_full:
        print_findings(findings)
    else:
        output.say(f"The drift checkers found {tally}. `apex check` lists them.", fg="yellow")
