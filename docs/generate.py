"""Write the reference pages that come from the code: `make docs`."""

from pathlib import Path

import click

from apex_refinery.checks.lint.reference import rule_reference
from apex_refinery.checks.rules import BY_GATE
from apex_refinery.cli.main import apex

GENERATED = "<!-- Generated: make docs -->"


def commands() -> str:
    root = click.Context(apex, info_name="apex", terminal_width=110, **apex.context_settings)
    return "\n".join([f"# Commands\n\n{GENERATED}\n", *sections(root)])


def sections(context: click.Context) -> list[str]:
    command = context.command
    own = f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    names = command.list_commands(context) if isinstance(command, click.Group) else []
    children = (click.Context(command.get_command(context, name), context, name) for name in names)
    return [own, *(section for child in children for section in sections(child))]


def check_rules() -> str:
    head = f"# Check rules\n\n{GENERATED}\n\nThe `lint` gate uses the [lint rules](lint-rules.md).\n\n"
    rows = (
        f"| {gate} | `{rule.name}` | {rule.severity} | {rule.summary} | {rule.remedy} |\n"
        for gate, rules in BY_GATE.items()
        for rule in rules
    )
    return f"{head}| gate | rule | level | what it finds | remedy |\n|---|---|---|---|---|\n{''.join(rows)}"


PAGES = {"commands.md": commands, "check-rules.md": check_rules, "lint-rules.md": rule_reference}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (Path(__file__).parent / "reference" / name).write_text(make(), encoding="utf-8", newline="\n")
