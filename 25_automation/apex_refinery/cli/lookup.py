"""`apex show`, `list`, `why` and `context`."""

import shlex
from pathlib import Path
from textwrap import indent

import click
from msgspec import to_builtins

from apex_refinery.changes.lookup import ShownItem, context, show
from apex_refinery.changes.proposals.drafts import flags_for
from apex_refinery.cli.render import output
from apex_refinery.cli.render.tables import print_table, record_row, tested_row
from apex_refinery.common import yaml_io
from apex_refinery.common.text import count, one_line
from apex_refinery.repository.record_types import ProposalRecord

_RECORD_COLUMNS = ("id", "action", "status", "date", "summary")
_SKILL_COLUMNS = ("name", "status", "proposals", "cases", "result", "model", "age", "path")
_ACTIONS = {"promote": "promotion", "record": "direct edit", "init": "first record"}


@click.command("show")
@click.argument("id")
@output.json_option
def show_command(id: str) -> None:
    """Show one proposal, change, skill or other item.

    ID may be any part of an id that only one item has, or a skill's name.
    """
    shown = show(Path.cwd(), id, output.notify)
    if output.wants_json():
        output.json_result(shown)
        return
    labels = filter(None, (shown.kind.replace("_", " "), shown.status))
    output.say(f"{shown.id} ({', '.join(labels)})", bold=True)
    if shown.kind == "proposal" and shown.record:
        _print_proposal(shown, ProposalRecord.from_document(shown.record))
        return
    output.fields({"path": shown.path, **shown.about})
    if shown.kind == "experiment":
        output.next_step(f"apex experiment report {shown.id}", "see its results")
        return
    output.say(f"\n{shown.text.rstrip()}")
    if shown.kind == "skill":
        output.say()
        output.next_step(f"apex memory {shlex.quote(str(shown.path))}", "see its history")


def _print_proposal(shown: ShownItem, record: ProposalRecord) -> None:
    subject = record.subject
    links = {"cites": ", ".join(record.adrs), "addresses": ", ".join(record.mistakes)}
    about = {"subject": subject.path or subject.name, "digest": subject.digest, **shown.about}
    output.fields({**about, **links, "supersedes": record.supersedes, "path": shown.path})
    no_test = record.no_regression_test and f"None applies: {record.no_regression_test}"
    sections = {
        "Failure": record.failure,
        "Evidence": "\n".join("- " + text.replace("\n", "\n  ") for text in record.evidence),
        "Root-cause hypothesis": record.root_cause,
        "Patch summary": record.patch_summary,
        "Regression test": record.regression_test or no_test,
        "Verification": "\n".join(f"{number}. {step}" for number, step in enumerate(record.verification, 1)),
    }
    absent = "missing" if record.missing else "not stated"
    for title, text in sections.items():
        output.say(f"\n{title}", bold=True)
        output.say(indent(text or absent, "  "), fg=None if text else "yellow")
    if record.edit and record.edit.diff:
        output.say("\nProposed edit", bold=True)
        output.say_styled(output.diff_text(record.edit.diff))
    output.say(f"\n{record.note}", dim=True)
    _print_next(shown, record)


def _print_next(shown: ShownItem, record: ProposalRecord) -> None:
    target = shlex.quote(record.subject.path or record.subject.name)
    restate = f"apex improve-skill {target} --supersedes {shown.id}"
    if newer := shown.about.get("superseded by"):
        output.next_step(f"apex show {newer}", "see what replaced it")
    elif shown.status in ("promoted", "rejected", "rolled back"):
        command = "why" if shown.status == "promoted" else "memory"
        output.next_step(f"apex {command} {target}", "see the reasons")
    elif "stale" in shown.about:
        output.next_step(restate, "restate it on the skill as it is now")
    elif shown.status == "approved":
        output.next_step(f"apex promote {shown.id}", "apply it")
    elif shown.status == "draft":
        output.next_step(f"{restate} {flags_for(record.missing)}", "add what is missing")
    elif record.edit:
        output.next_step(f"apex experiment run {shown.id}", "see whether the edit helps")
        output.next_step(f"apex approve {shown.id}", "decide on it")
    else:
        output.next_step(f"{restate} --append TEXT", "give it an edit")


