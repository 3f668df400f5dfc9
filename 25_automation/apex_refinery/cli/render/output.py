"""Printing. Text from users and skills passes through here, and never reaches a terminal raw.

A command gives its result both ways, to `json_result` and as text. `--json` decides which is printed.
"""

import json
import sys
from collections.abc import Mapping
from typing import Any

import click
from msgspec import to_builtins

from apex_refinery.common.text import visible


def use_json(is_wanted: bool) -> None:
    click.get_current_context().meta["json"] = is_wanted


def wants_json() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.meta.get("json"))


json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=lambda context, option, is_given: use_json(is_given),
    help="Print one JSON object.",
)


def json_result(value: Any, **more_keys: object) -> None:
    if wants_json():
        _print_json(value.as_dict() | more_keys if more_keys else value)


def say(text: str = "", **style: Any) -> None:
    say_styled(styled(text, **style))


def styled(text: str, **style: Any) -> str:
    return click.style(visible(text), **style) if style else visible(text)


def note(text: str) -> None:
    """Progress and asides go to standard error, so that `--json` output stays one object."""
    click.echo(styled(text), err=True)


def notify(text: str) -> None:
    """Print each note only once, though a command may open the repository several times."""
    context = click.get_current_context(silent=True)
    said = context.meta.setdefault("notes", set()) if context else set()
    if text not in said:
        said.add(text)
        note(f"note: {text}")


def say_styled(text: str) -> None:
    """For text that is already made of `styled` and `one_line` parts."""
    if not wants_json():
        click.echo(text)


def note_styled(text: str) -> None:
    click.echo(text, err=True)


def preview(styled_text: str) -> None:
    """What a person must read before agreeing. Under `--json` it goes to standard error."""
    click.echo(styled_text, err=wants_json())


def field_lines(values: Mapping[str, str | None]) -> list[str]:
    """Aligned labels and their values. Those with no value are left out."""
    given = {label: text for label, text in values.items() if text}
    width = max(map(len, given), default=0)
    hang = "\n" + " " * (width + 4)
    return [
        f"  {styled(label.ljust(width), dim=True)}  " + styled(text).replace("\n", hang)
        for label, text in given.items()
    ]


def fields(values: Mapping[str, str | None]) -> None:
    if not wants_json() and (lines := field_lines(values)):
        click.echo("\n".join(lines))


def diff_text(diff: str) -> str:
    colours = {"+": "green", "-": "red", "@": "cyan"}
    return "\n".join(styled(f"  {line}", fg=colours.get(line[:1])) for line in diff.rstrip().split("\n"))


def next_step(command: str, why: str) -> None:
    say_styled(f"Next: {styled(command, fg='cyan')}  {styled(f'# {why}', dim=True)}")


def commit_text(commit: str | None, branch: str | None = None) -> str:
    return commit[:10] + (f" on the new branch {branch}" if branch else "") if commit else "not committed"


def _print_json(value: Any) -> None:
    click.echo(json.dumps(to_builtins(value), indent=2 if sys.stdout.isatty() else None))


def print_error(message: str, remedy: str, as_json: bool) -> None:
    from apex_refinery.common.redaction import redact

    message, remedy = redact(message), redact(remedy)
    if as_json:
        _print_json({"error": message, "remedy": remedy})
    else:
        click.echo(f"{styled('error:', fg='red', bold=True)} {styled(message)}\n{styled(remedy)}", err=True)
