"""How one recorded graph differs from another. Elements are matched by id, and moving one is no change."""

from collections.abc import Mapping
from typing import Any, Literal

from apex_refinery.common.structs import Struct
from apex_refinery.repository.experiment_record import Diagram

_Part = Mapping[str, Any]


class GraphDifference(Struct):
    id: str
    change: Literal["added", "changed", "removed"]
    parts: tuple[str, ...] = ()
    """What changed: a part of its binding, or its name, type, ends or condition."""


def differences(baseline: Diagram, variant: Diagram) -> list[GraphDifference]:
    before, after = _by_id(baseline), _by_id(variant)
    changed = ((id, _changed(before[id], after[id])) for id in after if id in before)
    return [
        *(GraphDifference(id, "added") for id in after if id not in before),
        *(GraphDifference(id, "changed", parts) for id, parts in changed if parts),
        *(GraphDifference(id, "removed") for id in before if id not in after),
    ]


def _by_id(graph: Diagram) -> dict[str, _Part]:
    elements = {it.id: it.as_dict() | it.bound for it in graph.elements}
    return elements | {it.id: it.as_dict() for it in graph.flows}


def _changed(before: _Part, after: _Part) -> tuple[str, ...]:
    keys = (key for key in {**before, **after} if key not in ("at", "bound"))
    return tuple(key for key in keys if before.get(key) != after.get(key))
