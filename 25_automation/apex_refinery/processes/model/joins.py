"""Parallel joins that no trial could pass, because their branches are never under way together."""

from collections.abc import Iterator
from itertools import combinations

from apex_refinery.processes.model.faults import Fault
from apex_refinery.processes.model.graph import Flow, Graph


def starved(graph: Graph) -> Iterator[Fault]:
    entering: dict[str, list[Flow]] = {}
    for flow in graph.flows:
        entering.setdefault(flow.target, []).append(flow)
    starts, choices = graph.of_type("startEvent"), set(graph.of_type("exclusiveGateway"))
    splits = {id for id in graph.elements if id not in choices and len(graph.leaving(id)) > 1}
    for join in (id for id in graph.of_type("parallelGateway") if len(entering.get(id, ())) > 1):
        # The engine does not wait for a flow that only loops back from the gateway itself.
        before = {*starts, *graph.after(starts, avoiding=[join])}
        origins = {it.id: _origins(it, entering, splits) for it in entering[join] if it.source in before}
        for one, other in combinations(origins, 2):
            if not _part_at_a_split(origins[one], origins[other]):
                reason = f"it waits for both `{one}` and `{other}`, which are never taken together"
                yield Fault("unreachable", join, reason, "Merge alternatives at an exclusive gateway.")
                break


def _origins(last: Flow, entering: dict[str, list[Flow]], splits: set[str]) -> dict[str, set[str]]:
    """By split, those of its flows that can lead to `last` before the join has been passed."""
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


def _part_at_a_split(one: dict[str, set[str]], other: dict[str, set[str]]) -> bool:
    return any(len(one[split] | other[split]) > 1 for split in one.keys() & other.keys())
