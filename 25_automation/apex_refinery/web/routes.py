"""Every page's address. Each is served under the launch's secret path."""

from apex_refinery.web import (
    blind_pages,
    experiment_pages,
    process_pages,
    proposal_pages,
    skill_pages,
    suite_pages,
)
from apex_refinery.web.page_request import Page, PageRequest, View


def _not_found(request: PageRequest) -> Page:
    return request.page("problem", 404, what="There is no such page.", remedy="Start from the overview.")


_SHEET = "/experiments/{id}/blind/{number:[0-9]{1,9}}"
ROUTES: list[tuple[str, str, View]] = [
    ("GET", "/", skill_pages.overview),
    ("GET", "/proposals", proposal_pages.queue),
    ("GET", "/proposals/{id}", proposal_pages.proposal),
    ("POST", "/proposals/{id}/approve", proposal_pages.approve),
    ("POST", "/proposals/{id}/reject", proposal_pages.reject),
    ("GET", "/edit", proposal_pages.edit),
    ("POST", "/edit", proposal_pages.approve_edit),
    ("GET", "/skills", skill_pages.skills),
    ("GET", "/skill", skill_pages.skill),
    ("GET", "/history", skill_pages.history),
    ("GET", "/tests/{id}", suite_pages.run),
    ("GET", "/tests/{id}/report.html", suite_pages.saved_run),
    ("GET", "/experiments", experiment_pages.listing),
    ("GET", "/experiments/{id}", experiment_pages.experiment),
    ("GET", "/experiments/{id}/case", experiment_pages.case),
    ("GET", "/experiments/{id}/blind", blind_pages.sheet),
    ("GET", _SHEET, blind_pages.sheet),
    ("POST", _SHEET, blind_pages.pick),
    ("POST", "/experiments/{id}/reviews", blind_pages.file_review),
    ("GET", "/process", process_pages.process),
    ("GET", "/bundles/{id}", process_pages.bundle),
    ("POST", "/bundles/{id}", process_pages.answer),
    # A refused form is shown at the address that it was sent to, which must then work as a link too.
    ("GET", "/proposals/{id}/{form:approve|reject}", lambda it: it.redirect("proposals", it.field("id"))),
    ("GET", "/experiments/{id}/reviews", lambda it: it.redirect("experiments", it.field("id"), "blind")),
    ("GET", "", lambda request: request.redirect()),
    ("GET", "/{rest:.*}", _not_found),
]
