"""An experiment's cases as rows, with those that most need a look first."""

from collections import defaultdict

from apex_refinery.common.structs import Struct
from apex_refinery.experiments.reports import ExperimentResult
from apex_refinery.repository.experiment_record import RecordedCase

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


def rows_of(result: ExperimentResult) -> list[GridRow]:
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
