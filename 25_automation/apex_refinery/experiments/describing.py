"""One experiment in full, whether it is a draft, a run or a result."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from apex_refinery.base.redaction import redact
from apex_refinery.checks.inspection import Inspection, inspecting
from apex_refinery.experiments import reporting
from apex_refinery.experiments.definition import read_file
from apex_refinery.experiments.processes.figures import ProcessFigures, process_figures
from apex_refinery.store.session import Notify
from apex_refinery.store.tombstones import substance


class Described(NamedTuple):
    draft: str | None = None
    """The file's text."""
    status: reporting.RunStatus | None = None
    experiment_hash: str | None = None
    """What an approval cites. Only a result has one."""
    baseline_hash: str | None = None
    """Of the skill or process, as it was tried."""
    variants: Mapping[str, Mapping[str, Any]] = {}
    reasons: Sequence[str] = ()
    selections: Sequence[str] = ()
    process: Mapping[str, ProcessFigures] = {}


def describe(folder: Path, source: str, notify: Notify) -> Described:
    with inspecting(folder, notify) as inspection:
        if source.endswith((".yaml", ".yml")):
            return Described(redact(read_file(inspection, source, inspection.repository.root)[1]))
        status = reporting.status_of(inspection, reporting.find_run(inspection, source))
        return _of_result(inspection, status) if status.state == "finished" else Described(status=status)


def _of_result(inspection: Inspection, status: reporting.RunStatus) -> Described:
    result = reporting.result_of(inspection, status.id)
    record = result.record
    variants = {
        name: {key: it[key] for key in ("summary", "digest", "proposal")}
        for name, it in record["variants"].items()
    }
    hashes = substance("experiment", record), record["subject"]["digest"]
    figures = process_figures(result) if "graphs" in record else {}
    return Described(None, status, *hashes, variants, record["reasons"], result.selections, figures)
