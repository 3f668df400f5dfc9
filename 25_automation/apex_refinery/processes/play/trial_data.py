"""What each of SpiffWorkflow's tasks sees of a trial's data, and the mappings into and out of it."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from apex_refinery.common import limits
from apex_refinery.processes.expressions.evaluator import EvaluationError, MissingValue, is_number
from apex_refinery.processes.expressions.expression import CLOCK_START, read_expression
from apex_refinery.processes.model.conditions import read_condition
from apex_refinery.processes.model.faults import ProcessStuck
from apex_refinery.processes.model.graph import (
    RESULTS_ONLY,
    SUB_PROCESSES,
    Element,
    Graph,
    expression_key,
    part_of,
)
from apex_refinery.processes.play.specs import role_of
from apex_refinery.processes.play.variables import VariableScope


class TrialData:
    def __init__(self, graph: Graph, results: dict[str, Any], variables: Mapping[str, Any]) -> None:
        """`results` are the tasks' own, which every scope sees."""
        self._graph, self.results, self.root = graph, results, VariableScope()
        self.root.declare(variables)
        self.now: datetime = CLOCK_START
        self._scopes: dict[tuple[str, Any], VariableScope] = {}
        # By task id: what a called process was given, and a multi-instance task's items and results.
        self._passed: dict[Any, dict[str, Any]] = {}
        self._items: dict[Any, list[Any]] = {}
        self._collected: dict[Any, dict[int, Any]] = {}

    def seen_in(self, scope: VariableScope) -> dict[str, Any]:
        return {**self.results, **scope.visible}

    def value(self, key: str, scope: VariableScope, *, as_truth: bool = False) -> Any:
        source, seen = self._graph.expressions[key], self.seen_in(scope)
        if source.language == RESULTS_ONLY:
            return read_condition(source.text).is_true(seen)
        try:
            expression = read_expression(source)
            return expression.is_true(seen, self.now) if as_truth else expression.value(seen, self.now)
        except EvaluationError as error:
            if isinstance(error, MissingValue) and part_of(key) == "condition":
                return False  # A conditional event waits until its variables are set.
            raise ProcessStuck(f"`{key}` cannot be evaluated: {error}") from None

    def around(self, task: Any) -> VariableScope:
        """The scope of the process or sub-process that a task is in."""
        if task.workflow.parent_task_id is None:
            return self.root
        holder = task.workflow.top_workflow.get_task_from_id(task.workflow.parent_task_id)
        return self._body(holder)

    def scope(self, task: Any) -> VariableScope:
        """A task's own. Its input mappings are evaluated when this is first asked for."""
        if ("own", task.id) not in self._scopes:
            element = self._element(task)
            # What the tasks of a sub-process set passes through it, whatever its output mappings.
            is_sealed = element.data.keeps_results and element.type not in SUB_PROCESSES
            scope = VariableScope(self._outer(task), is_sealed=is_sealed)
            self._scopes["own", task.id] = scope
            for names in _by_variable(element.data.inputs):
                scope.declare({it: self.value(expression_key(element.id, "in", it), scope) for it in names})
        return self._scopes["own", task.id]

    def leave(self, task: Any, values: Mapping[str, Any]) -> None:
        """A task ends, and has set these variables."""
        element, scope = self._element(task), self.scope(task)
        if element.type == "callActivity" and element.body is not None:
            values = self._returned(task, element, scope)
        scope.assign(values)
        mapped, outer = VariableScope(scope), self._outer(task)
        for names in _by_variable(element.data.outputs):
            outer.assign({it: self.value(expression_key(element.id, "out", it), mapped) for it in names})
            variable = names[0].partition(".")[0]
            mapped.declare({variable: outer.visible[variable]})  # Later mappings see it.
        if self._is_instance(task):
            key = expression_key(element.id, "result")
            result = self.value(key, mapped) if key in self._graph.expressions else None
            self._collected[task.parent.id][_index(task)] = result

    def _returned(self, task: Any, call: Element, scope: VariableScope) -> dict[str, Any]:
        """Only what the called process changed, so that a parallel branch's work is not undone."""
        called, passed = self._body(task).own, self._passed[task.id]
        changed = {name: it for name, it in called.items() if name not in passed or passed[name] is not it}
        if call.data.keeps_results:
            return changed
        # Its mapped inputs are variables of the called process, so they come back too.
        inputs, scope.own = {name: called[name] for name in scope.own}, {}
        return changed | inputs

    def leave_loop(self, task: Any) -> None:
        loop = self._element(task).loop
        if loop and loop.results:
            results = [self._collected[task.id].get(it) for it in range(len(self._items[task.id]))]
            self.around(task).assign({loop.results: results})

    def evaluate(self, task: Any, key: str, external_context: object = None) -> Any:
        """SpiffWorkflow calls this on its script engine, with the key that stands for an expression."""
        element, part = self._element(task), part_of(key)
        if part == "items":
            return self._count(task, key)
        if part == "until":
            return self.value(key, self._progress(task), as_truth=True)
        if part == "while":
            scope = VariableScope(self.around(task))
            scope.declare({"loopCounter": len(task.internal_data.get("merged", ()))})
            return self.value(key, scope, as_truth=True)
        return key in self._taken(element, self.around(task))

    def _taken(self, element: Element, scope: VariableScope) -> list[str]:
        taken = []
        for flow in (it for it in self._graph.leaving(element.id) if it.id != element.default):
            if flow.id not in self._graph.expressions or self.value(flow.id, scope, as_truth=True):
                taken.append(flow.id)
                if element.type == "exclusiveGateway":
                    break
        if not (taken or element.default):
            raise ProcessStuck(f"no condition of `{element.id}` holds, and it has no default flow")
        return taken or [str(element.default)]

    def _element(self, task: Any) -> Element:
        return self._graph.elements[role_of(task)[1]]

    def _is_instance(self, task: Any) -> bool:
        """The task after a multi-instance activity is its child too, but only instances are `triggered`."""
        return bool(task.triggered) and task.parent.id in self._items

    def _body(self, task: Any) -> VariableScope:
        element, scope = self._element(task), self.scope(task)
        if element.type != "callActivity":
            return scope
        if ("called", task.id) not in self._scopes:
            self._scopes["called", task.id] = called = VariableScope()
            called.own |= scope.own if element.data.is_isolated else scope.visible
            self._passed[task.id] = dict(called.own)
        return self._scopes["called", task.id]

    def _outer(self, task: Any) -> VariableScope:
        """An instance of a multi-instance activity has a scope of its own, for its item."""
        loop = self._element(task).loop
        if not (loop and self._is_instance(task)):
            return self.around(task)
        if ("instance", task.id) not in self._scopes:
            scope = self._scopes["instance", task.id] = VariableScope(self.around(task))
            items = self._items[task.parent.id]
            scope.declare({"loopCounter": _index(task) + loop.first_count, "nrOfInstances": len(items)})
            scope.declare({loop.item: items[_index(task)]} if loop.item else {})
            scope.declare(dict.fromkeys(self._result_names(self._element(task)) - {loop.item}))
        return self._scopes["instance", task.id]

    def _result_names(self, element: Element) -> set[str]:
        """As in Camunda 8, the variable that is collected is each instance's own."""
        source = self._graph.expressions.get(expression_key(element.id, "result"))
        name = source.text.strip("=` ").partition(".")[0] if source else ""
        return {name} if name.isidentifier() else set()

    def _count(self, task: Any, key: str) -> int:
        value = self.value(key, self.around(task))
        value = int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 9 else value
        items = list(value.values()) if isinstance(value, dict) else value
        if not (isinstance(items, list) or (is_number(items) and items >= 0)):
            raise ProcessStuck(f"`{key}` is no list and no count")
        if (len(items) if isinstance(items, list) else items) > limits.PROCESS_VISITS:
            raise ProcessStuck(f"`{key}` asks for more than {limits.PROCESS_VISITS} instances")
        self._items[task.id] = items if isinstance(items, list) else list(range(int(items)))
        self._collected[task.id] = {}
        return len(self._items[task.id])

    def _progress(self, instance: Any) -> VariableScope:
        loop, scope = instance.parent, VariableScope(self.scope(instance))
        done, total = len(self._collected[loop.id]), len(self._items[loop.id])
        active = sum(it.task_spec is instance.task_spec for it in loop.children) - done
        for prefix in ("nrOf", "numberOf"):
            counts = {"Instances": total, "CompletedInstances": done, "ActiveInstances": active}
            scope.declare({prefix + name: it for name, it in counts.items()})
        return scope


def _by_variable(targets: Sequence[str]) -> list[list[str]]:
    """`order.id` and `order.total` are mapped together, so that both can read the `order` from before."""
    groups: dict[str, list[str]] = {}
    for target in targets:
        groups.setdefault(target.partition(".")[0], []).append(target)
    return list(groups.values())


def _index(instance: Any) -> int:
    return int(instance.internal_data.get("key_or_index", instance.internal_data.get("item")))
