"""What to see before a new experiment: a process's definition, recent runs and earlier experiments."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from apex_refinery.changes.proposals.targets import Target, resolve_skill
from apex_refinery.common.errors import ApexError
from apex_refinery.common.findings import Finding
from apex_refinery.common.redaction import redact
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.trial import Trial, Usage, total_usage
from apex_refinery.engine.verdicts.measures import own_usage
from apex_refinery.experiments import reports
from apex_refinery.processes.experiment.origin import VersionOrigin, origins
from apex_refinery.processes.experiment.plan import require_skill
from apex_refinery.processes.experiment.record import drawing
from apex_refinery.processes.kind import GRAPH, bindings_beside
from apex_refinery.processes.lint import as_finding
from apex_refinery.processes.model.faults import Fault
from apex_refinery.processes.model.process import Process, read_files
from apex_refinery.repository.experiment_record import Diagram, ExperimentRecord
from apex_refinery.repository.session import Notify
from apex_refinery.repository.subjects.candidate import as_it_stands
from apex_refinery.repository.subjects.edits import as_text
from apex_refinery.repository.subjects.subject import Subject
from apex_refinery.repository.workspace import Workspace, open_workspace

RECENT = 20


class StepSummary(Struct):
    id: str
    name: str
    done_by: str
    binding: dict[str, Any]


class Template(Struct):
    name: str
    path: str
    hash: str
    active: bool
    description: str
    steps: list[StepSummary]
    skills: dict[str, str]
    """The digest of each bound skill."""
    findings: list[Finding]
    files: dict[str, str]
    process: str
    process_hash: str
    """These two are `name` and `hash`, as every tool calls them."""
    version: str | None
    """As its bindings state it."""
    origin: VersionOrigin | None
    """None while these bytes are on no record."""


class ProcessRun(Struct):
    experiment: str
    variant: str
    case: str
    round: int
    status: str
    failure: str | None
    seconds: float
    usage: Usage


class RecentRuns(Struct):
    """The newest trials of the process as it stands."""

    failed: int
    mean_seconds: float | None
    usage: Usage
    runs: list[ProcessRun]


class Overview(Struct):
    template: Template
    recent: RecentRuns
    experiments: list[reports.ExperimentRow]
    graph: Diagram | None


def overview(folder: Path, typed: str, notify: Notify, most: int = RECENT) -> Overview:
    with open_workspace(folder, notify) as workspace:
        require_bindings(folder / typed, typed)
        target = resolve_skill(workspace, typed, folder)
        if target.subject is None or target.subject.kind != "process":
            raise ApexError(f"{target.name} is no process.", "`apex process list` shows them.")
        template, process = template_of(workspace, target.subject)
        rows = reports.rows_of(workspace, target)
        runs = list(islice(_runs(workspace, target, rows), most))
        return Overview(template, _summed(runs), rows, drawing(process) if process else None)


def templates(folder: Path, notify: Notify) -> list[Template]:
    with open_workspace(folder, notify) as workspace:
        subjects = workspace.inventory.subjects.values()
        return [template_of(workspace, it)[0] for it in subjects if it.kind == "process"]


def require_bindings(place: Path, typed: str) -> None:
    is_graph = typed.endswith(GRAPH) and os.path.isfile(place)
    if is_graph and not os.path.isfile(bindings := bindings_beside(str(place))):
        raise ApexError(
            f"{typed} has no bindings file, so it is no process yet.",
            f"Draft {Path(bindings).name} with `apex process bind {typed}`.",
        )


def template_of(workspace: Workspace, subject: Subject) -> tuple[Template, Process | None]:
    files = as_it_stands(workspace.inventory, subject).files
    process, faults = read_files(files, subject.entry_name)
    skills, missing = _bound_skills(workspace, process)
    findings = [as_finding(fault, subject.entry) for fault in (*faults, *missing)]
    # A credential is quoted nowhere, whatever its shape.
    is_shown = all(fault.kind != "credential" for fault in faults)
    name = workspace.inventory.name(subject)
    template = Template(
        name=name,
        path=subject.path,
        hash=subject.digest,
        active=process.bindings.active if process else True,
        description=redact(process.bindings.description) if process else "",
        steps=list(_steps(process)) if process and is_shown else [],
        skills=skills,
        findings=findings,
        files={file: redact(as_text(data)[0] or "") for file, data in files.items() if is_shown},
        process=name,
        process_hash=subject.digest,
        version=process.bindings.version if process else None,
        origin=next(
            (it for it in origins(workspace, subject.path) if it.process_hash == subject.digest), None
        ),
    )
    return template, process if is_shown else None


def _bound_skills(workspace: Workspace, process: Process | None) -> tuple[dict[str, str], list[Fault]]:
    digests, faults = {}, []
    for id, task in process.bindings.tasks.items() if process else ():
        for name in task.skills:
            try:
                digests[name] = require_skill(workspace.inventory, name).digest
            except ApexError as error:
                reason = redact(error.message.rstrip("."))
                faults.append(Fault("unbound", id, reason, error.remedy, in_bindings=True))
    return digests, faults


def _steps(process: Process) -> Iterator[StepSummary]:
    bindings = process.bindings
    for id, element in process.graph.elements.items():
        if id in bindings.steps:
            stated = {key: it for key, it in bindings.steps[id].as_dict().items() if it}
            sections = {"person": bindings.people, "command": bindings.commands, "fixture": bindings.fixtures}
            done_by = next((name for name, it in sections.items() if id in it), "agent")
            yield StepSummary(id, element.name, done_by, stated)


def _runs(workspace: Workspace, target: Target, rows: list[reports.ExperimentRow]) -> Iterator[ProcessRun]:
    for id in (row.id for row in rows if row.id in workspace.records.experiments):
        record = workspace.repository.read_record(ExperimentRecord, id)
        same = {
            name
            for name, it in record.variants.items()
            if it.digest == target.about.digest and not (it.model or it.settings)
        }
        for trial in (it for it in record.trials if it.variant in same):
            yield ProcessRun(
                id, *trial.key, trial.status, _failure(trial), trial.seconds, own_usage(trial.usage)
            )


def _failure(trial: Trial) -> str | None:
    failed = (f"{it.check} {it.detail}" for it in trial.checks if not it.passed)
    return one_line(trial.error or "; ".join(failed), 200) or None


def _summed(runs: list[ProcessRun]) -> RecentRuns:
    seconds = [it.seconds for it in runs if it.status != "error"]
    failed = sum(it.status in ("failed", "error") for it in runs)
    return RecentRuns(
        failed, round(fmean(seconds), 3) if seconds else None, total_usage(it.usage for it in runs), runs
    )
