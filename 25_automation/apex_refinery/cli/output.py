"""Printing. Text from users and skills passes through here, and never reaches a terminal raw."""

import json
from collections.abc import Iterable
from typing import Any

import click

from apex_refinery.base.text import visible

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def say(text: str = "", **style: Any) -> None:
    click.echo(styled(text, **style))


def styled(text: str, **style: Any) -> str:
    return click.style(visible(text), **style) if style else visible(text)


def note(text: str) -> None:
    """Progress and asides go to standard error, so that `--json` output stays one object."""
    click.echo(styled(text), err=True)


def notes(texts: Iterable[str]) -> None:
    for text in texts:
        note(f"note: {text}")


def print_json(value: Any) -> None:
    click.echo(json.dumps(plain(value), indent=2))


def plain(value: Any) -> Any:
    """Typed results as the dictionaries and lists that JSON holds."""
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def failure(message: str, remedy: str, as_json: bool) -> None:
    from apex_refinery.base.redaction import redact

    message, remedy = redact(message), redact(remedy)
    if as_json:
        print_json({"error": message, "remedy": remedy})
    else:
        click.echo(f"{styled('error:', fg='red', bold=True)} {styled(message)}\n{styled(remedy)}", err=True)
