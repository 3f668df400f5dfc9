"""Which commands, and which MCP tools that write, have no step in `scale.py`."""

from collections.abc import Iterator

import click

from scale_steps import STEPS

LEFT_OUT = {
    "stop_skill_eval_run": "It only signals a job of the same server.",
    "stop_refinement": "It only signals a job of the same server.",
    "promote_process_experiment_winner": "It finds one result, and then does what `promote_proposal` does.",
}


def gaps() -> list[str]:
    """A sentence for each that has neither a step nor a reason, and for each reason that is not needed."""
    # Here, because the process that starts the steps must stay small.
    from apex_refinery.cli.main import apex
    from apex_refinery.mcp.tools import all_tools

    tools = all_tools()
    called = {tools[name].function for step in STEPS for name in step.tools}
    missing = {name for name, it in tools.items() if not it.effects.read_only and it.function not in called}
    missing |= {
        it for it in _commands(apex) if not any(f"{step.command} ".startswith(f"{it} ") for step in STEPS)
    }
    return [
        *(f"`{name}` has no step, and no reason in LEFT_OUT." for name in sorted(missing - LEFT_OUT.keys())),
        *(f"`{name}` needs no row in LEFT_OUT." for name in sorted(LEFT_OUT.keys() - missing)),
    ]


def _commands(group: click.Group) -> Iterator[str]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from (
            (f"{name} {it}" for it in _commands(command)) if isinstance(command, click.Group) else [name]
        )
