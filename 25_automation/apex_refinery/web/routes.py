"""Every page's address. Each is served under the launch's secret path."""

from apex_refinery.web import experiment_pages, process_pages, proposal_pages
from apex_refinery.web.page_request import Page, PageRequest, View


def _not_found(request: PageRequest) -> Page:
    return request.page("problem", 404, message="There is no such page.", remedy="Start from the proposals.")


_SHEET = "/experiments/{id}/blind/{number:[0-9]{1,9}}"
ROUTES: list[tuple[str, str, View]] = [
    ("GET", "/", proposal_pages.queue),
    ("GET", "/proposals/{id}", proposal_pages.proposal),
    ("POST", "/proposals/{id}/approve", proposal_pages.approve),
    ("POST", "/proposals/{id}/reject", proposal_pages.reject),
    ("GET", "/skills", proposal_pages.skills),
    ("GET", "/history", proposal_pages.history),
    ("GET", "/experiments", experiment_pages.listing),
    ("GET", "/experiments/{id}", experiment_pages.experiment),
    ("GET", "/experiments/{id}/case", experiment_pages.case),
    ("GET", "/experiments/{id}/blind", experiment_pages.sheet),
    ("GET", _SHEET, experiment_pages.sheet),
    ("POST", _SHEET, experiment_pages.pick),
    ("POST", "/experiments/{id}/reviews", experiment_pages.file_review),
    ("GET", "/process", process_pages.process),
    ("GET", "/bundles/{id}", process_pages.bundle),
    ("POST", "/bundles/{id}", process_pages.answer),
    ("GET", "", lambda request: request.redirect()),
    ("GET", "/{rest:.*}", _not_found),
]
