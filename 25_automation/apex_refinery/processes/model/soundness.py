"""Checks that a graph can run to an end, and that each of its tasks is bound."""

from collections.abc import Iterator
from itertools import combinations

from apex_refinery.common import limits
from apex_refinery.processes.model.bindings import Bindings
from apex_refinery.processes.model.faults import Fault
from apex_refinery.processes.model.graph import (
    AGENT_TASKS,
    CATCHING,
    HUMAN_TASKS,
    MAIN,
    ONE_WAY_GATEWAYS,
    UNCONDITIONAL_GATEWAYS,
    Element,
    Flow,
    Graph,
    expression_key,
)


def faults_of(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    yield from _structure_faults(graph, bindings)
    yield from _deadlocked_joins(graph)
    yield from _too_many_branches(graph)
    yield from _binding_faults(graph, bindings)
    yield from unbounded_loops(graph, bindings)
    for element in graph.elements.values():
        yield from _element_faults(element, graph)
    for flow in graph.flows:
        yield from _flow_faults(flow, graph)
    for id, task in bindings.tasks.items():
        for excess in task.ceiling.exceeded_by(task.grant):
            yield Fault("above-ceiling", id, f"{excess} is above its ceiling", in_bindings=True)


def unreached(graph: Graph) -> list[str]:
    entries = [id for parent in {it.parent for it in graph.elements.values()} for id in graph.entries(parent)]
    reached = graph.after(entries) | {*entries}
    return [it.id for it in graph.elements.values() if not (it.id in reached or it.is_standby)]


def dead_ends(graph: Graph) -> list[str]:
    """Where a path stops without an end event. That is usual only in a sub-process with no start event."""
    found = (it for it in graph.elements.values() if it.type != "endEvent" and not it.is_standby)
    return [it.id for it in found if not graph.leaving(it.id) and graph.starts(it.parent)]


def _structure_faults(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    if not graph.starts(MAIN):
        yield Fault("malformed", None, "It has no start event", "Give the process exactly one.")
        return
    lost, stops = unreached(graph), set(dead_ends(graph)) - set(bindings.ends)
    ends = {id for id in graph.elements if not graph.leaving(id)} - stops
    for id in graph.elements:
        if id in lost:
            remedy = "Connect it, or list it under `ignore` in the bindings file."
            yield Fault("unreachable", id, "no flow from the start leads to it", remedy, ignorable=True)
        elif id not in ends and ends.isdisjoint(graph.after([id])):
            remedy = "Connect it to one, or list its path's last element under `ends` in the bindings file."
            yield Fault("unreachable", id, "no end event can be reached from it", remedy)


def _element_faults(it: Element, graph: Graph) -> Iterator[Fault]:
    if it.default and it.default not in (flow.id for flow in graph.leaving(it.id)):
        yield Fault("malformed", it.id, "its default flow does not leave it", "Choose one that does.")
    host = graph.elements.get(it.attached_to or "")
    if it.attached_to is not None and (host is None or host.parent != it.parent or host.attached_to):
        yield Fault("malformed", it.id, "it is attached to no activity", "Attach it to one.")
    if it.type == "eventBasedGateway":
        for id in (id for id in graph.next(it.id) if id in graph.elements):
            if graph.elements[id].type not in CATCHING:
                yield Fault("malformed", id, "it follows an event-based gateway, and catches no event")
    if it.is_standby and not graph.starts(it.id):
        yield Fault("malformed", it.id, "it has no start event", "Give it one.")
    for key, what in missing_expressions(it, graph):
        yield Fault(
            "unbound", it.id, f"it has no {what}", f"Add `{key}` under `expressions` in the bindings file."
        )


def missing_expressions(it: Element, graph: Graph) -> Iterator[tuple[str, str]]:
    """The key of each expression that the element needs and lacks, and what that expression is."""
    needed: dict[str, str] = {}
    if it.event and not graph.starts_at_once(it) and it.event.kind in ("timer", "conditional"):
        needed |= {"timer": "time"} if it.event.kind == "timer" else {"condition": "condition"}
    if it.loop and it.loop.kind != "standard":
        needed["items"] = "collection or count"
    elif it.loop and it.loop.maximum is None:
        needed["while"] = "loop condition"
    keys = ((expression_key(it.id, part), what) for part, what in needed.items())
    return (pair for pair in keys if pair[0] not in graph.expressions)


def _too_many_branches(graph: Graph) -> Iterator[Fault]:
    """SpiffWorkflow expands what follows a join once for each branch, so its work multiplies."""
    ways = 1
    for id in (it.id for it in graph.elements.values() if it.type not in ONE_WAY_GATEWAYS):
        ways *= max(1, len(graph.leaving(id)))
        if ways > limits.PROCESS_BRANCHINGS:
            reason = f"the parallel splits up to it multiply to more than {limits.PROCESS_BRANCHINGS:,} ways"
            yield Fault("unsupported", id, reason, "Split the process, or put some tasks in a row.")
            return


def _unbound_tasks(graph: Graph, bindings: Bindings) -> list[Element]:
    lost = unreached(graph)
    tasks = (it for it in graph.elements.values() if it.is_task and not it.data.computes)
    return [
        it for it in tasks if it.id not in bindings.steps and not (it.id in lost and it.id in bindings.ignore)
    ]


def _binding_faults(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    # An ad-hoc sub-process with no binding is reported as unsupported.
    for it in (it for it in _unbound_tasks(graph, bindings) if it.type != "adHocSubProcess"):
        section = "`tasks`, `commands` or `fixtures`" if it.type in AGENT_TASKS else "`people`"
        remedy = f"Add `{it.id}` under {section} in the bindings file."
        if it.type == "callActivity":
            remedy = f"List the called process's file under `files`, or add `{it.id}` under {section}."
        yield Fault("unbound", it.id, "it has no binding", remedy)
    automatic = [*bindings.tasks, *bindings.commands, *bindings.fixtures]
    for bound, types, what in (
        (automatic, AGENT_TASKS, "agent"),
        (list(bindings.people), HUMAN_TASKS, "human"),
    ):
        for id in (id for id in bound if id not in graph.of_type(*types)):
            remedy = "Use the task's id. User tasks go under `people`, and service tasks under `tasks`."
            yield Fault("unbound", id, f"the graph has no {what} task of this id", remedy, in_bindings=True)
    for id in (it for it in automatic if it in bindings.people):
        yield Fault("malformed", id, "it is bound to an agent and to a person", "Keep one.", in_bindings=True)
    for id in (it for it in automatic if automatic.count(it) > 1):
        yield Fault("malformed", id, "it is bound twice", "Keep one.", in_bindings=True)
    for id in (it for it in (*bindings.max_visits, *bindings.ends) if it not in graph.elements):
        yield Fault("unbound", id, "the graph has no element of this id", "Correct it, or remove it.", True)


def unbounded_loops(graph: Graph, bindings: Bindings) -> Iterator[Fault]:
    """Reports each loop once, at one of its tasks if it has any."""
    bounded, named = list(bindings.visit_limits), set[str]()
    for id in sorted(graph.elements.keys() - bounded, key=lambda id: (id not in bindings.steps, id)):
        element = graph.elements[id]
        remedy = "" if element.is_task else f"Add `{id}: 3` under `max_visits` in the bindings file."
        if id not in named and id in (ahead := graph.after([id], avoiding=bounded)):
            named |= {other for other in ahead if id in graph.after([other], avoiding=bounded)}
            yield Fault("unbounded", id, "it is in a loop with no bound", remedy)
        elif element.loop and element.loop.kind == "standard" and element.loop.maximum is None:
            yield Fault("unbounded", id, "its loop marker has no bound", remedy)
        elif element.type == "callActivity" and element in graph.within(element):
            yield Fault("unbounded", id, "the process that it calls leads back to it", remedy)


def _flow_faults(flow: Flow, graph: Graph) -> Iterator[Fault]:
    source, target = graph.elements.get(flow.source), graph.elements.get(flow.target)
    if not (source and target and _may_connect(source, target)):
        yield Fault("malformed", flow.id, "it does not lead from one element on to another", "Reconnect it.")
    elif flow.id in graph.expressions and source.type in UNCONDITIONAL_GATEWAYS:
        reason = "it has a condition, and leaves no exclusive gateway"
        remedy = (
            "The engines do not evaluate it. To do the same, list the flow under `ignore` in the bindings."
        )
        yield Fault("unsupported", flow.id, reason, remedy, ignorable=True)
    elif lacks_a_condition(flow, graph):
        remedy = "Give it one, in the file or under `expressions`, or make it the gateway's default flow."
        yield Fault("unbound", flow.id, "it leaves a gateway with no condition", remedy)


def _may_connect(source: Element, target: Element) -> bool:
    is_enterable = not (target.type == "startEvent" or target.attached_to or target.is_standby)
    return is_enterable and source.type != "endEvent" and source.parent == target.parent


def lacks_a_condition(flow: Flow, graph: Graph) -> bool:
    source = graph.elements[flow.source]
    must_choose = source.type == "exclusiveGateway" and len(graph.leaving(source.id)) > 1
    return must_choose and flow.id not in graph.expressions and flow.id != source.default


def _deadlocked_joins(graph: Graph) -> Iterator[Fault]:
    """Parallel joins that wait for branches which never run together."""
    entering: dict[str, list[Flow]] = {}
    for flow in graph.flows:
        entering.setdefault(flow.target, []).append(flow)
    starts, choices = graph.of_type("startEvent"), set(graph.of_type(*ONE_WAY_GATEWAYS))
    for it in (it for it in graph.elements.values() if it.attached_to and it.event):
        entering[it.id] = [Flow(it.id, str(it.attached_to), it.id)]
    # A boundary event that does not interrupt starts a parallel branch.
    hosts = {it.attached_to for it in graph.elements.values() if it.event and not it.event.interrupts}
    splits = {
        id for id in graph.elements if id in hosts or (id not in choices and len(graph.leaving(id)) > 1)
    }
    defaults = {it.default for it in graph.elements.values() if it.type == "inclusiveGateway"}
    for join in (id for id in graph.of_type("parallelGateway") if len(entering.get(id, ())) > 1):
        # SpiffWorkflow does not wait for a flow that only loops back from the gateway itself.
        before = {*starts, *graph.after(starts, avoiding=[join])}
        origins = {it.id: _origins(it, entering, splits) for it in entering[join] if it.source in before}
        for one, other in combinations(origins, 2):
            if not _diverge_at_a_split(origins[one], origins[other], defaults):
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


def _diverge_at_a_split(
    one: dict[str, set[str]], other: dict[str, set[str]], defaults: set[str | None]
) -> bool:
    """An inclusive gateway takes its default flow only when it takes no other."""
    return any(len((one[split] | other[split]) - defaults) > 1 for split in one.keys() & other.keys())
