from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.cases import AddedCases, CaseOptions, add_case, import_cases, list_cases
from apex_refinery.cli.case_drafts import draft_command
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output
from apex_refinery.cli.render.tables import print_table
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.cases.case import ROLES
from apex_refinery.engine.check_types.table import type_named

_EXAMPLE = "- {prompt: Say hello, assert: [{type: icontains, value: hello}]}"

_filing_options = options.together(
    click.option("--proposal", metavar="ID", help="Make it this proposal's regression test."),
    click.option("--role", type=click.Choice(ROLES), help="[default: normal, or regression with --proposal]"),
    options.commit_option,
    options.dry_run_option,
    output.json_option,
)


@click.group("cases")
def cases_command() -> None:
    """Add, draft, import and list the cases that experiments run."""


cases_command.add_command(draft_command)


@cases_command.command("add")
@click.argument("skill")
@options.text_option("--prompt", multiple=True, help="What the user says. Repeat it for a conversation.")
@click.option("--assert", "checks", metavar="TYPE:VALUE", multiple=True, help="Or inline YAML. Repeatable.")
@click.option("--should-trigger/--should-not-trigger", default=None, help="Whether the skill should be used.")
@click.option("--file", "files", metavar="FILE", multiple=True, help="An input file. Repeatable.")
@click.option("--id", metavar="NAME", help="The case's name. Using one again replaces that case.")
@_filing_options
def add(skill: str, prompt: tuple[str, ...], checks: tuple[str, ...], **flags: Any) -> None:
    """Put one case on record."""
    if not prompt:
        raise ApexError("The case has no prompt.", "Give what the user says with --prompt TEXT.")
    filing = options.take(CaseOptions, flags)
    fields = {
        "conversation": options.InputReader().literal(prompt),
        "assert": [_check(text) for text in checks],
    }
    fields |= {key: list(it) if key == "files" else it for key, it in flags.items() if it not in (None, ())}
    _print(add_case(Path.cwd(), skill, fields, filing, output.notify), filing)


@cases_command.command("import")
@click.argument("skill")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.text_option("--template", help="The prompt, for promptfoo tests that hold only variables.")
@_filing_options
def import_(skill: str, paths: tuple[Path, ...], template: str | None, **flags: Any) -> None:
    """Put the cases of other tools' files on record.

    It reads every format that `apex test` does, which runs them where they lie with no import. A case that
    Apex cannot read is left out with a warning, and the rest are added.
    """
    filing = CaseOptions(**flags)
    _print(import_cases(Path.cwd(), skill, paths, template, filing, output.notify), filing)


@cases_command.command("list")
@click.argument("skill")
@output.json_option
def list_(skill: str) -> None:
    """List a skill's cases: those on record, and those in its own files.

    It needs no `apex init`. SKILL may be a path.
    """
    listed = list_cases(Path.cwd(), skill, output.notify)
    output.json_result(listed)
    if listed.cases:
        if rows := [row.as_dict() for row in listed.cases if row.runnable]:
            print_table(rows, ("id", "role", "split", "checks", "proposal", "prompt"))
        for row in (it for it in listed.cases if not it.runnable):
            output.say(one_line(f"Cannot run {row.id} ({row.origin}): {row.why_not}"), fg="yellow")
        for note in listed.notes:
            output.say(one_line(f"{note}."), fg="yellow")
        others = f", and {len(listed.cases) - len(rows):,} that cannot run" * (len(rows) < len(listed.cases))
        output.say(
            f"\n{count(len(rows), 'case')}{others}. To pin them, write `cases_hash: {listed.set_hash}`."
        )
    else:
        output.say(f"{listed.skill} has no cases yet.")
        output.say(f"Write them in evals/cases.yaml in its folder, such as:\n\n  {_EXAMPLE}\n")
        output.say(f"A model can draft some: `apex cases draft {skill}`.")
        output.say("After `apex init`, `apex cases add` can also put one on record.")


def _check(text: str) -> object:
    if not text.lstrip().startswith("{"):
        kind, colon, value = text.partition(":")
        is_limit = type_named(kind).takes_number
        return {"type": kind, **({"value": _yaml(value) if is_limit else value} if colon else {})}
    return _yaml(text)


def _yaml(text: str) -> object:
    try:
        return yaml_io.load(text)
    except Unreadable as error:
        remedy = "Write TYPE:VALUE, or {type: TYPE, value: VALUE}."
        raise ApexError(f"--assert: {error.reason}", remedy) from None


def _print(added: AddedCases, filing: CaseOptions) -> None:
    output.json_result(added, created=bool(added.ids) and not filing.dry_run)
    if not added.ids:
        output.say(f"Nothing was added: {count(added.unchanged, 'case')} already on record.")
        return
    verb = "Dry run: would add" if filing.dry_run else "Added"
    output.say(f"{verb} {count(len(added.ids), 'case')} for {added.skill}.", fg="green", bold=True)
    committed = None if filing.dry_run else output.commit_text(added.commit)
    unchanged = f"{added.unchanged:,}" if added.unchanged else None
    left_out = f"{added.left_out:,}" if added.left_out else None
    output.fields(
        {
            "replaced": ", ".join(added.replaced),
            "unchanged": unchanged,
            "left out": left_out,
            "commit": committed,
        }
    )
    output.next_step(f"apex experiment run {filing.proposal or 'PROPOSAL'}", "see whether an edit helps")
