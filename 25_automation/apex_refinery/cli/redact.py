from pathlib import Path

import click

from apex_refinery.changes.redaction import redact
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output

_HISTORY = "Git history, and every clone, still holds the text. If it was a secret, revoke it."


@click.command("redact")
@click.argument("id")
@click.option("--reason", metavar="TEXT", required=True, help="Why. Do not repeat the private text.")
@options.text_option("--text", multiple=True, help="Only this text, or - for standard input. Repeatable.")
@options.commit_option
@options.dry_run_option
@output.json_option
def redact_command(id: str, reason: str, text: tuple[str, ...], commit: bool | None, dry_run: bool) -> None:
    """Replace private text in a record with a redaction marker."""
    texts = [it.strip("\n") for it in options.InputReader().literal(text)]
    done = redact(Path.cwd(), id, reason, output.notify, texts=texts, commit=commit, dry_run=dry_run)
    output.json_result(done, dry_run=dry_run, warning=_HISTORY)
    if done.id is None:
        output.say(f"{id} has no text left to redact.", bold=True)
    else:
        output.say(f"Dry run: would redact {id}." if dry_run else f"Redacted {id} as {done.id}.", bold=True)
        committed = None if dry_run else output.commit_text(done.commit, done.branch)
        output.fields({"files": "\n".join(done.files), "commit": committed})
    if kept := " and ".join(done.kept).replace("_", " "):
        output.say(f"Its {kept} stayed. Name private text there with --text.")
    for path in done.stays_in:
        output.say(f"{path} holds some of the text too, and redact cannot take it out there.", fg="yellow")
    output.say(_HISTORY, fg="yellow")
    for other in done.also_in:
        output.next_step(f"apex redact {other} --reason TEXT", "it holds some of the same text")
