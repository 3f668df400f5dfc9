"""`apex review`, `mcp` and `hook`. Each imports what it serves only when it runs."""

import threading
from contextlib import suppress
from pathlib import Path

import click

from apex_refinery.cli.render import output


@click.command("review")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free one]")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@output.json_option
def review_command(port: int, no_open: bool) -> None:
    """Read evidence, rate outputs and decide, in a browser.

    It serves this machine only, until Ctrl-C. Whoever has the address can approve in your name.
    """
    import asyncio

    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(port, not (no_open or output.wants_json())))


async def _serve(port: int, opens_browser: bool) -> None:
    import asyncio
    import webbrowser

    from apex_refinery.web.server import serving

    async with serving(Path.cwd(), port, output.notify) as guard:
        output.json_result({"url": guard.url})
        output.say_styled(f"Review at {output.styled(guard.url, fg='cyan')}")
        if not output.wants_json():
            output.note("Keep the address to yourself. Ctrl-C stops the server.")
        if opens_browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(guard.ticket_url(),), daemon=True).start()
        await asyncio.Event().wait()


@click.command("mcp")
@click.option(
    "--tools",
    "groups",
    metavar="GROUPS",
    multiple=True,
    help="Serve only these groups, such as overview,proposals. auto: those in use here. [default: all]",
)
@output.json_option
def mcp_command(groups: tuple[str, ...]) -> None:
    """Serve Apex's operations to an agent, as MCP tools over stdio.

    No tool approves, and runs stay within `agents` in apex.yaml. --json lists the tools and serves nothing.
    """
    from apex_refinery.mcp.groups import chosen_groups

    chosen = chosen_groups(groups, Path.cwd())
    if output.wants_json():
        from apex_refinery.mcp.tools import all_tools

        tools = all_tools(chosen).values()
        rows = [{"name": it.name, "description": it.description, **it.effects.as_dict()} for it in tools]
        output.json_result({"tools": rows, "groups": chosen})
        return
    from apex_refinery.mcp.server import serve

    serve(Path.cwd(), chosen)


@click.command("hook")
@output.json_option
def hook_command() -> None:
    """Answer an agent's hook, whose payload comes on standard input.

    It captures corrections and errors, reminds the agent of a skill's memory, and answers a failed
    sub-agent. It never commits, and always exits with 0. `apex install` sets it up.
    """
    from apex_refinery.cli.hook.main import serve

    if not serve():
        output.json_result({})
