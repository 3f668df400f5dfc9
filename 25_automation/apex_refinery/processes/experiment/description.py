"""One experiment in full, whether it is a draft, a run or a result."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.experiments import reports
from apex_refinery.experiments.definition import read_file
from apex_refinery.processes.experiment.figures import ProcessFigures, figures_by_variant
from apex_refinery.repository.evidence import experiment_digest
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import open_workspace


class Described(Struct):
    draft: str | None = None
    """The file's text."""
    status: reports.RunStatus | None = None
    experiment_hash: str | None = None
    """What an approval cites. Only a result has one."""
    baseline_hash: str | None = None
    """Of the skill or process, as it was tried."""
    variants: Mapping[str, Mapping[str, str | None]] = {}
    reasons: Sequence[str] = ()
    selections: Sequence[str] = ()
    process: Mapping[str, ProcessFigures] = {}


def describe(folder: Path, source: str, notify: Notify) -> Described:
    with open_workspace(folder, notify) as workspace:
        if source.endswith((".yaml", ".yml")):
            return Described(redact(read_file(workspace, source, workspace.repository.root)[1]))
        status = reports.status_of(workspace, reports.find_run(workspace, source))
        if status.state != "finished":
            return Described(status=status)
        result = reports.result_of(workspace, status.id)
        record = result.record
        variants = {name: it.overview() for name, it in record.variants.items()}
        hashes = experiment_digest(workspace.repository, status.id), record.subject.digest
        figures = figures_by_variant(record, result.verdict)
        return Described(None, status, *hashes, variants, record.reasons, result.selections, figures)
