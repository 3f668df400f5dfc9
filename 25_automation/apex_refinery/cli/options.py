"""Options and input that several commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.text import decode

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

commit_option = click.option(
    "--commit/--no-commit", default=None, help="Whether to commit what is written. [default: commit.auto]"
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show what would be written, and write nothing."
)


def together(*options: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def text_option(*names: str, help: str, multiple: bool = False) -> Decorator:
    return click.option(*names, metavar="TEXT", multiple=multiple, help=help)


# The second spellings are the parameter names of Pi's `skill_refinement_plan`.
proposal_options = together(
    text_option("--failure", help="What went wrong."),
    text_option("--evidence", multiple=True, help="A quote or output that shows it. Repeatable."),
    text_option("--root-cause", "--root-cause-hypothesis", "root_cause", help="Why you think it happened."),
    text_option("--patch-summary", help="The change that would have prevented it."),
    text_option("--regression-test", help="How to tell that it does not happen again."),
    text_option("--no-regression-test", help="The reason why no regression test applies."),
    text_option("--verify", "--verification-step", "verify", multiple=True, help="A step. Repeatable."),
    click.option("--failure-file", metavar="FILE", help="Read the failure from a file."),
    click.option(
        "--evidence-file", metavar="FILE", multiple=True, help="Read evidence from a file. Repeatable."
    ),
    click.option("--from-junit", metavar="FILE", help="Take the failed tests of a JUnit XML report."),
    click.option(
        "--input", "input_file", metavar="FILE", help="Read these fields from YAML or JSON. Flags win."
    ),
)


class Inputs:
    """Reads what options name. `-` is standard input, which only one of them can have."""

    def __init__(self) -> None:
        self._has_read_stdin = False

    def data(self, name: str, limit: int = limits.INPUT_BYTES) -> bytes:
        if name != "-":
            with Path(name).open("rb") as file:
                data = file.read(limit + 1)
        elif self._has_read_stdin:
            raise ApexError(
                "Two options ask for standard input.", "Give one of them a file or the text itself."
            )
        else:
            self._has_read_stdin, data = True, sys.stdin.buffer.read(limit + 1)
        if len(data) > limit:
            raise ApexError(
                f"{shown(name)} is larger than {limit:,} bytes.", "Give only the part that matters."
            )
        return data

    def text(self, name: str) -> str:
        try:
            return decode(self.data(name))
        except Unreadable as error:
            raise ApexError(f"{shown(name)}: {error}.", "Save it as UTF-8, then rerun.") from None

    def literal(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return [self.literal(item) for item in value]
        return self.text("-") if value == "-" else value


def shown(name: str) -> str:
    return "Standard input" if name == "-" else name
