import click

from apex_refinery.cli import output
from apex_refinery.cli.hook.main import serve


@click.command("hook")
@output.json_option
def command(as_json: bool) -> None:
    """Answer an agent's hook, whose payload comes on standard input.

    It captures corrections and errors, feeds a skill's memory back, and answers a failed sub-agent. It never
    commits, and always exits with 0. `apex install` wires it up.
    """
    if not serve() and as_json:
        output.print_json({})
