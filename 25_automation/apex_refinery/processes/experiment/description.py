"""One experiment in full, whether it is a draft, a run or a result."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.experiments import reports
from apex_refinery.experiments.definition import read_file
from apex_refinery.processes.experiment.figures import ProcessFigures, figures_by_variant
from apex_refinery.processes.experiment.origin import VersionOrigin, origins
from apex_refinery.processes.experiment.overview import template_of
from apex_refinery.repository.evidence import experiment_digest
from apex_refinery.repository.experiment_record import ExperimentRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace, open_workspace


class PromotedVersion(Struct):
    origin: VersionOrigin
    is_current: bool
    version: str | None
    """As the bindings state it, while it is current."""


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
    process_hash: str | None = None
    """`baseline_hash`, as every tool calls it."""
    promoted: PromotedVersion | None = None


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
        described = Described(None, status, *hashes, variants, record.reasons, result.selections, figures)
        return described.replace(process_hash=record.subject.digest, promoted=_promoted(workspace, record))


def _promoted(workspace: Workspace, record: ExperimentRecord) -> PromotedVersion | None:
    path, tried = str(record.subject.path), {it.proposal for it in record.variants.values() if it.proposal}
    promotions = (it for it in origins(workspace, path) if it.action == "promote")
    origin = next((it for it in promotions if it.experiment == record.id or it.proposal in tried), None)
    if origin is None:
        return None
    subject = workspace.inventory.subjects.get(path)
    if subject is None or subject.digest != origin.process_hash:
        return PromotedVersion(origin, False, None)
    version = template_of(workspace, subject)[0].version if subject.kind == "process" else None
    return PromotedVersion(origin, True, version)
