"""Checks that every expression can be evaluated, and that something gives each variable that is read."""

from collections.abc import Iterable, Iterator

from apex_refinery.processes.expressions.expression import read_expression
from apex_refinery.processes.expressions.source import ExpressionSource
from apex_refinery.processes.expressions.usage import uses_of
from apex_refinery.processes.model.bindings import Bindings
from apex_refinery.processes.model.conditions import ConditionComparison, read_condition
from apex_refinery.processes.model.faults import Fault
from apex_refinery.processes.model.graph import RESULTS_ONLY, Element, Graph, owner_of, part_of
from apex_refinery.processes.model.placeholders import placeholder_expressions, placeholder_paths
from apex_refinery.processes.model.results import is_known, never_true, result_paths
from apex_refinery.processes.model.timers import is_fixed_time, read_schedule

SELF = "self"
"""In a prompt, the task itself."""
_OF_SELF = ("name", "documentation", "script", "inputs", "variables")
_OF_INSTANCES = ("loopCounter", "nrOfInstances", "nrOfActiveInstances", "nrOfCompletedInstances")
_OF_ZEEBE_INSTANCES = ("numberOfInstances", "numberOfActiveInstances", "numberOfCompletedInstances")
_PARTS = {"timer": "time", "items": "collection", "in": "input mapping", "out": "output mapping"}
_PARTS |= {"script": "expression", "result": "output element", "payload": "payload"}


def data_faults(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    known = known_paths(graph, bindings)
    for key, source in graph.expressions.items():
        found = _expression_faults(key, source, known, bindings)
        yield from (it.replace(in_bindings=key in bindings.expressions) for it in found)
    for id, prompt in bindings.prompts.items():
        paths = (it for it in placeholder_paths(prompt) if it not in (f"{SELF}.{part}" for part in _OF_SELF))
        yield from (it.replace(in_bindings=True) for it in _unknown_paths(id, paths, known))
    yield from _unfillable_placeholders(bindings, {it.partition(".")[0] for it in known})


def given_by(element: Element) -> Iterator[str]:
    """The variables that the file itself sets there."""
    yield from (*element.data.inputs, *element.data.outputs, element.data.computes)
    yield from (element.event.code_variable, element.event.payload_variable) if element.event else ()
    if element.loop:
        yield from (element.loop.item, element.loop.results, *_OF_INSTANCES, *_OF_ZEEBE_INSTANCES)


def variable_names(graph: Graph, bindings: Bindings) -> list[str]:
    names = [*(bindings.variables or ()), *(name for it in bindings.messages.values() for name in it)]
    names += [name for it in bindings.steps.values() for name in it.sets]
    names += [name for it in bindings.fixtures.values() for name in it.default or ()]
    names += [name for it in graph.elements.values() for name in given_by(it)]
    return list(dict.fromkeys(name.partition(".")[0] for name in names if name))


def known_paths(graph: Graph, bindings: Bindings) -> list[str]:
    """A path that ends in `.*` covers everything inside it."""
    return [*result_paths(bindings), *(f"{name}.*" for name in variable_names(graph, bindings))]


def _expression_faults(
    key: str, source: ExpressionSource, known: list[str], bindings: Bindings
) -> Iterator[Fault]:
    id, part = owner_of(key), part_of(key)
    try:
        paths = _paths_in(source, is_time=part == "timer")
    except ValueError as error:
        remedy = f"Write what it should give as `{key}`, under `expressions` in the bindings file."
        yield Fault(
            "unsupported", id, f"its {_PARTS.get(part, 'condition')} cannot be evaluated: {error}", remedy
        )
        return
    # A mapping may name what only some cases or replies give.
    if part not in ("in", "out", "result", "payload"):
        yield from _unknown_paths(id, paths, known)
    if not part:
        yield from never_true(id, _comparisons_of_results(source, known), bindings)


def _comparisons_of_results(source: ExpressionSource, known: list[str]) -> list[ConditionComparison]:
    """Those on a task's own result, if the condition is simple enough to list them."""
    try:
        compared = read_condition(source.text).comparisons
    except ValueError:
        return []
    results = (it for it in compared if f"{it.path.partition('.')[0]}.*" not in known)
    # Python takes any text as true or false.
    is_strict = source.language == RESULTS_ONLY or source.text.startswith(("=", "$", "#"))
    return [it for it in results if is_strict or it.constant is not True]


def _paths_in(source: ExpressionSource, *, is_time: bool) -> Iterable[str]:
    if source.language == RESULTS_ONLY:
        return read_condition(source.text).paths
    if is_time and is_fixed_time(source.text):
        read_schedule(source.text)
        return ()
    return [it.path for it in uses_of(read_expression(source).tree)]


def _unknown_paths(id: str, paths: Iterable[str], known: list[str]) -> Iterator[Fault]:
    for path in dict.fromkeys(paths):
        if not is_known(path, known):
            shown = ", ".join([it for it in known if not it.startswith("visits.")][:20])
            remedy = (
                f"Add it to a task's `sets` or to `variables` in the bindings file, or use one of: {shown}."
            )
            yield Fault("unbound", id, f"no task gives `{path}`", remedy)


def _unfillable_placeholders(bindings: Bindings, roots: set[str]) -> Iterator[Fault]:
    """Only braces around the process's own data count. Others may be meant literally."""
    for id, prompt in bindings.prompts.items():
        for root in (it for it in placeholder_expressions(prompt) if it in roots):
            remedy = f"Write only a path, such as `{{{{ {root} }}}}`. A list's first item is `.0`."
            yield Fault("unsupported", id, f"its prompt quotes `{root}` in an expression", remedy, True)
    for id, task in bindings.tasks.items():
        for path in (it for it in placeholder_paths(task.identity) if it.partition(".")[0] in roots):
            yield Fault("unsupported", id, f"its identity quotes `{path}`", "Only a `prompt` can.", True)
