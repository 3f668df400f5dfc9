"""`apex experiment answer`: list what waits for a person, show one bundle, or answer it."""

from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Any

from apex_refinery.cli import output
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count

if TYPE_CHECKING:
    from apex_refinery.experiments.answers import Answered
    from apex_refinery.experiments.bundles import BundleView


def perform(id: str | None, answers: tuple[str, ...], as_json: bool, flags: dict[str, Any]) -> None:
    from apex_refinery.experiments import bundles

    if id is None or id.startswith("EXP-"):
        _print_list(bundles.open_groups(Path.cwd(), id, output.notify), as_json)
    elif not (answers or flags["comments"]):
        _print_group(bundles.group(Path.cwd(), id, output.notify), as_json)
    else:
        _print_receipt(_submit(id, answers, **flags), as_json)


def _submit(
    id: str, answers: tuple[str, ...], comments: tuple[str, ...], resume: bool, **who: str | None
) -> "Answered":
    from apex_refinery.engine.human_queue.prompts import HumanAnswer
    from apex_refinery.experiments import answers as answering

    said, notes = _by_item(answers), _by_item(comments)
    given = {item: HumanAnswer(said.get(item, ""), notes.get(item, "")) for item in said | notes}
    then = answering.resume_as_started if resume else None
    return answering.answer(Path.cwd(), id, answering.Submission(given, **who), output.notify, then)


def _by_item(pairs: tuple[str, ...]) -> dict[str, str]:
    found = {item: text for item, sign, text in (pair.partition("=") for pair in pairs) if sign}
    if len(found) < len(pairs):
        raise ApexError("An answer names no item, or an item comes twice.", "Write each as `1=approve`.")
    return found


def _print_list(groups: list["BundleView"], as_json: bool) -> None:
    from apex_refinery.cli.tables import print_table

    if as_json:
        output.print_json({"bundles": groups})
    elif groups:
        rows = [{"id": it.id, "experiment": it.experiment, "asks": _place(it)} for it in groups]
        print_table(rows, list(rows[0]))
        output.next_step(f"apex experiment answer {groups[0].id}", "read one")
    else:
        output.say("Nothing waits for an answer.")


def _place(group: "BundleView") -> str:
    assigned = f", for {', '.join(group.assignees)}" if group.assignees else ""
    return f"{group.key}, visit {group.visit}: {group.case}, round {group.round}{assigned}"


def _print_group(group: "BundleView", as_json: bool) -> None:
    if as_json:
        output.print_json(group)
        return
    output.say(f"{group.id}: {_place(group)}", bold=True)
    for item in group.items:
        output.say(f"\n{item.label}: {', '.join(item.options) or 'answer in words'}", fg="cyan")
        output.say(indent(item.prompt, "  | ", lambda line: True))
    output.say(f"\nAnswered by {len(group.answered_by)} of {count(group.voters, 'person', 'people')}.")
    if group.is_open:
        blanks = " ".join(f"{item.label}=ANSWER" for item in group.items)
        output.next_step(f"apex experiment answer {group.id} {blanks}", "answer it")


def _print_receipt(answered: "Answered", as_json: bool) -> None:
    if as_json:
        output.print_json(answered)
        return
    output.say(
        f"Answered {answered.id}." if answered.created else "These answers were counted before.", bold=True
    )
    if answered.voters_needed:
        output.say(f"Consensus needs {count(answered.voters_needed, 'more person', 'more people')}.")
    output.next_step(f"apex experiment status {answered.experiment}", "see how far the run is")
