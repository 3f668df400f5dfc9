"""Printing. Text from users and skills passes through here, and never reaches a terminal raw."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click
from msgspec import to_builtins

from apex_refinery.common.text import visible

if TYPE_CHECKING:
    from apex_refinery.repository.record_types import ManifestVersion

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def say(text: str = "", **style: Any) -> None:
    click.echo(styled(text, **style))


def styled(text: str, **style: Any) -> str:
    return click.style(visible(text), **style) if style else visible(text)


def note(text: str) -> None:
    """Progress and asides go to standard error, so that `--json` output stays one object."""
    click.echo(styled(text), err=True)


def notify(text: str) -> None:
    """Once in a command, which may open the repository several times."""
    context = click.get_current_context(silent=True)
    said = context.meta.setdefault("notes", set()) if context else set()
    if text not in said:
        said.add(text)
        note(f"note: {text}")


def say_styled(text: str) -> None:
    """For text that is already made of `styled` and `one_line` parts."""
    click.echo(text)


def note_styled(text: str) -> None:
    click.echo(text, err=True)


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
    for line in field_lines(values):
        click.echo(line)


def next_step(command: str, why: str) -> None:
    click.echo(f"Next: {styled(command, fg='cyan')}  {styled(f'# {why}', dim=True)}")


def committed(commit: str | None, branch: str | None = None) -> str:
    return commit[:10] + (f" on the new branch {branch}" if branch else "") if commit else "not committed"


def rewritten(paths: Iterable[str], manifests: Iterable["ManifestVersion"]) -> str:
    rises = {it.path: f" ({it.before} to {it.after})" for it in manifests}
    return "\n".join(path + rises.get(path, "") for path in paths)


def print_json(value: Any) -> None:
    click.echo(json.dumps(to_builtins(value), indent=2 if sys.stdout.isatty() else None))


def failure(message: str, remedy: str, as_json: bool) -> None:
    from apex_refinery.common.redaction import redact

    message, remedy = redact(message), redact(remedy)
    if as_json:
        print_json({"error": message, "remedy": remedy})
    else:
        click.echo(f"{styled('error:', fg='red', bold=True)} {styled(message)}\n{styled(remedy)}", err=True)
