from contextlib import suppress
from pathlib import Path

import click

from apex_refinery.cli import output


@click.command("review")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free one]")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@output.json_option
def command(port: int, no_open: bool, as_json: bool) -> None:
    """Read evidence, rate outputs and decide, in a browser.

    It serves this machine only, until Ctrl-C. Whoever has the address can approve in your name.
    """
    import asyncio

    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(port, not (no_open or as_json), as_json))


async def _serve(port: int, opens: bool, as_json: bool) -> None:
    import asyncio
    import threading
    import webbrowser

    from apex_refinery.web.server import serving

    async with serving(Path.cwd(), port, output.notify) as gate:
        if as_json:
            output.print_json({"url": gate.url})
        else:
            output.say_styled(f"Review at {output.styled(gate.url, fg='cyan')}")
            output.note("Keep the address to yourself. Ctrl-C stops the server.")
        if opens:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(gate.ticket_url(),), daemon=True).start()
        await asyncio.Event().wait()
