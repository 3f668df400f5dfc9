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
_CONTAINERS = {"subProcess": "sub-process", "transaction": "sub-process", "callActivity": "call"}
_CONTAINERS |= {"receiveTask": "receive"}
_MARKS = {"parallelGateway": "+", "exclusiveGateway": "\N{MULTIPLICATION SIGN}", "inclusiveGateway": "○"}
_MARKS |= {"eventBasedGateway": "◎", "message": "✉", "timer": "◷", "error": "↯", "signal": "△", "link": "→"}
_MARKS |= {"escalation": "↑", "conditional": "≡", "terminate": "●", "cancel": "✕"}


class Shape(Struct):
    id: str
    kind: str
    """Who does a task, or else `lane` or the element's type."""
    x: float
    y: float
    width: float
    height: float
    lines: list[str]
    change: str
    mark: str = ""
    """The sign inside an event or a gateway."""
    is_open: bool = False
    """It is a sub-process with its elements drawn inside."""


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
    is_drawn = any(len(it.at) == 4 for it in elements)
    places = _own_layout(graph) if is_drawn else _layout(elements, flows)
    changes = {it.id: it.change for it in differing}
    lanes = [_lane(it) for it in graph.lanes if is_drawn and len(it.at) == 4]
    shapes = [_shape(it, places[it.id], changes.get(it.id, "")) for it in elements]
    # The largest first, so a sub-process lies behind what it holds, and a task behind its boundary events.
    shapes.sort(key=lambda it: -it.width * it.height)
    placed = [it for it in flows if it.id in places and ">" not in it.id]  # Link events have no line.
    arrows = [_arrow(it, places[it.id], changes.get(it.id, "")) for it in placed]
    box = _box([*lanes, *shapes], [places[it.id] for it in placed])
    return Drawing(box, lanes, shapes, arrows, [*differing])


def _lane(lane: DiagramLane) -> Shape:
    x, y, width, height = lane.at
    return Shape(lane.id, "lane", x, y, width, height, [lane.name[:40]], "")


def _shape(element: DiagramElement, place: list[float], change: str) -> Shape:
    variety, _, kind = element.type.rpartition(" ")
    is_task, mark = not kind.endswith(("Event", "Gateway")), _MARKS.get(variety or kind, "")
    if is_task:
        is_bound = "output" in element.bound or kind not in _CONTAINERS
        kind = "person" if element.person else variety or ("agent" if is_bound else _CONTAINERS[kind])
    room = max(8, int(place[2] // _CHARACTER)) if is_task else 24
    lines = wrap(element.name or element.id * is_task, room, max_lines=3 if is_task else 1, placeholder="…")
    return Shape(
        element.id,
        kind,
        place[0],
        place[1],
        place[2],
        place[3],
        lines,
        change,
        mark,
        kind == "sub-process" and place[3] > 110,
    )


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


def _own_layout(graph: Diagram) -> dict[str, list[float]]:
    """The file's diagram. What it leaves out, such as a task that a variant adds, goes in a row below."""
    places: dict[str, list[float]] = {it.id: [*it.at] for it in graph.elements if len(it.at) == 4}
    boxes = [*places.values(), *(it.at for it in graph.lanes if len(it.at) == 4)]
    left, floor = min(it[0] for it in boxes), max(it[1] + it[3] for it in boxes)
    for column, element in enumerate([it for it in graph.elements if it.id not in places]):
        places[element.id] = [left + column * _COLUMN, floor + 2 * _DETOUR, *_size(element.type)]
    for flow in (it for it in graph.flows if {it.source, it.target} <= places.keys()):
        source, target = places[flow.source], places[flow.target]
        places[flow.id] = [*flow.at] or [*_edge_toward(source, target), *_edge_toward(target, source)]
    return places


def _edge_toward(box: list[float], other: list[float]) -> tuple[float, float]:
    (x, y), (to_x, to_y) = ((it[0] + it[2] / 2, it[1] + it[3] / 2) for it in (box, other))
    share = 1 / max(1, 2 * abs(to_x - x) / (box[2] or 1), 2 * abs(to_y - y) / (box[3] or 1))
    return x + (to_x - x) * share, y + (to_y - y) * share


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
