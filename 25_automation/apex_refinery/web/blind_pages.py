"""Blind review: a sheet, the pick on it, and filing the picks."""

from apex_refinery.common import limits
from apex_refinery.common.errors import ApexError
from apex_refinery.common.text import count
from apex_refinery.experiments import blind_review
from apex_refinery.web.page_request import Page, PageRequest, Redirect


def sheet(request: PageRequest, refusal: ApexError | None = None) -> Page | Redirect:
    number = _number(request) if "number" in request.fields else None
    shown = blind_review.sheet(request.folder, request.field("id"), number, request.notify)
    if number is None:
        return request.redirect("experiments", shown.experiment, "blind", shown.number)
    return request.form("blind", refusal, sheet=shown, comment_limit=limits.COMMENT_CHARACTERS)


def pick(request: PageRequest) -> Page | Redirect:
    try:
        rated = _store_pick(request)
    except ApexError as refusal:
        return sheet(request, refusal)
    return request.redirect("experiments", rated.experiment, "blind", rated.number)


def file_review(request: PageRequest) -> Page | Redirect:
    """A pick that is on the screen and not yet saved is filed with the others."""
    fields = request.fields
    try:
        if "choice" in fields or fields.get("comment", "").strip():
            _store_pick(request)
        filed = blind_review.file_review(request.folder, request.field("id"), request.notify)
    except ApexError as refusal:
        if "number" not in fields:
            raise
        return sheet(request, refusal)
    request.notify(f"Filed {count(filed.ratings, 'rating')} as {filed.id}.")
    return request.redirect("experiments", filed.experiment)


def _store_pick(request: PageRequest) -> blind_review.Sheet:
    if "choice" not in request.fields:
        raise ApexError("Nothing is picked on this sheet.", "Pick an output, a tie or none.")
    given = request.field("seal"), request.field("choice"), request.fields.get("comment", "")
    picked = blind_review.Pick(_number(request), *given)
    return blind_review.store_pick(request.folder, request.field("id"), picked, request.notify)


def _number(request: PageRequest) -> int:
    try:
        return int(request.field("number"))
    except ValueError:
        raise ApexError("That is no sheet's number.", "Go back, reload the page, and try again.") from None
