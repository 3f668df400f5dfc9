import shlex
from pathlib import Path

import click

from apex_refinery.changes.lookup import SubjectMemory, memory
from apex_refinery.cli.inputs import options
from apex_refinery.cli.render import output
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count, one_line
from apex_refinery.failures.memory.lessons import Lesson, SavedLesson, save
from apex_refinery.failures.memory.search import DEFAULT_LIMIT, SearchResult, search


@click.command("memory")
@click.argument("skill", required=False)
@options.text_option("--search", "query", help="Rank the memory of SKILL, or all memory, by these words.")
@click.option("--limit", metavar="N", default=DEFAULT_LIMIT, show_default=True, help="The most results.")
@click.option("--save", "title", metavar="TITLE", help="Save a lesson about SKILL, or the repository.")
@options.text_option("--what", help="The lesson: what happened, or was done.")
@options.text_option("--why", help="Its cause.")
@options.text_option("--where", help="The files or parts concerned.")
@options.text_option("--learned", help="What to do next time.")
@click.option("--local", is_flag=True, help="Keep the lesson untracked, in this working tree only.")
@options.commit_option
@output.json_option
def memory_command(
    skill: str | None,
    query: str | None,
    limit: int,
    title: str | None,
    local: bool,
    commit: bool | None,
    **parts: str | None,
) -> None:
    """Show a skill's memory, search all memory, or save a lesson."""
    if query is not None and title is not None:
        raise ApexError("--search and --save do not go together.", "Run them one after the other.")
    if title is None and (local or any(parts.values())):
        raise ApexError("The lesson has no title.", "Add --save TITLE.")
    if title is not None:
        inputs = options.InputReader()
        lesson = Lesson(title, **{name: inputs.literal(text or "") for name, text in parts.items()})
        _print_saved(save(Path.cwd(), lesson, output.notify, skill=skill, commit=commit, local=local))
    elif query is not None:
        _print_found(search(Path.cwd(), query, output.notify, skill=skill, limit=limit))
    elif skill is not None:
        _print_memory(memory(Path.cwd(), skill, output.notify), skill)
    else:
        raise ApexError("Nothing is asked for.", "Name a skill, or pass --search TEXT or --save TITLE.")


def _print_memory(remembered: SubjectMemory, typed: str) -> None:
    output.json_result(remembered)
    where = f" ({remembered.path})" if remembered.path else ""
    output.say(f"Memory of {remembered.skill}{where}", bold=True)
    for entry in remembered.entries:
        output.say(f"\n{entry.date}  {entry.kind} {entry.id}", fg="cyan")
        output.fields({label.lower(): text for label, text in entry.notes.items()})
    if remembered.entries:
        output.say()
        output.next_step(f"apex show {remembered.entries[0].id}", "see the newest in full")
    else:
        output.say("Nothing has been filed about it.")
        output.next_step(f"apex improve-skill {shlex.quote(typed)} --failure TEXT", "when it lets you down")


def _print_found(found: SearchResult) -> None:
    output.json_result(found)
    shown = f", the best {len(found.hits)} shown" if found.total > len(found.hits) else ""
    output.say(f"{count(found.total, 'match', 'matches')} in memory{shown}.", bold=True)
    for hit in found.hits:
        output.say(f"\n{hit.date}  {hit.kind} {hit.id}" + (" (untracked)" if hit.local else ""), fg="cyan")
        notes = {label.lower(): one_line(text, 300) for label, text in hit.notes.items()}
        output.fields({"about": hit.skill and one_line(hit.skill), **notes})


def _print_saved(saved: SavedLesson) -> None:
    output.json_result(saved)
    output.say(f"{'Saved' if saved.created else 'Already saved as'} {saved.id}.", fg="green", bold=True)
    if saved.local:
        output.say("It is untracked: `apex memory --search` finds it here, and git does not carry it.")
    elif saved.created:
        output.fields({"record": saved.path, "commit": output.commit_text(saved.commit, saved.branch)})
