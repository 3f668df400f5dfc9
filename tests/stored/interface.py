"""What scripts and agents may rely on, one promise to a line."""

from pathlib import Path

import click

from apex_refinery.checks import rules
from apex_refinery.checks.lint import rules as lint_rules
from apex_refinery.cli.main import apex

PROMISED = Path(__file__).with_name("interface.txt")
# The keys of these objects are data, such as paths and names.
_BY_NAME = ("variants",)


def offered():
    from apex_refinery.mcp.tools import all_tools

    yield from _of_command("apex", apex)
    yield from (f"check rule {name}" for name in rules.RULES)
    yield from (f"lint rule {name}" for name in lint_rules.RULES)
    for name, tool in all_tools().items():
        yield f"tool {name}"
        yield from (f"tool {name} takes {key}" for key in tool.input_schema["properties"])
        yield from (f"tool {name} returns {key}" for key in tool.output_schema["properties"])


def printed(answers):
    """The keys of each `--json` object, and of the rows in it."""
    for arguments, answer in answers:
        is_group = isinstance(apex.get_command(click.Context(apex), arguments[0]), click.Group)
        name = " ".join(arguments[: 1 + is_group])
        for key, value in answer.items():
            yield f"apex {name} prints {key}"
            rows = list(value.values()) if key in _BY_NAME and isinstance(value, dict) else value
            for row in rows if isinstance(rows, list) else ():
                yield from (
                    f"apex {name} prints {key}[].{it}" for it in (row if isinstance(row, dict) else ())
                )


def _of_command(name, command):
    yield name
    context = click.Context(command)
    for position, parameter in enumerate(command.params, 1):
        is_flag = getattr(parameter, "is_flag", False)
        is_argument = isinstance(parameter, click.Argument)
        for word in [f"argument {position}"] if is_argument else parameter.opts + parameter.secondary_opts:
            yield f"{name} {word}" + " VALUE" * (not is_flag and not is_argument)
            yield from (f"{name} {word} {choice}" for choice in getattr(parameter.type, "choices", ()))
    for word in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _of_command(f"{name} {word}", command.get_command(context, word))
