"""What a process's experiment keeps on record: each variant's graph, and the way that each trial took."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from apex_refinery.engine.trial import Trial
from apex_refinery.engine.values import digest, to_json
from apex_refinery.processes.experiment.plan import Staged
from apex_refinery.processes.model.process import Process
from apex_refinery.processes.play.runner import tuned
from apex_refinery.processes.play.steps import read_entries


def blocks(staged: Staged, trials: Sequence[Trial], run_folder: Path) -> dict[str, list[dict[str, Any]]]:
    """Further keys of the record. Each is a list, written one item to a line."""
    traces = read_entries(run_folder, "trace")
    interactions = staged.staging.interactions.items()
    return {
        "interactions": [{"key": key, **to_json(it)} for key, it in interactions],
        "graphs": [_graph(name, process, staged) for name, process in staged.processes.items()],
        "traces": [
            dict(zip(Trial.__struct_fields__, it.key, strict=False)) | traces[it.key] for it in trials
        ],
    }


def drawing(process: Process) -> dict[str, Any]:
    """`bound` holds a short hash of each part of a binding, so that what differs can be named."""
    graph, steps = process.graph, process.bindings.steps
    elements = [
        {"id": id, "type": it.type, "name": it.name, "person": id in process.bindings.people}
        | {"bound": _hashed(steps[id].as_dict() if id in steps else {})}
        for id, it in graph.elements.items()
    ]
    flows = [it.as_dict() | {"default": graph.elements[it.source].default == it.id} for it in graph.flows]
    parts = {"elements": elements, "flows": flows, "lanes": to_json(graph.lanes)}
    return {
        kind: [it | {"at": graph.places.get(it["id"], [])} for it in items] for kind, items in parts.items()
    }


def _graph(name: str, process: Process, staged: Staged) -> dict[str, Any]:
    skills = ((it, staged.skills[it]) for it in process.bindings.skills)
    bound = [{"name": name, "path": it.path, "digest": it.digest} for name, it in skills]
    tasks = {id: tuned(it, staged.variants[name]) for id, it in process.bindings.tasks.items()}
    as_played = process._replace(bindings=process.bindings.replace(tasks=tasks))
    return {"variant": name, "skills": bound, **drawing(as_played)}


def _hashed(binding: dict[str, Any]) -> dict[str, str]:
    return {key: digest(value)[:8] for key, value in binding.items()}
