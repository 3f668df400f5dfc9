"""What a process's experiment keeps on record: each variant's graph, and the way that each trial took."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import convert

from apex_refinery.engine.runners.interface import Variant
from apex_refinery.engine.trial import Trial
from apex_refinery.engine.values import digest
from apex_refinery.processes.model.bindings import with_overrides
from apex_refinery.processes.model.graph import Element, owner_of
from apex_refinery.processes.model.process import Process
from apex_refinery.processes.play.steps import read_entries
from apex_refinery.repository.experiment_record import (
    BoundSkill,
    Diagram,
    DiagramElement,
    DiagramFlow,
    DiagramLane,
    RecordedGraph,
    RecordedTrace,
)
from apex_refinery.repository.subjects.subject import Subject


def recorded_traces(trials: Sequence[Trial], run_folder: Path) -> list[RecordedTrace]:
    logged = read_entries(run_folder, "trace")
    traces = [{"variant": it.variant, "case": it.case, "round": it.round} | logged[it.key] for it in trials]
    return convert(traces, list[RecordedTrace])


def drawing(process: Process) -> Diagram:
    graph, people = process.graph, process.bindings.people

    def at(id: str) -> list[float]:
        return list(graph.places.get(id, ()))

    elements = [
        DiagramElement(
            id, _drawn_type(it, process), it.name, id in people, _hashed(_parts(it, process)), at(id)
        )
        for id, it in graph.elements.items()
        if it.type != "pool"
    ]
    defaults = {(it.id, it.default) for it in graph.elements.values()}
    flows = [
        DiagramFlow(**it.as_dict(), default=(it.source, it.id) in defaults, at=at(it.id))
        for it in graph.flows
    ]
    lanes = [DiagramLane(it.id, it.name, at(it.id)) for it in graph.lanes]
    return Diagram(elements=elements, flows=flows, lanes=lanes)


def recorded_graph(
    name: str, process: Process, variant: Variant, skills: Mapping[str, Subject]
) -> RecordedGraph:
    bound = [BoundSkill(it, skills[it].path, skills[it].digest) for it in process.bindings.skills]
    tasks = {id: with_overrides(it, variant) for id, it in process.bindings.tasks.items()}
    as_played = process.replace(bindings=process.bindings.replace(tasks=tasks))
    return RecordedGraph(name, bound, **drawing(as_played).as_dict())


def _drawn_type(element: Element, process: Process) -> str:
    """Its tag, after whatever the drawing marks it with: `timer boundaryEvent`, `fixture scriptTask`."""
    bindings, id = process.bindings, element.id
    if element.is_task:
        if id not in bindings.steps and element.data.computes:
            return f"expression {element.type}"
        mark = "command" if id in bindings.commands else "fixture" if id in bindings.fixtures else ""
        return f"{mark} {element.type}".strip()
    return f"{element.event.kind} {element.type}" if element.event else element.type


def _parts(element: Element, process: Process) -> dict[str, Any]:
    """What a variant may change about it. A part that it lacks is left out, as in older records."""
    step, expressions = process.bindings.steps.get(element.id), process.graph.expressions
    parts = {key: it for key, it in step.as_dict().items() if it or key != "sets"} if step else {}
    own = {key: it for key, it in expressions.items() if owner_of(key) == element.id}
    more = {"expressions": own, "event": element.event, "loop": element.loop, "script": element.script}
    more |= {"documentation": element.documentation, "attached to": element.attached_to}
    return parts | {key: it for key, it in more.items() if it}


def _hashed(binding: dict[str, Any]) -> dict[str, str]:
    return {key: digest(value)[:8] for key, value in binding.items()}
