"""Processes, and the bundles of prompts that their runs wait on."""

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.engine.human_queue.prompts import HumanAnswer
from apex_refinery.experiments import answers, bundles
from apex_refinery.experiments.figures import usage_text
from apex_refinery.processes.experiment.overview import overview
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
    submission = answers.Submission(_answers(visit), visit.fields.get("by"))
    try:
        answered = answers.answer(visit.folder, visit.field("id"), submission, visit.notify)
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


def _answers(visit: Visit) -> dict[str, HumanAnswer]:
    labels = (name.removeprefix("answer-") for name in visit.fields if name.startswith("answer-"))
    return {
        it: HumanAnswer(visit.fields[f"answer-{it}"], visit.fields.get(f"comment-{it}", "")) for it in labels
    }
