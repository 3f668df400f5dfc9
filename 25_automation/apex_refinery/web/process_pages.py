"""Processes, and the bundles of prompts that their runs wait on."""

from apex_refinery.base import limits
from apex_refinery.base.errors import ApexError
from apex_refinery.experiments import answering, bundles
from apex_refinery.experiments.figures import usage_text
from apex_refinery.experiments.processes.overview import overview
from apex_refinery.trials.waiting.prompts import Answer
from apex_refinery.web.graphs import drawing
from apex_refinery.web.visit import Page, Redirect, Visit, status_of


def process(visit: Visit) -> Page:
    shown = overview(visit.folder, visit.field("path"), visit.notify)
    graph = drawing(shown.graph) if shown.graph else None
    return visit.page("process", shown=shown, graph=graph, spent=usage_text(shown.recent.usage))


def bundle(visit: Visit, refusal: ApexError | None = None) -> Page:
    return visit.page(
        "bundle",
        status_of(refusal) if refusal else 200,
        group=bundles.group(visit.folder, visit.field("id"), visit.notify),
        limit=limits.ANSWER_CHARACTERS,
        refusal=refusal,
        typed=visit.fields if refusal else {},
    )


def answer(visit: Visit) -> Page | Redirect:
    """A form that is sent twice counts once, because a person has one say on a bundle."""
    submission = answering.Submission(_answers(visit), visit.fields.get("by"))
    try:
        answered = answering.answer(visit.folder, visit.field("id"), submission, visit.notify)
    except ApexError as refusal:
        return bundle(visit, refusal)
    visit.notify("Your answers are kept." + " The run goes on." * answered.resumed)
    others = [
        it
        for it in bundles.open_groups(visit.folder, answered.experiment, visit.notify)
        if it.id != answered.id
    ]
    return (
        visit.redirect("bundles", others[0].id)
        if others
        else visit.redirect("experiments", answered.experiment)
    )


def _answers(visit: Visit) -> dict[str, Answer]:
    labels = (name.removeprefix("answer-") for name in visit.fields if name.startswith("answer-"))
    return {it: Answer(visit.fields[f"answer-{it}"], visit.fields.get(f"comment-{it}", "")) for it in labels}
