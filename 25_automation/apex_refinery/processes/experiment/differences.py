"""How one recorded graph differs from another. Elements are matched by id, and moving one is no change."""

from collections.abc import Mapping
from typing import Any, Literal

from apex_refinery.common.structs import Struct

_Part = Mapping[str, Any]


class GraphDifference(Struct):
    id: str
    change: Literal["added", "changed", "removed"]
    parts: tuple[str, ...] = ()
    """What changed: a part of its binding, or its name, type, ends or condition."""


def differences(baseline: _Part, variant: _Part) -> list[GraphDifference]:
    before, after = _by_id(baseline), _by_id(variant)
    changed = ((id, _changed(before[id], after[id])) for id in after if id in before)
    return [
        *(GraphDifference(id, "added") for id in after if id not in before),
        *(GraphDifference(id, "changed", parts) for id, parts in changed if parts),
        *(GraphDifference(id, "removed") for id in before if id not in after),
    ]


def _by_id(graph: _Part) -> dict[str, _Part]:
    return {it["id"]: {**it, **it.get("bound", {})} for it in (*graph["elements"], *graph["flows"])}


def _changed(before: _Part, after: _Part) -> tuple[str, ...]:
    keys = (key for key in {**before, **after} if key not in ("at", "bound"))
    return tuple(key for key in keys if before.get(key) != after.get(key))
