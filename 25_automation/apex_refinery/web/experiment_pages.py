"""Experiments, their cases and blind review."""

from collections import Counter

from apex_refinery.common import limits
from apex_refinery.common.text import count
from apex_refinery.experiments import blind_review, bundles, figures, reports, transcripts
from apex_refinery.experiments.reports import ExperimentResult
from apex_refinery.web.graphs import drawings
from apex_refinery.web.grid import rows_of
from apex_refinery.web.plots import plots_of
from apex_refinery.web.visit import Page, Redirect, Visit


def listing(visit: Visit) -> Page:
    runs, groups = (
        reports.list_runs(visit.folder, visit.notify),
        bundles.open_groups(visit.folder, None, visit.notify),
    )
    return visit.page("experiments", runs=runs, groups=groups)


def experiment(visit: Visit) -> Page:
    run = reports.outcome(visit.folder, visit.field("id"), visit.notify)
    if isinstance(run, reports.RunStatus):
        return visit.page(
            "unfinished", run=run, groups=bundles.open_groups(visit.folder, run.id, visit.notify)
        )
    return visit.page("experiment", **view_of(run))


def view_of(result: ExperimentResult) -> dict[str, object]:
    """What the experiment's template shows, on the page and in a report."""
    rows = rows_of(result)
    return {
        "result": result,
        "variants": figures.variant_rows(result),
        "facts": figures.facts(result),
        "plots": list(plots_of(result)),
        "tables": figures.process_tables(result),
        "graphs": drawings(result.record.graphs) if result.record.graphs else {},
        "rows": rows,
        "groups": Counter(group for row in rows for group in row.groups),
    }


def case(visit: Visit) -> Page:
    name = visit.field("name")
    result, found = transcripts.read(visit.folder, visit.field("id"), name, visit.notify)
    return visit.page("case", result=result, case=reports.case_of(result, name), transcripts=found)


def sheet(visit: Visit) -> Page | Redirect:
    number = int(visit.fields["number"]) if "number" in visit.fields else None
    shown = blind_review.sheet(visit.folder, visit.field("id"), number, visit.notify)
    if number is None:
        return visit.redirect("experiments", shown.experiment, "blind", shown.number)
    return visit.page("blind", sheet=shown, comment_limit=limits.COMMENT_CHARACTERS)


def pick(visit: Visit) -> Redirect:
    given = visit.field("seal"), visit.field("choice"), visit.fields.get("comment", "")
    picked = blind_review.Pick(int(visit.field("number")), *given)
    rated = blind_review.store_pick(visit.folder, visit.field("id"), picked, visit.notify)
    return visit.redirect("experiments", rated.experiment, "blind", rated.number)


def file_review(visit: Visit) -> Redirect:
    filed = blind_review.file_review(visit.folder, visit.field("id"), visit.notify)
    visit.notify(f"Filed {count(filed.ratings, 'rating')} as {filed.id}.")
    return visit.redirect("experiments", filed.experiment)
