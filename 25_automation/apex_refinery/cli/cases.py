from pathlib import Path
from typing import Any

import click

from apex_refinery.changes.cases import AddedCases, CaseOptions, add_case, import_cases, list_cases
from apex_refinery.cli import options, output
from apex_refinery.cli.tables import print_table
from apex_refinery.common import yaml_io
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.text import count
from apex_refinery.engine.cases.case import ROLES

_filing_options = options.together(
    click.option("--proposal", metavar="ID", help="Make it this proposal's regression test."),
    click.option("--role", type=click.Choice(ROLES), help="[default: normal, or regression with --proposal]"),
    options.commit_option,
    options.dry_run_option,
    output.json_option,
)


@click.group("cases")
def command() -> None:
    """Add, import and list the cases that experiments run."""


@command.command("add")
@click.argument("skill")
@options.text_option("--prompt", multiple=True, help="What the user says. Repeat it for a conversation.")
@click.option(
    "--assert", "checks", metavar="TYPE:VALUE", multiple=True, help="A check, or one as YAML. Repeatable."
)
@click.option("--should-trigger/--should-not-trigger", default=None, help="Whether the skill should be used.")
@click.option("--file", "files", metavar="FILE", multiple=True, help="An input file. Repeatable.")
@click.option("--id", metavar="NAME", help="The case's name. Using one again replaces that case.")
@_filing_options
def add(skill: str, prompt: tuple[str, ...], checks: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Put one case on record."""
    if not prompt:
        raise ApexError("The case has no prompt.", "Give what the user says with --prompt TEXT.")
    filing = CaseOptions(**{name: flags.pop(name) for name in CaseOptions.__struct_fields__})
    fields = {"conversation": options.Inputs().literal(prompt), "assert": [_check(text) for text in checks]}
    fields |= {key: list(it) if key == "files" else it for key, it in flags.items() if it not in (None, ())}
    _print(add_case(Path.cwd(), skill, fields, filing, output.notify), filing, as_json)


@command.command("import")
@click.argument("skill")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.text_option("--template", help="The prompt, for promptfoo tests that hold only variables.")
@_filing_options
def import_(skill: str, paths: tuple[Path, ...], template: str | None, as_json: bool, **flags: Any) -> None:
    """Put the cases of other tools' files on record.

    It reads cases.yaml, skill-creator's evals.json, trigger sets, `claude plugin eval` cases, and
    promptfoo's YAML and CSV. A check that cannot be honoured is refused by name.
    """
    filing = CaseOptions(**flags)
    _print(import_cases(Path.cwd(), skill, paths, template, filing, output.notify), filing, as_json)


@command.command("list")
@click.argument("skill")
@output.json_option
def list_(skill: str, as_json: bool) -> None:
    """List a skill's cases: those on record, and those in its own files."""
    listed = list_cases(Path.cwd(), skill, output.notify)
    if as_json:
        output.print_json(listed)
    elif listed.cases:
        print_table(
            [row.as_dict() for row in listed.cases], ("id", "role", "split", "checks", "proposal", "prompt")
        )
        output.say(
            f"\n{count(len(listed.cases), 'case')}. To pin them, write `cases_hash: {listed.set_hash}`."
        )
    else:
        output.say(f"{listed.skill} has no cases yet.")
        output.next_step("apex cases add SKILL --prompt TEXT --assert 'contains:TEXT'", "add one")


def _check(text: str) -> object:
    if not text.lstrip().startswith("{"):
        kind, colon, value = text.partition(":")
        is_limit = kind.removeprefix("not-") in ("cost", "latency")
        return {"type": kind, **({"value": _yaml(value) if is_limit else value} if colon else {})}
    return _yaml(text)


def _yaml(text: str) -> object:
    try:
        return yaml_io.load(text)
    except Unreadable as error:
        raise ApexError(
            f"--assert: {error.reason}", "Write TYPE:VALUE, or {type: TYPE, value: VALUE}."
        ) from None


def _print(added: AddedCases, filing: CaseOptions, as_json: bool) -> None:
    if as_json:
        output.print_json({**added.as_dict(), "created": bool(added.ids) and not filing.dry_run})
        return
    if not added.ids:
        output.say(f"Nothing was added: {count(added.unchanged, 'case')} already on record.")
        return
    verb = "Dry run: would add" if filing.dry_run else "Added"
    output.say(f"{verb} {count(len(added.ids), 'case')} for {added.skill}.", fg="green", bold=True)
    committed = None if filing.dry_run else output.committed(added.commit)
    unchanged = f"{added.unchanged:,}" if added.unchanged else None
    output.fields({"replaced": ", ".join(added.replaced), "unchanged": unchanged, "commit": committed})
    output.next_step(f"apex experiment run {filing.proposal or 'PROPOSAL'}", "see whether an edit helps")