@click.command("list")
@click.argument("kind", default="proposals")
@click.option("--skill", metavar="SKILL", help="Only those about this skill.")
@click.option("--status", metavar="STATUS", help="Only those in this state, such as open, draft or stale.")
@output.json_option
def list_command(kind: str, skill: str | None, status: str | None) -> None:
    """List skills, proposals, mistakes, changes or another kind.

    KIND is any kind in the catalog, and is proposals if left out. Records come newest first.
    """
    from apex_refinery.changes.lists import list_items

    listing = list_items(Path.cwd(), kind, output.notify, skill=skill, status=status)
    noun = listing.kind.replace("_", " ")
    output.json_result(listing)
    if listing.items:
        if listing.kind == "skill":
            print_table([tested_row(it) for it in listing.items], _SKILL_COLUMNS)
        else:
            print_table([record_row(it) for it in listing.items], _RECORD_COLUMNS)
        output.say(f"\n{count(len(listing.items), noun)}.")
        if listing.kind == "skill" and not listing.items[0]["status"]:  # There has been no `init`.
            output.next_step("apex cases list NAME", "see its cases")
        else:
            output.next_step(f"apex show {'NAME' if listing.kind == 'skill' else 'ID'}", "see one in full")
    else:
        output.say(f"No {noun}s{' match' if skill or status else ' yet'}.")
        if listing.kind in ("proposal", "mistake"):
            only = " --mistake-only" if listing.kind == "mistake" else ""
            output.next_step(f"apex improve-skill SKILL --failure TEXT{only}", "file one")


@click.command("why")
@click.argument("skill", metavar="SKILL[:LINE]")
@output.json_option
def why_command(skill: str) -> int:
    """Show the failure, the trials and the person behind a skill, or one line of it.

    For a line of another of its files, give that file's path. It exits 1 if the history is broken.
    """
    from apex_refinery.changes.provenance.why import why

    history = why(Path.cwd(), skill, output.notify)
    output.json_result(history)
    title = f"{history.file}:{history.line}" if history.line else f"{history.skill} ({history.path})"
    output.say(title, bold=True)
    if history.text is not None:
        output.say(f"  {history.text}", fg="cyan")
    if history.label:
        output.say(one_line(str(history.label)))
    if history.note:
        output.say(history.note, fg="yellow")
    for entry in history.chain:
        marks = "".join(f", {it}" for it in (entry.undone, "OVERRIDE" * entry.is_override) if it)
        output.say(f"\n{entry.at[:10]} {_ACTIONS.get(entry.action, entry.action)}{marks}", bold=True)
        facts = {
            label: "\n".join(one_line(it, 300) for it in text.split("\n")[:8])
            for label, text in entry.facts.items()
        }
        output.fields({**facts, "change": entry.change + (f", by {entry.author}" if entry.author else "")})
        for problem in entry.problems:
            output.say(f"  Broken: {problem}.", fg="red")
    return int(any(entry.problems for entry in history.chain))


@click.command("context")
@click.argument("target", required=False)
@click.option("--persona", metavar="NAME", help="Who will read it. [default: context.persona]")
@click.option("--task", metavar="TEXT", help="What they are about to do. It picks the related skills.")
@click.option("--budget", type=click.IntRange(500), metavar="N", help="Characters. [default: context.budget]")
@output.json_option
def context_command(target: str | None, persona: str | None, task: str | None, budget: int | None) -> None:
    """Print what an agent should read before it proposes a change.

    The skill, its memory and proposals, the protocol, the active ADRs and related skills, most trusted first.
    """
    typed = target and target.removeprefix("target=")
    packet = context(Path.cwd(), typed, output.notify, persona=persona, task=task, budget=budget)
    output.json_result(packet)
    if not output.wants_json():
        output.say(yaml_io.dump(to_builtins(packet)).rstrip())
