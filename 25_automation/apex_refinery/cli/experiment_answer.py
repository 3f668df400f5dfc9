"""`apex experiment answer`: list what waits for a person, show one bundle, or answer it."""

from pathlib import Path
from textwrap import indent

from apex_refinery.cli.render import output
from apex_refinery.cli.tables import print_table
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count
from apex_refinery.engine.human_queue.prompts import HumanAnswer
from apex_refinery.experiments import bundles
from apex_refinery.experiments.answers import Answered, Submission, answer, resume_as_started
from apex_refinery.experiments.bundles import BundleView


def list_show_or_answer(
    id: str | None, answers: tuple[str, ...], comments: tuple[str, ...], resume: bool, **who: str | None
) -> None:
    if id is None or id.startswith("EXP-"):
        _print_list(bundles.open_groups(Path.cwd(), id, output.notify))
    elif not (answers or comments):
        _print_bundle(bundles.group(Path.cwd(), id, output.notify))
    else:
        said, notes = _by_item(answers), _by_item(comments)
        given = {item: HumanAnswer(said.get(item, ""), notes.get(item, "")) for item in said | notes}
        then = resume_as_started if resume else None
        _print_receipt(answer(Path.cwd(), id, Submission(given, **who), output.notify, then))


def _by_item(pairs: tuple[str, ...]) -> dict[str, str]:
    found = {item: text for item, sign, text in (pair.partition("=") for pair in pairs) if sign}
    if len(found) < len(pairs):
        raise ApexError("An answer names no item, or an item comes twice.", "Write each as `1=approve`.")
    return found


def _print_list(waiting: list[BundleView]) -> None:
    output.json_result({"bundles": waiting})
    if waiting:
        print_table([{"id": it.id, "experiment": it.experiment, "asks": _place(it)} for it in waiting])
        output.next_step(f"apex experiment answer {waiting[0].id}", "read one")
    else:
        output.say("Nothing waits for an answer.")


def _place(bundle: BundleView) -> str:
    assigned = f", for {', '.join(bundle.assignees)}" if bundle.assignees else ""
    return f"{bundle.key}, visit {bundle.visit}: {bundle.case}, round {bundle.round}{assigned}"


def _print_bundle(bundle: BundleView) -> None:
    output.json_result(bundle)
    output.say(f"{bundle.id}: {_place(bundle)}", bold=True)
    for item in bundle.items:
        output.say(f"\n{item.label}: {', '.join(item.options) or 'answer in words'}", fg="cyan")
        output.say(indent(item.prompt, "  | ", lambda line: True))
    output.say(f"\nAnswered by {len(bundle.answered_by)} of {count(bundle.voters, 'person', 'people')}.")
    if bundle.is_open:
        blanks = " ".join(f"{item.label}=ANSWER" for item in bundle.items)
        output.next_step(f"apex experiment answer {bundle.id} {blanks}", "answer it")


def _print_receipt(answered: Answered) -> None:
    output.json_result(answered)
    said = f"Answered {answered.id}." if answered.created else "These answers were counted before."
    output.say(said, bold=True)
    if answered.voters_needed:
        output.say(f"Consensus needs {count(answered.voters_needed, 'more person', 'more people')}.")
    output.next_step(f"apex experiment status {answered.experiment}", "see how far the run is")
