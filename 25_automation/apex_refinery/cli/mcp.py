from pathlib import Path

import click

from apex_refinery.cli import output


@click.command("mcp")
@output.json_option
def command(as_json: bool) -> None:
    """Serve these operations to an agent, as MCP tools over stdio.

    No tool approves, and runs stay within `agents` in apex.yaml. --json lists the tools and serves nothing.
    """
    if as_json:
        from apex_refinery.mcp.tools import all_tools

        rows = [
            {"name": it.name, "description": it.description, **it.effects.as_dict()}
            for it in all_tools().values()
        ]
        output.print_json({"tools": rows})
        return
    from apex_refinery.mcp.server import serve

    serve(Path.cwd())
