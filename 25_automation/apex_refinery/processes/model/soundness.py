"""Checks that a graph and its bindings can run to an end."""

import json
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

from apex_refinery.common import limits
from apex_refinery.processes.model.bindings import Bindings
from apex_refinery.processes.model.conditions import (
    BUILT_IN,
    ORDERS,
    ConditionComparison,
    placeholder_expressions,
    placeholder_paths,
    read_condition,
)
from apex_refinery.processes.model.faults import Fault
from apex_refinery.processes.model.graph import AGENT_TASKS, HUMAN_TASKS, Element, Flow, Graph

# A type, or the options of a decision. `object` is an agent's JSON, which may be anything.
_Kind = type | tuple[str, ...]
_CONDITIONS = "Use paths, constants, comparisons, `and`, `or`, `not`, `in` and `contains(a, b)`."


def faults_of(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    yield from _structure_faults(graph)
    yield from _too_many_branches(graph)
    yield from _default_flow_faults(graph)
    yield from _unfillable_placeholders(bindings)
    yield from _binding_faults(graph, bindings)
    yield from _unbounded_loops(graph, bindings)
    for flow in graph.flows:
        yield from _flow_faults(flow, graph, bindings)
    for id, step in bindings.steps.items():
        unknown = _unknown_paths(id, placeholder_paths(step.prompt), bindings)
        yield from (fault.replace(in_bindings=True) for fault in unknown)
    for id, task in bindings.tasks.items():
        for excess in task.ceiling.exceeded_by(task.grant):
            yield Fault("above-ceiling", id, f"{excess} is above its ceiling", in_bindings=True)


def _structure_faults(graph: Graph) -> Iterator[Fault]:
    starts, ends = graph.of_type("startEvent"), set(graph.of_type("endEvent"))
    if len(starts) != 1:
        at, reason = (starts[1], "it is a second start event") if starts else (None, "It has no start event")
        yield Fault("malformed", at, reason, "Give the process exactly one.")
        return
    reached = graph.after([*starts, *graph.of_type("boundaryEvent")]) | {*starts}
    for id in graph.elements.keys() - graph.of_type("boundaryEvent"):
        if id not in reached:
            yield Fault("unreachable", id, "no flow from the start leads to it")
        elif id not in ends and ends.isdisjoint(graph.after([id])):
            yield Fault("unreachable", id, "no end event can be reached from it", "Connect it to one.")
    yield from _deadlocked_joins(graph)


def _default_flow_faults(graph: Graph) -> Iterator[Fault]:
    for it in (it for it in graph.elements.values() if it.default):
        leaving = [flow.id for flow in graph.leaving(it.id)]
        if it.default not in leaving:
            yield Fault("malformed", it.id, "its default flow does not leave it", "Choose one that does.")
        elif it.type in (*AGENT_TASKS, *HUMAN_TASKS) and len(leaving) > 1:
            reason = "it has a default flow, but a task takes all of its flows"
            yield Fault("unsupported", it.id, reason, "Put an exclusive gateway after it.")


def _unfillable_placeholders(bindings: Bindings) -> Iterator[Fault]:
    """Only braces around the process's own data count. Others may be meant literally."""
    roots = bindings.data_names
    for id, step in bindings.steps.items():
        for root in (it for it in placeholder_expressions(step.prompt) if it in roots):
            remedy = f"Write only a path, such as `{{{{ {root} }}}}`. A list's first item is `.0`."
            yield Fault("unsupported", id, f"its prompt quotes `{root}` in an expression", remedy, True)
    for id, task in bindings.tasks.items():
        for path in (it for it in placeholder_paths(task.identity) if it.partition(".")[0] in roots):
            yield Fault("unsupported", id, f"its identity quotes `{path}`", "Only a `prompt` can.", True)


def _too_many_branches(graph: Graph) -> Iterator[Fault]:
    """SpiffWorkflow expands what follows a join once for each branch, so its work multiplies."""
    ways = 1
    for id in (it.id for it in graph.elements.values() if it.type != "exclusiveGateway"):
        ways *= max(1, len(graph.leaving(id)))
        if ways > limits.PROCESS_BRANCHINGS:
            reason = f"the parallel splits up to it multiply to more than {limits.PROCESS_BRANCHINGS:,} ways"
            yield Fault("unsupported", id, reason, "Split the process, or put some tasks in a row.")
            return


def _binding_faults(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    for id in (id for id in graph.of_type(*AGENT_TASKS, *HUMAN_TASKS) if id not in bindings.steps):
        section = "tasks" if graph.elements[id].type in AGENT_TASKS else "people"
        yield Fault("unbound", id, "it has no binding", f"Add `{id}` under `{section}` in the bindings file.")
    for bound, types, what in (
        (bindings.tasks, AGENT_TASKS, "agent"),
        (bindings.people, HUMAN_TASKS, "human"),
    ):
        for id in (id for id in bound if id not in graph.of_type(*types)):
            remedy = "Use the task's id. User tasks go under `people`, and service tasks under `tasks`."
            yield Fault("unbound", id, f"the graph has no {what} task of this id", remedy, in_bindings=True)
    for id in bindings.tasks.keys() & bindings.people.keys():
        yield Fault("malformed", id, "it is bound to an agent and to a person", "Keep one.", in_bindings=True)


def _unbounded_loops(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    """Reports each loop once, at one of its tasks if it has any."""
    bounded, named = [id for id, step in bindings.steps.items() if step.max_visits], set[str]()
    for id in sorted(graph.elements.keys() - bounded, key=lambda id: (id not in bindings.steps, id)):
        if id not in named and id in (ahead := graph.after([id], avoiding=bounded)):
            named |= {other for other in ahead if id in graph.after([other], avoiding=bounded)}
            yield Fault("unbounded", id, "it is in a loop with no bound")


def _flow_faults(flow: Flow, graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    source, target = graph.elements.get(flow.source), graph.elements.get(flow.target)
    if source is None or target is None or source.type == "endEvent" or target.type == "startEvent":
        yield Fault("malformed", flow.id, "it does not lead from one element on to another", "Reconnect it.")
    elif flow.condition and source.type != "exclusiveGateway":
        yield Fault("unsupported", flow.id, "it has a condition, and leaves no exclusive gateway")
    elif flow.condition:
        yield from _condition_faults(flow, bindings)
    elif _must_choose(source, graph) and flow.id != source.default:
        remedy = "Give it one, or make it the gateway's default flow."
        yield Fault("unbound", flow.id, "it leaves a gateway with no condition", remedy)


def _must_choose(element: Element, graph: Graph) -> bool:
    return element.type == "exclusiveGateway" and len(graph.leaving(element.id)) > 1


def _condition_faults(flow: Flow, bindings: Bindings) -> Iterator[Fault]:
    try:
        condition = read_condition(flow.condition)
    except ValueError as error:
        yield Fault("unsupported", flow.id, f"its condition cannot be evaluated: {error}", _CONDITIONS)
    else:
        yield from _unknown_paths(flow.id, condition.paths, bindings)
        yield from _never_true(flow.id, condition.comparisons, bindings)


def _unknown_paths(id: str, paths: Iterable[str], bindings: Bindings) -> Iterator[Fault]:
    known = known_paths(bindings)
    for path in dict.fromkeys(paths):
        if not is_known(path, known):
            yield Fault("unbound", id, f"no task gives `{path}`", f"Use one of: {', '.join(known)}.")


def known_paths(bindings: Bindings) -> list[str]:
    """A path that ends in `.*` covers an agent's JSON and everything inside it."""
    paths = [BUILT_IN[0], *(f"visits.{id}" for id in bindings.steps)]
    paths += [task.output + ".*" * (task.format == "json") for task in bindings.tasks.values()]
    for task in bindings.people.values():
        parts = ("", ".decision", ".comment") if task.options else ("",)
        paths += [task.output + part for part in parts]
    return list(dict.fromkeys(paths))


def is_known(path: str, known: list[str]) -> bool:
    return path in known or f"{path.partition('.')[0]}.*" in known


def _deadlocked_joins(graph: Graph) -> Iterator[Fault]:
    """Parallel joins that wait for branches which never run together."""
    entering: dict[str, list[Flow]] = {}
    for flow in graph.flows:
        entering.setdefault(flow.target, []).append(flow)
    starts, choices = graph.of_type("startEvent"), set(graph.of_type("exclusiveGateway"))
    splits = {id for id in graph.elements if id not in choices and len(graph.leaving(id)) > 1}
    for join in (id for id in graph.of_type("parallelGateway") if len(entering.get(id, ())) > 1):
        # SpiffWorkflow does not wait for a flow that only loops back from the gateway itself.
        before = {*starts, *graph.after(starts, avoiding=[join])}
        origins = {it.id: _origins(it, entering, splits) for it in entering[join] if it.source in before}
        for one, other in combinations(origins, 2):
            if not _diverge_at_a_split(origins[one], origins[other]):
                reason = f"it waits for both `{one}` and `{other}`, which are never taken together"
                yield Fault("unreachable", join, reason, "Merge alternatives at an exclusive gateway.")
                break


def _origins(last: Flow, entering: dict[str, list[Flow]], splits: set[str]) -> dict[str, set[str]]:
    """For each split, its flows that can lead to `last` without passing through the join."""
    found: dict[str, set[str]] = {}
    seen, pending = {last.target}, [last]
    while pending:
        flow = pending.pop()
        if flow.source in splits and flow.source != last.target:
            found.setdefault(flow.source, set()).add(flow.id)
        if flow.source not in seen:
            seen.add(flow.source)
            pending += entering.get(flow.source, ())
    return found


def _diverge_at_a_split(one: dict[str, set[str]], other: dict[str, set[str]]) -> bool:
    return any(len(one[split] | other[split]) > 1 for split in one.keys() & other.keys())


def _never_true(flow: str, comparisons: Iterable[ConditionComparison], bindings: Bindings) -> Iterator[Fault]:
    """No data could satisfy these, so every trial would silently take the same flow."""
    for it in comparisons:
        kinds = list(_kinds(it.path, bindings))
        if kinds and not any(_fits(it, kind) for kind in kinds):
            wanted = "a number" if it.sign in ORDERS and kinds[0] is not float else _spelling(it.constant)
            yield Fault("unbound", flow, f"`{it.path}` is never {wanted}", _remedy_for(it.path, kinds[0]))


def _kinds(path: str, bindings: Bindings) -> Iterator[_Kind]:
    """Several tasks may share an output."""
    root, _, rest = path.partition(".")
    if path == "input" or root == "visits":
        yield str if path == "input" else float
    for task in (it for it in bindings.tasks.values() if it.output == root):
        if task.format == "json" or not rest:
            yield object if task.format == "json" else str
    for person in (it for it in bindings.people.values() if it.output == root):
        parts: dict[str, _Kind] = {"": dict, "decision": person.options, "comment": str}
        if rest in (parts if person.options else ("",)):
            yield parts[rest] if person.options else str


def _fits(comparison: ConditionComparison, kind: _Kind) -> bool:
    constant = comparison.constant
    if kind is object:
        return True
    if comparison.sign in ORDERS:
        return kind is float and isinstance(constant, float)
    return constant is None or (constant in kind if isinstance(kind, tuple) else type(constant) is kind)


def _spelling(constant: Any) -> str:
    return f"{constant:g}" if isinstance(constant, float) else json.dumps(constant, ensure_ascii=False)[:60]


def _remedy_for(path: str, kind: _Kind) -> str:
    if isinstance(kind, tuple):
        return f"Compare it with one of: {', '.join(map(_spelling, kind))}."
    if kind is str:
        return "It is text. Only a task with `format: json` gives numbers, or true and false."
    return f"Compare `{path}.decision`." if kind is dict else "Compare it with a number."
