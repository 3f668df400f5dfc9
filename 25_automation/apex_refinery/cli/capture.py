from pathlib import Path
from typing import Any

import click

from apex_refinery.cli import questions
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count, one_line
from apex_refinery.failures.inbox import intake, mistakes
from apex_refinery.failures.inbox.intake import Captured
from apex_refinery.failures.inbox.mistakes import MistakePreview


@click.command("capture")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=Path)
@click.option("--inbox", is_flag=True, help="Read nothing new, and go through the inbox.")
@click.option("--file", metavar="ID", multiple=True, help="File this capture, or `all`. Repeatable.")
@click.option("--dismiss", metavar="ID", multiple=True, help="Drop this capture, or `all`. Repeatable.")
@click.option("--doubtful", is_flag=True, help="Also list the turns that may be corrections.")
@click.option("--keep", metavar="ID", multiple=True, help="Put this doubtful turn in the inbox. Repeatable.")
@click.option("--skip", metavar="ID", multiple=True, help="Drop this doubtful turn, or `all`. Repeatable.")
@click.option("--skill", metavar="NAME", help="Blame this skill for failed tests outside any skill's folder.")
@click.option("--model", metavar="FILE", type=Path, help="Find corrections with this file's `runner:`.")
@click.option("--yes", is_flag=True, help="File what is found without asking. Its text is printed.")
@options.commit_option
@options.dry_run_option
@output.json_option
def capture_command(paths: tuple[Path, ...], dismiss: tuple[str, ...], **given: Any) -> None:
    """Find corrections and errors in transcripts and test reports.

    PATH is a transcript of Claude Code, Codex or Pi, a JUnit XML report, a test log, or a folder of them.
    With none, this project's own transcripts are read. What is found waits in an untracked inbox until you
    have seen its text and file it as a mistake.
    """
    reads, dry_run = paths or given["skill"] or given["model"] or given["doubtful"], given["dry_run"]
    sorts = given["keep"] or given["skip"]
    if sum(map(bool, (reads, sorts, given["inbox"], given["file"], dismiss))) > 1:
        message = "Reading, sorting turns, --inbox, --file and --dismiss exclude each other."
        raise ApexError(message, "Do one at a time.")
    if sorts:
        _sort(given["keep"], given["skip"], dry_run)
        return
    if dismiss:
        dismissed = intake.dismiss(Path.cwd(), dismiss, output.notify, dry_run=dry_run)
        output.json_result({"dismissed": dismissed, "dry_run": dry_run})
        output.say(f"{'Would dismiss' if dry_run else 'Dismissed'} {count(len(dismissed), 'capture')}.")
        return
    found = _found(paths, given)
    if not given["file"]:
        _print_found(found, given)
    filed = _file(found, given)
    output.json_result(found, filed=filed, dry_run=dry_run)
    if not dry_run:
        _print_filed(found, filed)


def _sort(keep: tuple[str, ...], skip: tuple[str, ...], dry_run: bool) -> None:
    done = intake.sort_turns(Path.cwd(), keep, skip, output.notify, dry_run=dry_run)
    output.json_result(done, dry_run=dry_run)
    kept, skipped = ("Would keep", "skip") if dry_run else ("Kept", "skipped")
    output.say(f"{kept} {count(len(done.kept), 'turn')}, and {skipped} {len(done.skipped):,}.")
    if done.kept and not dry_run:
        output.next_step("apex capture --inbox", "file or dismiss what was kept")


def _found(paths: tuple[Path, ...], given: dict[str, Any]) -> Captured:
    if given["inbox"] or given["file"]:
        return intake.list_inbox(Path.cwd(), output.notify)
    chosen = intake.CaptureOptions(given["skill"], given["model"], given["dry_run"], given["doubtful"])
    return intake.capture(Path.cwd(), paths, chosen, output.notify)


def _file(found: Captured, given: dict[str, Any]) -> list[MistakePreview]:
    must_ask = not (given["yes"] or given["dry_run"])
    is_interactive = questions.has_terminal() and not output.wants_json()
    is_offered = (given["yes"] or is_interactive) and not given["dry_run"]
    ids = given["file"] or [it.id for it in found.mistakes if it.can_be_filed and is_offered]
    shown = mistakes.show(Path.cwd(), ids, output.notify) if ids else []
    if must_ask and questions.has_terminal():
        shown = [it for it in shown if _is_agreed(it)]
    else:
        for it in shown:
            output.preview(output.styled(f"--- {it.path}\n{it.text}"))
        if shown and must_ask:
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
        governed = "" if row.can_be_filed or not row.skill else " (not governed here)"
        output.say(f"{row.id}  {row.kind.replace('_', ' ')}  {row.skill or 'no skill'}{governed}", bold=True)
        output.fields({"text": row.text, "place": row.place, "recurs after": row.recurs_after})
        if row.predates:
            output.say(
                f"  The copy that ran predates the fix {row.predates}. `apex doctor` names old copies."
            )
    for turn in found.doubtful:
        output.say(f"{turn.id}  doubtful  {turn.skill}", bold=True)
        output.fields({"after": turn.after and one_line(turn.after), "text": turn.text})
    total = count(len(found.mistakes), "capture")
    if given["inbox"]:
        output.say(f"The inbox holds {total}.", bold=True)
    else:
        kept = "Dry run: nothing was written." if given["dry_run"] else f"{found.added:,} new in the inbox."
        output.say(f"Found {total} in {count(found.files, 'file')}. {kept}", bold=True)


def _print_filed(found: Captured, filed: list[MistakePreview]) -> None:
    if found.doubtful:
        more = f"; {found.more_doubtful:,} more wait" if found.more_doubtful else ""
        output.next_step("apex capture --keep ID --skip all", f"sort the doubtful turns{more}")
    for it in filed:
        output.say(f"Filed {it.id} ({output.commit_text(it.commit)}).", fg="green")
    if filed:
        output.next_step("apex status", "see what is due for a proposal")
    elif any(it.can_be_filed for it in found.mistakes) and not questions.has_terminal():
        output.next_step("apex capture --file ID", "see the exact text, and file it")
