from pathlib import Path
from typing import Any

import click

from apex_refinery.cli import options, output, questions
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count
from apex_refinery.failures.inbox import intake, mistakes
from apex_refinery.failures.inbox.intake import Captured, CaptureRow
from apex_refinery.failures.inbox.mistakes import MistakePreview


@click.command("capture")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=Path)
@click.option("--inbox", is_flag=True, help="Read nothing new, and go through what waits.")
@click.option("--file", metavar="ID", multiple=True, help="File this capture, or `all`. Repeatable.")
@click.option("--dismiss", metavar="ID", multiple=True, help="Drop this capture, or `all`. Repeatable.")
@click.option("--skill", metavar="NAME", help="Blame this skill for failed tests outside any skill's folder.")
@click.option("--model", metavar="FILE", type=Path, help="Let this file's `runner:` tell corrections.")
@click.option("--yes", is_flag=True, help="File what is found without asking. Its text is printed.")
@options.commit_option
@options.dry_run_option
@output.json_option
def command(paths: tuple[Path, ...], dismiss: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Find corrections and errors in transcripts and test reports.

    PATH is a transcript of Claude Code, Codex or Pi, a JUnit XML report, a test log, or a folder of them.
    With none, this project's own transcripts are read. What is found waits in an untracked inbox until you
    have seen its text and file it as a mistake.
    """
    reads = paths or given["skill"] or given["model"]
    if sum(map(bool, (reads, given["inbox"], given["file"], dismiss))) > 1:
        raise ApexError("Reading, --inbox, --file and --dismiss exclude each other.", "Do one at a time.")
    if dismiss:
        _dismiss(dismiss, given["dry_run"], as_json)
        return
    found = _found(paths, given)
    if not (as_json or given["file"]):
        _print_found(found, given)
    filed = _file(found, given, as_json)
    if as_json:
        output.print_json({**found.as_dict(), "filed": filed, "dry_run": given["dry_run"]})
    elif not given["dry_run"]:
        _print_filed(found, filed)


def _dismiss(ids: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    dismissed = intake.dismiss(Path.cwd(), ids, output.notify, dry_run=dry_run)
    if as_json:
        output.print_json({"dismissed": dismissed, "dry_run": dry_run})
    else:
        output.say(f"{'Would dismiss' if dry_run else 'Dismissed'} {count(len(dismissed), 'capture')}.")


def _found(paths: tuple[Path, ...], given: dict[str, Any]) -> Captured:
    if given["inbox"] or given["file"]:
        return intake.list_inbox(Path.cwd(), output.notify)
    chosen = intake.CaptureOptions(given["skill"], given["model"], given["dry_run"])
    return intake.capture(Path.cwd(), paths, chosen, output.notify)


def _file(found: Captured, given: dict[str, Any], as_json: bool) -> list[MistakePreview]:
    is_offered = (given["yes"] or (questions.has_terminal() and not as_json)) and not given["dry_run"]
    ids = given["file"] or [it.id for it in found.mistakes if it.can_be_filed and is_offered]
    shown = mistakes.show(Path.cwd(), ids, output.notify) if ids else []
    if questions.has_terminal() and not (given["yes"] or given["dry_run"]):
        shown = [it for it in shown if _is_agreed(it)]
    else:
        for it in shown:
            (output.note if as_json else output.say)(f"--- {it.path}\n{it.text}")
        if shown and not (given["yes"] or given["dry_run"]):
            questions.confirm("File this text?", "--yes", "Nothing was filed.")
    if not shown or given["dry_run"]:
        return []
    return mistakes.file_agreed(Path.cwd(), shown, given["commit"], output.notify)


def _is_agreed(shown: MistakePreview) -> bool:
    output.note(f"--- {shown.path}\n{shown.text}")
    choices = click.Choice(["file", "dismiss", "later", "f", "d", "l"], case_sensitive=False)
    question = "Put this text in git? (f)ile, (d)ismiss or (l)ater"
    answer = click.prompt(question, "later", type=choices, show_choices=False, err=True)[0]
    if answer == "d":
        intake.dismiss(Path.cwd(), [shown.capture], output.notify)
    return bool(answer == "f")


def _print_found(found: Captured, given: dict[str, Any]) -> None:
    for row in found.mistakes:
        _print_row(row)
    total = count(len(found.mistakes), "capture")
    if given["inbox"]:
        output.say(f"The inbox holds {total}.", bold=True)
    else:
        kept = "Dry run: nothing was written." if given["dry_run"] else f"{found.added:,} new in the inbox."
        output.say(f"Found {total} in {count(found.files, 'file')}. {kept}", bold=True)


def _print_row(row: CaptureRow) -> None:
    governed = "" if row.can_be_filed or not row.skill else " (not governed here)"
    output.say(f"{row.id}  {row.kind.replace('_', ' ')}  {row.skill or 'no skill'}{governed}", bold=True)
    output.fields({"text": row.text, "place": row.place, "recurs after": row.recurs_after})


def _print_filed(found: Captured, filed: list[MistakePreview]) -> None:
    for it in filed:
        output.say(f"Filed {it.id} ({output.committed(it.commit)}).", fg="green")
    if filed:
        output.next_step("apex status", "see what is due for a proposal")
    elif any(it.can_be_filed for it in found.mistakes) and not questions.has_terminal():
        output.next_step("apex capture --file ID", "see the exact text, and file it")
