"""Questions for a person. Without a terminal nothing prompts."""

import sys

import click

from apex_refinery.cli import output
from apex_refinery.common.errors import ApexError, Refusal


def has_terminal() -> bool:
    # A stream that was closed at the start is None.
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def agrees(question: str) -> bool:
    return has_terminal() and click.confirm(output.styled(question), err=True)


def confirm(question: str, flag: str, otherwise: str) -> None:
    if not has_terminal():
        raise ApexError(
            f"{otherwise} There is no terminal to ask on.", f"A person can agree by passing {flag}."
        )
    if not agrees(question):
        raise Refusal(otherwise, "Run it again when you are ready.")
