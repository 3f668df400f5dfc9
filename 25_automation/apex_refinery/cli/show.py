import shlex
from pathlib import Path
from textwrap import indent

import click

from apex_refinery.changes.lookup import ShownItem, show
from apex_refinery.changes.proposals.drafts import flags_for
from apex_refinery.cli import output
from apex_refinery.repository.record_types import ProposalRecord


@click.command("show")
@click.argument("id")
@output.json_option
def command(id: str, as_json: bool) -> None:
    """Show one proposal, change, skill or other item.

    ID may be any part of an id that only one item has, or a skill's name.
    """
    shown = show(Path.cwd(), id, output.notify)
    if as_json:
        output.print_json(shown)
        return
    output.say(
        f"{shown.id} ({', '.join(filter(None, (shown.kind.replace('_', ' '), shown.status)))})", bold=True
    )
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
    for title, text in sections.items():
        output.say(f"\n{title}", bold=True)
        output.say(indent(text or "missing", "  "), fg=None if text else "yellow")
    if record.edit:
        output.say("\nProposed edit", bold=True)
        for line in record.edit.diff.rstrip().split("\n"):
            output.say(f"  {line}", fg={"+": "green", "-": "red", "@": "cyan"}.get(line[:1]))
    output.say(f"\n{record.note}", dim=True)
    _print_next(shown, record)


def _print_next(shown: ShownItem, record: ProposalRecord) -> None:
    target = shlex.quote(record.subject.path or record.subject.name)
    restate = f"apex improve-skill {target} --supersedes {shown.id}"
    if newer := shown.about.get("superseded by"):
        output.next_step(f"apex show {newer}", "see what replaced it")
    elif shown.status in ("promoted", "rejected", "rolled back"):
        output.next_step(
            f"apex {'why' if shown.status == 'promoted' else 'memory'} {target}", "see the reasons"
        )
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
