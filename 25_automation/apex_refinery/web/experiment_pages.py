"""The pages of experiments, their cases and blind review, and the HTML report."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.experiments import blind_review, bundles, figures, reports, transcripts
from apex_refinery.experiments.reports import ExperimentResult
from apex_refinery.experiments.transcripts import Transcript, from_record
from apex_refinery.repository.experiment_record import RecordedCase
from apex_refinery.repository.session import Notify
from apex_refinery.web.graphs import drawings
from apex_refinery.web.page_request import Page, PageRequest, Redirect
from apex_refinery.web.plots import plots_of
from apex_refinery.web.renderer import render

_URGENCY = {"broken": 0, "dropped": 1, "unmeasured": 2, "improved": 3}


class Cell(Struct):
    rounds: list[tuple[int, str]]
    """Each round's number and status."""
    tally: str
    change: str


class GridRow(Struct):
    number: int
    case: RecordedCase
    cells: dict[str, Cell]

    @property
    def groups(self) -> list[str]:
        """The filters that show it."""
        cells = self.cells.values()
        belongs = {
            "changed": any(cell.change for cell in cells),
            "worse": any(cell.change in ("broken", "dropped") for cell in cells),
            "failing": any(status in ("failed", "error") for cell in cells for _, status in cell.rounds),
            "regression": self.case.role == "regression",
        }
        return [name for name, does in belongs.items() if does]


def _grid_rows(result: ExperimentResult) -> list[GridRow]:
    """The cases, with those that most need a look first."""
    played: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for trial in result.record.trials:
        played[trial.variant, trial.case].append((trial.round, trial.status))
    comparisons, variants = result.verdict.comparisons.items(), result.verdict.variants
    changes = {(name, it.case): it.change for name, found in comparisons for it in found.cases}

    def cells(case: str) -> dict[str, Cell]:
        return {name: _cell(played[name, case], changes.get((name, case), "same")) for name in variants}

    rows = (GridRow(number, case, cells(case.id)) for number, case in enumerate(result.record.cases))
    return sorted(rows, key=_urgency)


def _cell(rounds: list[tuple[int, str]], change: str) -> Cell:
    statuses = [status for _, status in rounds]
    graded = statuses.count("passed") + statuses.count("failed")
    tally = f"{statuses.count('passed')}/{graded}" if graded else ""
    return Cell(sorted(rounds), tally, "" if change == "same" else change)


def _urgency(row: GridRow) -> tuple[int, bool]:
    worst = min(_URGENCY.get(cell.change, len(_URGENCY)) for cell in row.cells.values())
    return worst, row.case.role != "regression"


def listing(request: PageRequest) -> Page:
    groups = bundles.open_groups(request.folder, None, request.notify)
    return request.page("experiments", runs=reports.list_runs(request.folder, request.notify), groups=groups)


def experiment(request: PageRequest) -> Page:
    run = reports.outcome(request.folder, request.field("id"), request.notify)
    if isinstance(run, reports.RunStatus):
        groups = bundles.open_groups(request.folder, run.id, request.notify)
        return request.page("unfinished", run=run, groups=groups)
    return request.page("experiment", **_template_values(run))


def _template_values(result: ExperimentResult) -> dict[str, object]:
    """What the experiment's template shows, on the page and in a report."""
    rows = _grid_rows(result)
    return {
        "result": result,
        "variants": figures.variant_rows(result),
        "facts": figures.facts(result),
        "plots": list(plots_of(result)),
        "tables": figures.extra_tables(result),
        "graphs": drawings(result.record.graphs),
        "rows": rows,
        "groups": Counter(group for row in rows for group in row.groups),
    }


def case(request: PageRequest) -> Page:
    name = request.field("name")
    result, found = transcripts.read(request.folder, request.field("id"), name, request.notify)
    return request.page("case", result=result, case=reports.case_of(result, name), transcripts=found)


def sheet(request: PageRequest) -> Page | Redirect:
    number = int(request.fields["number"]) if "number" in request.fields else None
    shown = blind_review.sheet(request.folder, request.field("id"), number, request.notify)
    if number is None:
        return request.redirect("experiments", shown.experiment, "blind", shown.number)
    return request.page("blind", sheet=shown, comment_limit=limits.COMMENT_CHARACTERS)


def pick(request: PageRequest) -> Redirect:
    given = request.field("seal"), request.field("choice"), request.fields.get("comment", "")
    picked = blind_review.Pick(int(request.field("number")), *given)
    rated = blind_review.store_pick(request.folder, request.field("id"), picked, request.notify)
    return request.redirect("experiments", rated.experiment, "blind", rated.number)


def file_review(request: PageRequest) -> Redirect:
    filed = blind_review.file_review(request.folder, request.field("id"), request.notify)
    request.notify(f"Filed {count(filed.ratings, 'rating')} as {filed.id}.")
    return request.redirect("experiments", filed.experiment)


def html_report(result: ExperimentResult, transcripts: Sequence[Transcript], notify: Notify) -> str:
    """The experiment's page as one file. ASCII only, so that it survives any console's encoding."""
    if sum(map(_size, transcripts)) > limits.REPORT_CHARACTERS:
        notify(
            f"The transcripts are too large for one file (over {limits.REPORT_CHARACTERS:,} characters), "
            "so it holds the record's outputs."
        )
        transcripts = [from_record(it.trial) for it in transcripts]
    by_case = defaultdict(list)
    for transcript in transcripts:
        by_case[transcript.trial.case].append(transcript)
    page = render("experiment", None, notes=[], transcripts=by_case, **_template_values(result))
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _size(transcript: Transcript) -> int:
    texts = transcript.output, *transcript.extras.values(), *(turn.content for turn in transcript.turns)
    return sum(map(len, texts))
