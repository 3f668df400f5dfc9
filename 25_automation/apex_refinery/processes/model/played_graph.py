"""The graph that a trial plays: the file's, with the expressions of its bindings applied."""

from collections.abc import Iterator

from apex_refinery.processes.expressions.source import ExpressionSource
from apex_refinery.processes.model.bindings import Bindings
from apex_refinery.processes.model.conditions import read_condition
from apex_refinery.processes.model.faults import Fault
from apex_refinery.processes.model.graph import (
    HUMAN_TASKS,
    RESULTS_ONLY,
    UNCONDITIONAL_GATEWAYS,
    Element,
    Graph,
    expression_key,
)
from apex_refinery.processes.model.placeholders import placeholder_paths
from apex_refinery.processes.model.results import is_known, result_paths
from apex_refinery.processes.model.soundness import missing_expressions

_SIMPLE_TYPES = (
    *(*HUMAN_TASKS, "serviceTask", "sendTask", "businessRuleTask"),
    *("startEvent", "endEvent", "exclusiveGateway", "parallelGateway"),
)


def as_played(graph: Graph, bindings: Bindings, faults: list[Fault]) -> Graph:
    if _reads_only_results(graph, bindings):
        return _without_variables(graph)
    flows = {it.id for it in graph.flows}
    lacking = {key for it in graph.elements.values() for key, _ in missing_expressions(it, graph)}
    for key in (it for it in bindings.expressions if it not in {*flows, *graph.expressions, *lacking}):
        remedy = "Use a flow's id, or the key that validation names."
        faults.append(Fault("unbound", key, "the graph has no expression of this key", remedy, True))
    graph = graph.with_expressions(bindings.expressions)
    unused = set(_never_evaluated(graph, bindings))
    return graph.replace(expressions={key: it for key, it in graph.expressions.items() if key not in unused})


def _never_evaluated(graph: Graph, bindings: Bindings) -> Iterator[str]:
    """The keys of the expressions that no trial needs, so that no fault is reported in them."""
    unconditional = graph.of_type(*UNCONDITIONAL_GATEWAYS)
    yield from (it.id for it in graph.flows if it.id in bindings.ignore and it.source in unconditional)
    yield from (expression_key(id, "script") for id in bindings.steps)
    for element in graph.elements.values():
        if element.default:
            yield element.default
        if graph.starts_at_once(element):
            yield from (expression_key(element.id, part) for part in ("timer", "condition"))


def _reads_only_results(graph: Graph, bindings: Bindings) -> bool:
    """Such a process could be played before there were variables, so its stored runs rely on this reading."""
    if bindings.uses_variables or not all(map(_is_simple, graph.elements.values())):
        return False
    paths = [path for prompt in bindings.prompts.values() for path in placeholder_paths(prompt)]
    if bindings.result and bindings.result.path and not bindings.result.file:
        paths.append(bindings.result.path.partition(".")[0])
    for flow in (it for it in graph.flows if it.id in graph.expressions):
        is_plain = graph.expressions[flow.id].language in ("", "feel", "juel")
        if not is_plain or flow.source not in graph.of_type("exclusiveGateway"):
            return False
        try:
            paths += read_condition(flow.condition).paths
        except ValueError:
            return False
    known = [*result_paths(bindings), "visits"]
    return all(is_known(path, known) for path in paths)


def _is_simple(element: Element) -> bool:
    return element.type in _SIMPLE_TYPES and not element.loop and (not element.event or element.is_task)


def _without_variables(graph: Graph) -> Graph:
    elements = {id: Element(id, it.type, it.name, it.default) for id, it in graph.elements.items()}
    conditions = {it.id: ExpressionSource(it.condition, RESULTS_ONLY) for it in graph.flows if it.condition}
    return graph.replace(elements=elements, expressions=conditions)
