"""Whether a graph and its bindings can be played to an end."""

from collections.abc import Iterable, Iterator

from apex_refinery.common import limits
from apex_refinery.processes.model import comparisons, joins
from apex_refinery.processes.model.bindings import Bindings
from apex_refinery.processes.model.conditions import read_condition
from apex_refinery.processes.model.data import BUILT_IN, expressions_quoted, paths_quoted
from apex_refinery.processes.model.faults import Fault
from apex_refinery.processes.model.graph import AGENT_TASKS, HUMAN_TASKS, Element, Flow, Graph

_CONDITIONS = "Use paths, constants, comparisons, `and`, `or`, `not`, `in` and `contains(a, b)`."


def faults_of(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    yield from _of_structure(graph)
    yield from _too_branched(graph)
    yield from _stray_defaults(graph)
    yield from _never_filled(bindings)
    yield from _unbound(graph, bindings)
    yield from _unbounded(graph, bindings)
    for flow in graph.flows:
        yield from _of_flow(flow, graph, bindings)
    for id, step in bindings.steps.items():
        unknown = _unknown_paths(id, paths_quoted(step.prompt), bindings)
        yield from (fault.replace(in_bindings=True) for fault in unknown)
    for id, task in bindings.tasks.items():
        for excess in task.ceiling.passed_by(task.grant):
            yield Fault("above-ceiling", id, f"{excess} is above its ceiling", in_bindings=True)


def _of_structure(graph: Graph) -> Iterator[Fault]:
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
    yield from joins.starved(graph)


def _stray_defaults(graph: Graph) -> Iterator[Fault]:
    for it in (it for it in graph.elements.values() if it.default):
        leaving = [flow.id for flow in graph.leaving(it.id)]
        if it.default not in leaving:
            yield Fault("malformed", it.id, "its default flow does not leave it", "Choose one that does.")
        elif it.type in (*AGENT_TASKS, *HUMAN_TASKS) and len(leaving) > 1:
            reason = "it has a default flow, but a task takes all of its flows"
            yield Fault("unsupported", it.id, reason, "Put an exclusive gateway after it.")


def _never_filled(bindings: Bindings) -> Iterator[Fault]:
    """Braces around anything but the process's data may be meant as they stand."""
    roots = {*BUILT_IN, *(it.output for it in bindings.steps.values())}
    for id, step in bindings.steps.items():
        for root in (it for it in expressions_quoted(step.prompt) if it in roots):
            remedy = f"Write only a path, such as `{{{{ {root} }}}}`. A list's first item is `.0`."
            yield Fault("unsupported", id, f"its prompt quotes `{root}` in an expression", remedy, True)
    for id, task in bindings.tasks.items():
        for path in (it for it in paths_quoted(task.identity) if it.partition(".")[0] in roots):
            yield Fault("unsupported", id, f"its identity quotes `{path}`", "Only a `prompt` can.", True)


def _too_branched(graph: Graph) -> Iterator[Fault]:
    """The engine lays out what follows a join once for each branch, so its work multiplies."""
    ways = 1
    for id in (it.id for it in graph.elements.values() if it.type != "exclusiveGateway"):
        ways *= max(1, len(graph.leaving(id)))
        if ways > limits.PROCESS_BRANCHINGS:
            reason = f"the parallel splits up to it multiply to more than {limits.PROCESS_BRANCHINGS:,} ways"
            yield Fault("unsupported", id, reason, "Split the process, or put some tasks in a row.")
            return


def _unbound(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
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


def _unbounded(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    """Each loop is named once: by a task of its own, if it has one."""
    bounded, named = [id for id, step in bindings.steps.items() if step.max_visits], set[str]()
    for id in sorted(graph.elements.keys() - bounded, key=lambda id: (id not in bindings.steps, id)):
        if id not in named and id in (ahead := graph.after([id], avoiding=bounded)):
            named |= {other for other in ahead if id in graph.after([other], avoiding=bounded)}
            yield Fault("unbounded", id, "it is in a loop with no bound")


def _of_flow(flow: Flow, graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    source, target = graph.elements.get(flow.source), graph.elements.get(flow.target)
    if source is None or target is None or source.type == "endEvent" or target.type == "startEvent":
        yield Fault("malformed", flow.id, "it does not lead from one element on to another", "Reconnect it.")
    elif flow.condition and source.type != "exclusiveGateway":
        yield Fault("unsupported", flow.id, "it has a condition, and leaves no exclusive gateway")
    elif flow.condition:
        yield from _of_condition(flow, bindings)
    elif _must_choose(source, graph) and flow.id != source.default:
        remedy = "Give it one, or make it the gateway's default flow."
        yield Fault("unbound", flow.id, "it leaves a gateway with no condition", remedy)


def _must_choose(element: Element, graph: Graph) -> bool:
    return element.type == "exclusiveGateway" and len(graph.leaving(element.id)) > 1


def _of_condition(flow: Flow, bindings: Bindings) -> Iterator[Fault]:
    try:
        condition = read_condition(flow.condition)
    except ValueError as error:
        yield Fault("unsupported", flow.id, f"its condition cannot be evaluated: {error}", _CONDITIONS)
    else:
        yield from _unknown_paths(flow.id, condition.paths, bindings)
        yield from comparisons.futile(flow.id, condition.comparisons, bindings)


def _unknown_paths(id: str, paths: Iterable[str], bindings: Bindings) -> Iterator[Fault]:
    known = known_paths(bindings)
    for path in dict.fromkeys(paths):
        if not is_known(path, known):
            yield Fault("unbound", id, f"no task gives `{path}`", f"Use one of: {', '.join(known)}.")


def known_paths(bindings: Bindings) -> list[str]:
    """Those that end in `.*` stand for an agent's JSON, and for whatever is inside it."""
    paths = [BUILT_IN[0], *(f"visits.{id}" for id in bindings.steps)]
    paths += [task.output + ".*" * (task.format == "json") for task in bindings.tasks.values()]
    for task in bindings.people.values():
        parts = ("", ".decision", ".comment") if task.options else ("",)
        paths += [task.output + part for part in parts]
    return list(dict.fromkeys(paths))


def is_known(path: str, known: list[str]) -> bool:
    return path in known or f"{path.partition('.')[0]}.*" in known
