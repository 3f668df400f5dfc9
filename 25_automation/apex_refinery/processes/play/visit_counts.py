"""The most times that each task can run in one trial, for the plan."""

import math
from collections import Counter
from contextlib import suppress
from fractions import Fraction

from apex_refinery.common import limits
from apex_refinery.processes.expressions.evaluator import EvaluationError, is_number
from apex_refinery.processes.expressions.expression import read_expression
from apex_refinery.processes.expressions.usage import uses_of
from apex_refinery.processes.model.data_flow import variable_names
from apex_refinery.processes.model.graph import MAIN, ONE_WAY_GATEWAYS, Element, expression_key
from apex_refinery.processes.model.process import Process
from apex_refinery.processes.model.timers import is_fixed_time, read_schedule
from apex_refinery.processes.play.case_input import ProcessCase

_Visits = dict[str, Fraction]


def most_visits(process: Process, case: ProcessCase) -> Counter[str]:
    """Every choice goes a task's way, and every loop reaches its bound."""
    counter, bounds = _VisitCounter(process, case), process.bindings.visit_limits
    found = _most([counter.of_body(MAIN), counter.joined])
    return Counter({id: min(math.ceil(it), bounds.get(id, limits.PROCESS_STEPS)) for id, it in found.items()})


class _VisitCounter:
    """Follows one token. Each of a join's N branches gets 1/N of what follows it, so that it counts once."""

    def __init__(self, process: Process, case: ProcessCase) -> None:
        self._graph, self._bindings, self._case = process.graph, process.bindings, case
        self._known: dict[str, _Visits] = {}
        self.joined: _Visits = {}
        """What follows an inclusive join runs in full, even if only some of its branches arrive."""

    def of_body(self, body: str) -> _Visits:
        graph = self._graph
        entries = [self._from(id) for id in graph.entries(body)]
        parts = [_most(entries) if graph.starts(body) else _total(entries)]
        for standby in (it for it in graph.inside(body) if it.is_standby):
            parts.append(_times(self._from(standby.id), self._firings(graph.starts(standby.id)[0])))
        return _total(parts)

    def _from(self, id: str) -> _Visits:
        if id not in self._known:
            self._known[id] = {}  # A flow that leads back here adds nothing: the loop's bound counts for it.
            self._known[id] = self._counted(self._graph.elements[id])
        return self._known[id]

    def _counted(self, element: Element) -> _Visits:
        graph, rounds = self._graph, self._rounds(element.id)
        onward = [self._from(flow.target) for flow in graph.leaving(element.id)]
        alternatives = [_most(onward) if element.type in ONE_WAY_GATEWAYS else _total(onward)]
        additions: list[_Visits] = []
        for boundary in graph.boundaries(element.id):
            after = _times(self._from(boundary.id), self._firings(boundary))
            if boundary.event and not boundary.event.interrupts:
                additions.append(_times(after, rounds))
            else:
                alternatives.append(after)
        own = {element.id: Fraction(1)} if element.body is None else self.of_body(element.body)
        found = _total([_times(own, self._instances(element) * rounds), _most(alternatives), *additions])
        entering = graph.entering(element.id)
        if element.type == "inclusiveGateway" and len(entering) > 1:
            self.joined = _most([self.joined, found])
        if element.type in ("parallelGateway", "inclusiveGateway"):
            ahead = graph.after([element.id])
            arriving = [it for it in entering if it.source not in ahead] or entering
            return _times(found, Fraction(1, max(1, len(arriving))))
        return found

    def _rounds(self, id: str) -> int:
        """How often the loops around an element can bring a token to it."""
        bounds, ahead = self._bindings.visit_limits, self._graph.after([id])
        if id in bounds and id in ahead:
            return bounds[id]
        in_its_loop = (it for it in ahead & bounds.keys() if id in self._graph.after([it]))
        return max((bounds[it] for it in in_its_loop), default=1)

    def _instances(self, element: Element) -> int:
        """The exact number is known only if no task can change the collection."""
        if not element.loop:
            return 1
        most = self._bindings.visit_limits.get(element.id, limits.PROCESS_VISITS)
        if element.loop.kind == "standard":
            return element.loop.maximum or most
        expression = read_expression(self._graph.expressions[expression_key(element.id, "items")])
        changing = variable_names(self._graph, self._bindings.replace(variables=None))
        if all(it.path.partition(".")[0] not in changing for it in uses_of(expression.tree)):
            with suppress(EvaluationError, TypeError):
                value = expression.value({**(self._bindings.variables or {}), **self._case.variables})
                return min(most, int(value) if is_number(value) else len(value))
        return most

    def _firings(self, element: Element) -> int:
        if not element.event or element.event.interrupts:
            return 1
        if timer := self._graph.expressions.get(expression_key(element.id, "timer")):
            return len(read_schedule(timer.text)) if is_fixed_time(timer.text) else limits.PROCESS_VISITS
        return max(1, sum(it.name in element.event.names for it in self._case.events or ()))


def _total(parts: list[_Visits]) -> _Visits:
    return {id: sum((it.get(id, Fraction()) for it in parts), Fraction()) for part in parts for id in part}


def _most(parts: list[_Visits]) -> _Visits:
    return {id: max(it.get(id, Fraction()) for it in parts) for part in parts for id in part}


def _times(visits: _Visits, factor: int | Fraction) -> _Visits:
    return {id: it * factor for id, it in visits.items()}
