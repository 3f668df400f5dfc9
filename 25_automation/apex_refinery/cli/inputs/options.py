"""Options and input that several commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError, Unreadable
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import decode

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_Options = TypeVar("_Options", bound=Struct)

yes_option = click.option("--yes", is_flag=True, help="Do not ask.")
commit_option = click.option(
    "--commit/--no-commit", default=None, help="Whether to commit what is written. [default: commit.auto]"
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would be written. Write nothing.")


def take(options: type[_Options], flags: dict[str, Any]) -> _Options:
    """Build `options` from the flags of the same names, and remove those from `flags`."""
    return options(**{name: flags.pop(name) for name in options.__struct_fields__ if name in flags})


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
    text_option(
        "--verify", "--verification-step", "verify", multiple=True, help="A check to make. Repeatable."
    ),
    click.option("--failure-file", metavar="FILE", help="Read the failure from a file."),
    click.option("--evidence-file", metavar="FILE", multiple=True, help="A file of evidence. Repeatable."),
    click.option("--from-junit", metavar="FILE", help="Take the failed tests of a JUnit XML report."),
    click.option("--input", "input_file", metavar="FILE", help="These fields as YAML or JSON. Flags win."),
)


class InputReader:
    """Reads the files that options name. `-` is standard input, which only one option can read."""

    def __init__(self) -> None:
        self._has_read_stdin = False

    def data(self, name: str, limit: int = limits.INPUT_BYTES) -> bytes:
        if name != "-":
            with Path(name).open("rb") as file:
                data = file.read(limit + 1)
        elif self._has_read_stdin:
            raise ApexError("Two options ask for standard input.", "Give one of them a file or text.")
        else:
            self._has_read_stdin, data = True, sys.stdin.buffer.read(limit + 1)
        if len(data) > limit:
            raise ApexError(
                f"{source_name(name)} is larger than {limit:,} bytes.", "Give only the part that matters."
            )
        return data

    def text(self, name: str) -> str:
        try:
            return decode(self.data(name))
        except Unreadable as error:
            raise ApexError(f"{source_name(name)}: {error}.", "Save it as UTF-8, then rerun.") from None

    def literal(self, value: Any) -> Any:
        """An option's own text, or standard input if that is `-`."""
        if isinstance(value, tuple):
            return [self.literal(item) for item in value]
        return self.text("-") if value == "-" else value


def source_name(name: str) -> str:
    return "Standard input" if name == "-" else name
