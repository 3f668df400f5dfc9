"""Processes, and the bundles of prompts that their runs wait on."""

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.engine.human_queue.prompts import HumanAnswer
from apex_refinery.experiments import answers, bundles, reports
from apex_refinery.experiments.figures import usage_text
from apex_refinery.experiments.given_answers import with_answers
from apex_refinery.processes.experiment.overview import overview
from apex_refinery.processes.kind import GRAPH
from apex_refinery.web.bundle_forms import BundleForm
from apex_refinery.web.graphs import drawing
from apex_refinery.web.page_request import Page, PageRequest, Redirect


def links_from_history(path: str) -> dict[str, str]:
    """Labels and pages to offer beside the history of the subject at `path`."""
    return {"The process and its runs": "process"} if path.endswith(GRAPH) else {}


def process(request: PageRequest) -> Page:
    shown = overview(request.folder, request.field("path"), request.notify)
    graph = drawing(shown.graph) if shown.graph else None
    return request.page("process", shown=shown, graph=graph, spent=usage_text(shown.recent.usage))


def bundle(request: PageRequest, refusal: ApexError | None = None) -> Page:
    with request.workspace() as workspace:
        shown = with_answers(*bundles.find_bundle(workspace.repository.worktree, request.field("id")))
    run = reports.status(request.folder, shown.group.experiment, request.notify)
    values = {"run": run, "forms": _forms(shown.group), "limit": limits.ANSWER_CHARACTERS}
    return request.form("bundle", refusal, **values, **shown.as_dict())


def answer(request: PageRequest) -> Page | Redirect:
    """A form that is sent twice counts once, because each person answers a bundle only once."""
    try:
        submission = answers.Submission(_answers(request), request.fields.get("by"))
        answered = answers.answer(request.folder, request.field("id"), submission, request.notify)
    except ApexError as refusal:
        return bundle(request, refusal)
    # It may halt at its very next call, so each page says how the run stands when it is shown.
    request.notify("Your answers are kept." + " The run was resumed." * answered.resumed)
    for other in bundles.open_groups(request.folder, answered.experiment, request.notify):
        if other.id != answered.id:
            return request.redirect("bundles", other.id)
    return request.redirect("experiments", answered.experiment)


def _forms(group: bundles.BundleView) -> dict[str, BundleForm]:
    return {it.label: BundleForm(it) for it in group.items if it.sets}


def _answers(request: PageRequest) -> dict[str, HumanAnswer]:
    fields = request.fields
    labels = (name.removeprefix("answer-") for name in fields if name.startswith("answer-"))
    given = {it: HumanAnswer(fields[f"answer-{it}"], fields.get(f"comment-{it}", "")) for it in labels}
    forms = _forms(bundles.group(request.folder, request.field("id"), request.notify))
    return given | {
        label: HumanAnswer(it.answer_in(fields)) for label, it in forms.items() if label not in given
    }
