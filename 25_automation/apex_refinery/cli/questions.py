"""Questions for a person. Without a terminal nothing prompts."""

import sys

import click

from apex_refinery.cli.render import output
from apex_refinery.common.errors import ApexError, Refusal


def has_terminal() -> bool:
    # A stream that was closed at the start is None.
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def agrees(question: str) -> bool:
    return has_terminal() and click.confirm(output.styled(question), err=True)


def require_terminal(flag: str, otherwise: str) -> None:
    if not has_terminal():
        remedy = f"A person can agree by passing {flag}."
        raise ApexError(f"{otherwise} There is no terminal to ask on.", remedy)


def confirm(question: str, flag: str, otherwise: str) -> None:
    require_terminal(flag, otherwise)
    if not agrees(question):
        raise Refusal(otherwise, "Run it again when you are ready.")
