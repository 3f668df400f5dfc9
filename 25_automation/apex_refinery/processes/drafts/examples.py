"""Values for a draft's variables that lead by a short way to an end."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import Any

from apex_refinery.processes.expressions.evaluator import EvaluationError, is_number
from apex_refinery.processes.expressions.expression import read_expression
from apex_refinery.processes.expressions.usage import OTHER, VariableUse, uses_of
from apex_refinery.processes.model.graph import Element, Graph, expression_key, part_of
from apex_refinery.processes.model.timers import is_fixed_time
from apex_refinery.processes.play.variables import VariableScope

_MOST_TRIES = 500
_EXPECTED: dict[str, Sequence[Any]] = {"timer": ("PT1H",), "while": (False, True)}
_EXPECTED |= dict.fromkeys(("", "condition", "until"), (True, False))
_OF_TYPE = {"string": "text", "number": 1, "integer": 1, "boolean": True, "list": ["item"], "object": {}}


def uses_by_key(graph: Graph) -> dict[str, list[VariableUse]]:
    """What each expression reads. A mapping's source gets examples that suit its target's readers."""
    found = {key: _uses(graph, key, _EXPECTED.get(part_of(key), ())) for key in graph.expressions}
    for element in graph.elements.values():
        if element.loop and (key := expression_key(element.id, "items")) in found:
            found[key] = _uses(graph, key, [_example_items(element.loop.item, found)])
        for part, names in (("in", element.data.inputs), ("out", element.data.outputs)):
            for name in names:
                key = expression_key(element.id, part, name)
                others = (use for other, uses in found.items() if other != key for use in uses)
                found[key] = _uses(
                    graph, key, [it for use in others if use.path == name for it in use.examples]
                )
    return found


def _example_items(item: str, found: Mapping[str, list[VariableUse]]) -> list[Any] | int:
    """One item with the fields that the instances read. A marker that names no item takes a count."""
    if not item:
        return 1
    of_item = [it for uses in found.values() for it in uses if it.path.partition(".")[0] == item]
    scope = VariableScope()
    scope.declare({it.path: candidates_for([it])[0] for it in reversed(of_item) if it.examples})
    return [scope.own.get(item, "item")]


def _uses(graph: Graph, key: str, expected: Sequence[Any]) -> list[VariableUse]:
    source = graph.expressions[key]
    if part_of(key) == "timer" and is_fixed_time(source.text):
        return []
    return uses_of(read_expression(source).tree, expected)


def candidates_for(uses: Sequence[VariableUse]) -> list[Any]:
    found = list({repr(it): it for use in uses for it in use.examples}.values())
    if any(it.is_choice for it in uses) and OTHER not in found:
        found.append(OTHER)
    return found or ["text"]


def example_of(type: str | list[Any]) -> Any:
    return type[0] if isinstance(type, list) else _OF_TYPE.get(type, "text")


def type_of(value: Any) -> str:
    kinds = {bool: "boolean", str: "string", list: "list", dict: "object"}
    return "number" if is_number(value) else kinds.get(type(value), "any")


def chosen_values(
    graph: Graph, uses: Mapping[str, list[VariableUse]], candidates: Mapping[str, list[Any]]
) -> dict[str, Any]:
    """At each choice in turn, the values that take the flow which is nearest to an end."""
    chosen: dict[str, Any] = {}
    distances = _distances(graph)
    for element in _in_flow_order(graph):
        read = (it.path for flow in graph.leaving(element.id) for it in uses.get(flow.id, ()))
        paths = [it for it in dict.fromkeys(read) if it in candidates and it not in chosen]
        combinations = islice(product(*(candidates[it] for it in paths)), _MOST_TRIES)
        tries = (dict(zip(paths, it, strict=True)) for it in combinations)
        chosen |= min(tries, key=lambda it: distances.get(_reached(graph, element, chosen | it), math.inf))
    return {path: chosen.get(path, values[0]) for path, values in candidates.items()}


def _in_flow_order(graph: Graph) -> list[Element]:
    parents = dict.fromkeys(it.parent for it in graph.elements.values())
    order = [id for parent in parents for id in graph.entries(parent)]
    for id in order:  # It grows as it is read.
        order += [it for it in dict.fromkeys(graph.next(id)) if it not in order and it in graph.elements]
    return [graph.elements[id] for id in order]


def _reached(graph: Graph, element: Element, values: Mapping[str, Any]) -> str:
    """Where the values lead, also through the gateways that follow at once and read the same variables."""
    scope, reached, passed = VariableScope(), "", set[str]()
    scope.declare(values)
    while element.id not in passed and (target := _taken(graph, element, scope.own)):
        passed.add(element.id)
        reached, element = target, graph.elements[target]
        sources = (graph.expressions[it.id] for it in graph.leaving(target) if it.id in graph.expressions)
        read = [use.path for it in sources for use in uses_of(read_expression(it).tree)]
        if element.type != "exclusiveGateway" or not values.keys() >= set(read):
            break
    return reached


def _taken(graph: Graph, element: Element, variables: Mapping[str, Any]) -> str | None:
    for flow in sorted(graph.leaving(element.id), key=lambda it: it.id == element.default):
        source = graph.expressions.get(flow.id)
        with suppress(EvaluationError):
            if flow.target in graph.elements and (not source or read_expression(source).is_true(variables)):
                return flow.target
    return None


def _distances(graph: Graph) -> dict[str, int]:
    """To the nearest end that throws no error."""
    ends = (it for it in graph.elements.values() if not graph.leaving(it.id))
    level = [it.id for it in ends if not (it.event and it.event.kind == "error")]
    found, steps = dict[str, int](), 0
    while level:
        found |= dict.fromkeys(level, steps)
        level = list({it.source for id in level for it in graph.entering(id)} - found.keys())
        steps += 1
    return {id: found.get(id, len(graph.elements)) for id in graph.elements}
