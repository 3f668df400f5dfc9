"""The pages of experiments and their cases, and the HTML report."""

from collections import Counter, defaultdict
from pathlib import Path

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.engine.graders.human import Rating
from apex_refinery.experiments import bundles, figures, reports, transcripts
from apex_refinery.experiments.agenda import own_unfiled_picks
from apex_refinery.experiments.given_answers import answered_groups
from apex_refinery.experiments.reports import ExperimentResult
from apex_refinery.experiments.variant_changes import variant_changes
from apex_refinery.repository.experiment_record import RecordedCase
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace, open_workspace
from apex_refinery.web.diffs import from_unified
from apex_refinery.web.graphs import drawings
from apex_refinery.web.page_request import Page, PageRequest
from apex_refinery.web.plots import plots_of
from apex_refinery.web.renderer import render_file

_URGENCY = {"broken": 0, "dropped": 1, "unmeasured": 2, "improved": 3}
_FILTERS = ("changed", "worse", "failing", "regression", "rated")


class Cell(Struct):
    rounds: list[tuple[int, str]]
    """Each round's number and status."""
    tally: str
    change: str
    picks: int
    """How often a person picked this variant in this case."""


class GridRow(Struct):
    number: int
    case: RecordedCase
    cells: dict[str, Cell]
    ratings: list[Rating]

    @property
    def groups(self) -> list[str]:
        """The filters that show it."""
        cells = self.cells.values()
        belongs = {
            "changed": any(cell.change for cell in cells),
            "worse": any(cell.change in ("broken", "dropped") for cell in cells),
            "failing": any(status in ("failed", "error") for cell in cells for _, status in cell.rounds),
            "regression": self.case.role == "regression",
            "rated": bool(self.ratings),
        }
        return [name for name, does in belongs.items() if does]


def _grid_rows(result: ExperimentResult) -> list[GridRow]:
    """The cases, with those that most need a look first."""
    played: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for trial in result.record.trials:
        played[trial.variant, trial.case].append((trial.round, trial.status))
    comparisons, variants = result.verdict.comparisons.items(), result.verdict.variants
    changes = {(name, it.case): it.change for name, found in comparisons for it in found.cases}

    rated = defaultdict(list)
    for filed in result.ratings:
        rated[filed.rating.case].append(filed.rating)

    def cells(case: str) -> dict[str, Cell]:
        picks = Counter(it.variant for it in rated[case])
        return {it: _cell(played[it, case], changes.get((it, case), "same"), picks[it]) for it in variants}

    rows = (GridRow(n, case, cells(case.id), rated[case.id]) for n, case in enumerate(result.record.cases))
    return sorted(rows, key=_urgency)


def _cell(rounds: list[tuple[int, str]], change: str, picks: int) -> Cell:
    statuses = [status for _, status in rounds]
    graded = statuses.count("passed") + statuses.count("failed")
    tally = f"{statuses.count('passed')}/{graded}" if graded else ""
    return Cell(sorted(rounds), tally, "" if change == "same" else change, picks)


def _urgency(row: GridRow) -> tuple[int, bool]:
    worst = min(_URGENCY.get(cell.change, len(_URGENCY)) for cell in row.cells.values())
    return worst, row.case.role != "regression"


def listing(request: PageRequest) -> Page:
    groups = bundles.open_groups(request.folder, None, request.notify)
    with request.workspace() as workspace:
        runs, unfiled = reports.rows_of(workspace, None), own_unfiled_picks(workspace, request.notify)
    return request.page("experiments", runs=runs, groups=groups, unfiled=unfiled)


def experiment(request: PageRequest) -> Page:
    with request.workspace() as workspace:
        id = reports.find_run(workspace, request.field("id"))
        if id in workspace.records.experiments:
            unfiled = own_unfiled_picks(workspace, request.notify).get(id, 0)
            values = _template_values(workspace, reports.result_of(workspace, id))
            return request.page("experiment", unfiled=unfiled, **values)
        run, answered = reports.status_of(workspace, id), answered_groups(workspace.repository.worktree, id)
    groups = bundles.open_groups(request.folder, id, request.notify)
    return request.page("unfinished", run=run, groups=groups, answered=answered)


def _template_values(workspace: Workspace, result: ExperimentResult) -> dict[str, object]:
    """What the experiment's template shows, on the page and in a report."""
    rows, changes = _grid_rows(result), variant_changes(workspace, result.record)
    numbers = Counter(group for row in rows for group in row.groups)
    return {
        "result": result,
        "variants": figures.variant_rows(result),
        "changes": {name: (it.notes, from_unified(it.diff)) for name, it in changes.items()},
        "people": figures.human_preferences(result),
        "facts": figures.facts(result),
        "plots": list(plots_of(result)),
        "tables": figures.extra_tables(result),
        "graphs": drawings(result.record.graphs),
        "rows": rows,
        "groups": {it: numbers[it] for it in _FILTERS if numbers[it]},
    }


def case(request: PageRequest) -> Page:
    name = request.field("name")
    result, found = transcripts.read(request.folder, request.field("id"), name, request.notify)
    return request.page("case", result=result, case=reports.case_of(result, name), transcripts=found)


def html_report(folder: Path, typed: str | None, notify: Notify) -> str:
    """The experiment's page as one file."""
    result, found = transcripts.read(folder, typed, None, notify)
    if sum(it.size for it in found) > limits.REPORT_CHARACTERS:
        notify(
            f"The transcripts are too large for one file (over {limits.REPORT_CHARACTERS:,} characters), "
            "so it holds the record's outputs."
        )
        found = [transcripts.from_record(it.trial) for it in found]
    by_case = defaultdict(list)
    for transcript in found:
        by_case[transcript.trial.case].append(transcript)
    with open_workspace(folder, notify) as workspace:
        return render_file(
            "experiment", transcripts=by_case, unfiled=0, **_template_values(workspace, result)
        )
