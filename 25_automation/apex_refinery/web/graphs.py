"""A recorded graph as shapes for inline SVG, with what differs from the baseline marked."""

import math
from collections.abc import Mapping, Sequence
from textwrap import wrap

from apex_refinery.common.structs import Struct
from apex_refinery.processes.experiment.differences import GraphDifference, differences
from apex_refinery.repository.experiment_record import (
    Diagram,
    DiagramElement,
    DiagramFlow,
    DiagramLane,
    RecordedGraph,
)

_MARGIN, _CHARACTER, _ARROW = 30, 7, 9


class Shape(Struct):
    id: str
    kind: str
    """`agent`, `person`, `lane`, or the type of an event or gateway."""
    x: float
    y: float
    width: float
    height: float
    lines: list[str]
    change: str


class Arrow(Struct):
    id: str
    points: str
    head: str
    label: str
    label_at: tuple[float, float]
    condition: str
    change: str


class Drawing(Struct):
    box: tuple[float, float, float, float]
    lanes: list[Shape]
    shapes: list[Shape]
    arrows: list[Arrow]
    differences: list[GraphDifference]


def drawings(graphs: Sequence[RecordedGraph]) -> dict[str, Drawing]:
    """What a variant removes can only be marked on the baseline."""
    if not graphs:
        return {}
    found = {graph.variant: differences(graphs[0], graph) for graph in graphs}
    removed = [it for each in found.values() for it in each if it.change == "removed"]
    found[graphs[0].variant] = list(dict.fromkeys(removed))
    return {graph.variant: drawing(graph, found[graph.variant]) for graph in graphs}


def drawing(graph: Diagram, differing: Sequence[GraphDifference] = ()) -> Drawing:
    elements, flows = graph.elements, graph.flows
    is_drawn = all(len(it.at) == 4 for it in elements) and all(len(it.at) >= 4 for it in flows)
    own = {it.id: it.at for it in elements} | {it.id: it.at for it in flows}
    places, changes = own if is_drawn else _layout(elements, flows), {it.id: it.change for it in differing}
    lanes = [_lane(it) for it in graph.lanes if is_drawn and len(it.at) == 4]
    shapes = [_shape(it, places[it.id], changes.get(it.id, "")) for it in elements]
    placed = [it for it in flows if it.id in places]
    arrows = [_arrow(it, places[it.id], changes.get(it.id, "")) for it in placed]
    box = _box([*lanes, *shapes], [places[it.id] for it in placed])
    return Drawing(box, lanes, shapes, arrows, [*differing])


def _lane(lane: DiagramLane) -> Shape:
    x, y, width, height = lane.at
    return Shape(lane.id, "lane", x, y, width, height, [lane.name[:40]], "")


def _shape(element: DiagramElement, place: list[float], change: str) -> Shape:
    is_task = not element.type.endswith(("Event", "Gateway"))
    kind = ("person" if element.person else "agent") if is_task else element.type
    room = max(8, int(place[2] // _CHARACTER)) if is_task else 24
    lines = wrap(element.name or element.id * is_task, room, max_lines=3 if is_task else 1, placeholder="…")
    return Shape(element.id, kind, place[0], place[1], place[2], place[3], lines, change)


def _arrow(flow: DiagramFlow, place: list[float], change: str) -> Arrow:
    points = list(dict.fromkeys(zip(place[::2], place[1::2], strict=False)))
    legs = list(zip(points, points[1:] or points, strict=False))
    (start_x, start_y), (end_x, end_y) = max(legs, key=lambda leg: math.dist(*leg))
    is_level = abs(end_x - start_x) >= abs(end_y - start_y)
    label = flow.name[:30]
    beside = (0, -7) if is_level else (len(label) * _CHARACTER / 2 + 5, 4)
    at = ((start_x + end_x) / 2 + beside[0], (start_y + end_y) / 2 + beside[1])
    return Arrow(flow.id, _joined(points), _joined(_head(*legs[-1])), label, at, flow.condition, change)


def _head(before: tuple[float, float], tip: tuple[float, float]) -> list[tuple[float, float]]:
    back = math.atan2(before[1] - tip[1], before[0] - tip[0])
    wings = (
        (tip[0] + _ARROW * math.cos(back + it), tip[1] + _ARROW * math.sin(back + it)) for it in (-0.45, 0.45)
    )
    return [tip, *wings]


def _joined(points: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _box(shapes: list[Shape], lines: list[list[float]]) -> tuple[float, float, float, float]:
    xs = [x for it in shapes for x in (it.x, it.x + it.width)] + [x for it in lines for x in it[::2]] or [0]
    ys = [y for it in shapes for y in (it.y, it.y + it.height)] + [y for it in lines for y in it[1::2]] or [0]
    margin = _MARGIN if all(it.kind != "lane" for it in shapes) else 2
    return min(xs) - margin, min(ys) - margin, max(xs) - min(xs) + 2 * margin, max(ys) - min(ys) + 2 * margin


_COLUMN, _ROW, _DETOUR = 170, 130, 25


def _layout(elements: Sequence[DiagramElement], flows: Sequence[DiagramFlow]) -> dict[str, list[float]]:
    """A box for each element and points for each flow, in columns by distance from the start."""
    columns, places = _columns(elements, flows), dict[str, list[float]]()
    rows: dict[int, int] = {}
    for element in elements:
        column = columns[element.id]
        rows[column] = rows.get(column, -1) + 1
        width, height = _size(element.type)
        left, top = column * _COLUMN - width / 2, rows[column] * _ROW - height / 2
        places[element.id] = [left, top, width, height]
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
    order = _flow_order([it.id for it in sorted(elements, key=lambda it: it.type != "startEvent")], targets)
    columns, rank = dict.fromkeys(order, 0), {id: place for place, id in enumerate(order)}
    for id in order:
        for target in (it for it in targets[id] if rank[it] > rank[id]):
            columns[target] = max(columns[target], columns[id] + 1)
    return columns


def _flow_order(ids: list[str], targets: Mapping[str, list[str]]) -> list[str]:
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
