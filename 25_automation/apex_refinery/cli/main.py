"""The entry point, and the one boundary that tells a user's mistake from a bug."""

import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from apex_refinery import __version__
from apex_refinery.cli.render import output
from apex_refinery.common.errors import ApexError

# Purpose, then command and module. A module defines `NAME_command`, and loads only when that command runs.
COMMANDS = {
    "Set up": {"init": "init", "install": "install", "doctor": "install"},
    "Propose": {"improve-skill": "improve_skill", "plan": "plan", "context": "lookup"},
    "Look": {"status": "status", "list": "lookup", "show": "lookup", "memory": "memory", "why": "lookup"},
    "Validate": {"lint": "lint", "check": "check", "sync": "check", "record": "record", "redact": "redact"},
    "Learn from failure": {"capture": "capture", "retry": "retry", "refine": "refine", "widget": "widget"},
    "Measure": {
        "test": "test",
        "cases": "cases",
        "experiment": "experiment",
        "ablate": "ablate",
        "review": "servers",
        "process": "process",
    },
    "Decide": {
        "prove": "prove",
        "approve": "approval",
        "reject": "approval",
        "promote": "promotion",
        "rollback": "promotion",
    },
    "Serve agents": {"mcp": "servers", "hook": "servers"},
}
_MODULES = {name: module for group in COMMANDS.values() for name, module in group.items()}
_BUG, _INTERRUPTED = 3, 130


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        module = _MODULES.get(cmd_name.replace("_", "-"))
        if module is None:
            from difflib import get_close_matches

            near = get_close_matches(cmd_name, _MODULES, n=1)
            ctx.fail(f"No such command {cmd_name!r}." + (f" Did you mean {near[0]!r}?" if near else ""))
        function = f"{cmd_name.replace('-', '_')}_command"
        command: click.Command = getattr(importlib.import_module(f"apex_refinery.cli.{module}"), function)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for purpose, names in COMMANDS.items():
            rows = [(name.ljust(13), self.get_command(ctx, name).get_short_help_str(70)) for name in names]
            with formatter.section(purpose):
                formatter.write_dl(rows)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "folder", type=click.Path(exists=True, file_okay=False), help="Run as if started there.")
@click.version_option(__version__, message="apex-refinery %(version)s")
def apex(folder: str | None) -> None:
    """Turn a failure of an AI agent's skill into a reviewed, proven, reversible change."""
    if folder:
        os.chdir(folder)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    as_json = "--json" in arguments
    try:
        return int(apex.main(list(arguments), "apex", standalone_mode=False) or 0)
    except ApexError as error:
        output.print_error(error.message, error.remedy, as_json)
        return error.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return ApexError.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "apex"
        output.print_error(error.format_message(), f"See `{command} --help`.", as_json)
        return ApexError.exit_code
    except (click.Abort, KeyboardInterrupt):
        output.print_error("Interrupted.", "Run `apex status` to see where things stand.", as_json)
        return _INTERRUPTED
    except OSError as error:
        remedy = "Check that the path exists, that you may use it and that the disk has room, then rerun."
        output.print_error(f"{error.filename or 'A file'}: {error.strerror or error}.", remedy, as_json)
        return ApexError.exit_code
    except Exception as error:
        import traceback

        output.note(traceback.format_exc())
        output.print_error(f"Apex has a bug: {error!r}", "Please report it, with the trace above.", as_json)
        return _BUG


def main() -> NoReturn:
    # Commands build large, long-lived structures; the default threshold would rescan them constantly.
    gc.set_threshold(500_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
            # A pipe or file would get the legacy code page and CRLF, which garble a report and break a diff.
            if sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ:
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    code = run(sys.argv[1:])
    gc.freeze()  # Skips the last garbage collection on the way out.
    sys.exit(code)
