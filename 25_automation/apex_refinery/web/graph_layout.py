"""Places for a graph that its file does not draw: columns by distance from the start."""

from collections.abc import Mapping, Sequence

from apex_refinery.repository.experiment_record import DiagramElement, DiagramFlow

_COLUMN, _ROW, _DETOUR = 170, 130, 25


def laid_out(elements: Sequence[DiagramElement], flows: Sequence[DiagramFlow]) -> dict[str, list[float]]:
    """As a diagram gives them: a box for each element, and points along each flow."""
    columns, places = _columns(elements, flows), dict[str, list[float]]()
    rows: dict[int, int] = {}
    for element in elements:
        column = columns[element.id]
        rows[column] = rows.get(column, -1) + 1
        width, height = _size(element.type)
        places[element.id] = [
            column * _COLUMN - width / 2,
            rows[column] * _ROW - height / 2,
            width,
            height,
        ]
    floor = max(rows.values(), default=0) * _ROW + 50
    for flow in (it for it in flows if {it.source, it.target} <= columns.keys()):
        source, target = places[flow.source], places[flow.target]
        is_next = columns[flow.target] - columns[flow.source] == 1
        floor += 0 if is_next else _DETOUR
        places[flow.id] = _across(source, target) if is_next else _below(source, target, floor)
    return places


def _size(type: str) -> tuple[int, int]:
    return (36, 36) if type.endswith("Event") else (50, 50) if type.endswith("Gateway") else (100, 80)


def _columns(elements: Sequence[DiagramElement], flows: Sequence[DiagramFlow]) -> dict[str, int]:
    """The longest way to each element, along the flows that do not go back."""
    targets: dict[str, list[str]] = {it.id: [] for it in elements}
    for flow in (it for it in flows if {it.source, it.target} <= targets.keys()):
        targets[flow.source].append(flow.target)
    order = _in_order([it.id for it in sorted(elements, key=lambda it: it.type != "startEvent")], targets)
    columns, rank = dict.fromkeys(order, 0), {id: place for place, id in enumerate(order)}
    for id in order:
        for target in (it for it in targets[id] if rank[it] > rank[id]):
            columns[target] = max(columns[target], columns[id] + 1)
    return columns


def _in_order(ids: list[str], targets: Mapping[str, list[str]]) -> list[str]:
    seen, finished = set[str](), list[str]()

    def visit(id: str) -> None:
        if id not in seen:
            seen.add(id)
            for target in targets[id]:
                visit(target)
            finished.append(id)

    for id in ids:
        visit(id)
    return finished[::-1]


def _across(source: list[float], target: list[float]) -> list[float]:
    start, end = source[1] + source[3] / 2, target[1] + target[3] / 2
    bend = target[0] + target[2] / 2 - _COLUMN / 2
    return [source[0] + source[2], start, bend, start, bend, end, target[0], end]


def _below(source: list[float], target: list[float], floor: float) -> list[float]:
    start, end = source[0] + source[2] / 2, target[0] + target[2] / 2
    return [start, source[1] + source[3], start, floor, end, floor, end, target[1] + target[3]]
