"""Steps through a graph with SpiffWorkflow, which is given the validated graph and never the file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from SpiffWorkflow.bpmn.workflow import BpmnWorkflow
from SpiffWorkflow.util.task import TaskState

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.processes.model.faults import ProcessStuck
from apex_refinery.processes.model.graph import CATCHING, MAIN, Element, EventTrigger, Graph, expression_key
from apex_refinery.processes.play.events import EventDispatcher, IncomingEvent
from apex_refinery.processes.play.specs import LIVE, process_specs, role_of
from apex_refinery.processes.play.trial_data import TrialData


class WalkSetup(Struct):
    bound: frozenset[str]
    """The tasks that the caller does."""
    visit_limits: Mapping[str, int]
    incoming: Sequence[IncomingEvent]
    on_demand: Mapping[str, Mapping[str, Any]]
    """Messages that arrive whenever the process could otherwise only wait for them."""


class ReadyTask(Struct):
    element: str
    task: Any


class Walk:
    """The caller does the tasks that `advance` gives, and then calls `finish`, `fail` or `delay` for each."""

    def __init__(self, graph: Graph, data: TrialData, setup: WalkSetup) -> None:
        self._graph, self._data, self._setup = graph, data, setup
        start, incoming = self._start(list(setup.incoming))
        specs = process_specs(graph, start)
        self._workflow = BpmnWorkflow(specs[MAIN], specs, script_engine=data)
        self._workflow.task_removed_event.connect(self._cancel_removed)
        self._events = EventDispatcher(graph, data, self._workflow, incoming)
        self._delayed: dict[Any, datetime] = {}
        self._visits, self._moves = Counter[str](), 0
        self.ends: list[str] = []

    def advance(self) -> list[ReadyTask]:
        """The tasks that may now run in parallel, or none at the end. Raises ProcessStuck."""
        while True:
            self._run_automatic()
            if self._workflow.is_completed():
                return []
            if due := self._events.due():
                for task, variables in due:
                    self._fire(task, variables)
            elif ready := [it for it in self._ready() if not self._is_delayed(it)]:
                return sorted((ReadyTask(role_of(it)[1], it) for it in ready), key=lambda it: it.element)
            elif not (
                self._send_on_demand() or self._events.dismiss_idle_listeners() or self._let_time_pass()
            ):
                raise ProcessStuck(self._why_stuck())

    def delay(self, ready: ReadyTask, until: datetime) -> None:
        """`advance` gives it again at that time, unless an event interrupts it."""
        self._delayed[ready.task.id] = until

    def finish(self, ready: ReadyTask, variables: Mapping[str, Any]) -> None:
        if ready.task.state == TaskState.READY:  # Another task's end may have interrupted it.
            self._run(ready.task, variables)

    def fail(self, ready: ReadyTask, code: str, variables: Mapping[str, Any]) -> None:
        error = EventTrigger("error", (code,))
        if ready.task.state == TaskState.READY and not self._throw(ready.task, error, variables):
            raise ProcessStuck(f"nothing catches the error `{code}` of `{ready.element}`")

    def _start(self, incoming: list[IncomingEvent]) -> tuple[str, list[IncomingEvent]]:
        """The start event that the case sends a message to, or else the plain one."""
        starts = self._graph.starts(MAIN)
        for event in incoming:
            for start in (it for it in starts if it.event and {*it.event.names} & {*event.names}):
                self._data.root.declare(event.variables)
                return start.id, [it for it in incoming if it is not event]
        return starts[0].id, incoming

    def _cancel_removed(self, workflow: Any, task: Any) -> None:
        """SpiffWorkflow drops the instances of an interrupted activity, and would leave them running."""
        if task.has_state(LIVE):
            task.cancel()

    def _ready(self) -> list[Any]:
        return list(self._workflow.get_tasks(state=TaskState.READY))

    def _is_delayed(self, task: Any) -> bool:
        return task.id in self._delayed and self._delayed[task.id] > self._data.now

    def _run_automatic(self) -> None:
        while task := next((it for it in self._ready() if not self._is_bound(it)), None):
            self._run(task, {})

    def _is_bound(self, task: Any) -> bool:
        role, id = role_of(task)
        return role == "element" and id in self._setup.bound

    def _run(self, task: Any, variables: Mapping[str, Any]) -> None:
        self._moves += 1
        if task.depth > limits.PROCESS_PATH_ELEMENTS:
            raise ProcessStuck(f"it did not end within a path of {limits.PROCESS_PATH_ELEMENTS} elements")
        if self._moves > limits.PROCESS_MOVES or task.workflow.depth > limits.PROCESS_VISITS:
            raise ProcessStuck(f"it did not end within {limits.PROCESS_MOVES:,} elements")
        role, id = role_of(task)
        if role == "element":
            self._run_element(task, self._graph.elements[id], variables)
            return
        if role == "loop":
            self._data.leave_loop(task)
        elif role == "standby":
            self._data.around(task).assign(variables)
        task.run()

    def _run_element(self, task: Any, element: Element, variables: Mapping[str, Any]) -> None:
        self._count_visit(task, element)
        scope = self._data.scope(task)
        if (key := expression_key(element.id, "script")) in self._graph.expressions:
            variables = {element.data.computes: self._data.value(key, scope)}
        self._data.leave(task, variables)
        if not self._graph.leaving(element.id) and not element.is_standby and self._is_outermost(element):
            self.ends.append(element.id)
        task.run()
        if element.event and element.type not in CATCHING:
            self._send_event(task, element, element.event)

    def _send_event(self, task: Any, element: Element, thrown: EventTrigger) -> None:
        scope = self._data.scope(task)
        if thrown.kind in ("message", "signal"):
            carried = scope.own
            if (key := expression_key(element.id, "payload")) in self._graph.expressions:
                payload = self._data.value(key, scope)
                carried = payload if isinstance(payload, dict) else {"value": payload}
            for receiver in self._events.send(thrown, carried):
                self._fire(receiver, carried)
        elif thrown.kind in ("error", "escalation", "cancel"):
            is_caught = self._throw(task, thrown, {})
            if not is_caught and thrown.kind == "error" and not self._is_outermost(element):
                raise ProcessStuck(f"nothing catches the error that `{element.id}` throws")

    def _count_visit(self, task: Any, element: Element) -> None:
        """The caller counts the visits of bound tasks. A sub-process is counted at its first element."""
        ids = [] if self._is_bound(task) or element.body is not None else [element.id]
        is_first = task.parent.task_spec.name == "Start" and task is task.parent.children[0]
        if is_first and task.workflow.parent_task_id:
            ids.append(role_of(self._workflow.get_task_from_id(task.workflow.parent_task_id))[1])
        for id in ids:
            if self._visits[id] == self._setup.visit_limits.get(id):
                raise ProcessStuck(f"`{id}` was reached again after its {count(self._visits[id], 'visit')}")
            self._visits[id] += 1

    def _is_outermost(self, element: Element) -> bool:
        """In the main process, or in an event sub-process that takes its place."""
        holder = self._graph.elements.get(element.parent)
        if holder and holder.is_standby and holder.type != "pool" and holder.parent == MAIN:
            return all(it.event and it.event.interrupts for it in self._graph.starts(holder.id))
        return element.parent == MAIN

    def _throw(self, task: Any, trigger: EventTrigger, variables: Mapping[str, Any]) -> bool:
        if catcher := self._events.catcher(task, trigger):
            name = self._events.trigger(catcher).code_variable
            self._fire(catcher, {**variables, **({name: trigger.names[0]} if name and trigger.names else {})})
        return catcher is not None

    def _fire(self, task: Any, variables: Mapping[str, Any]) -> None:
        """It runs at once, so that what it interrupts takes no further step."""
        if task.state == TaskState.WAITING:
            name = self._events.trigger(task).payload_variable
            needs_wrapping = name and all(it.partition(".")[0] != name for it in variables)
            self._events.fire(task)
            self._run(task, {name: dict(variables)} if needs_wrapping else variables)

    def _send_on_demand(self) -> bool:
        awaited = (it for it in self._events.waiting("message", "signal") if not self._events.is_listener(it))
        for task in awaited:
            for name in (it for it in self._events.trigger(task).names if it in self._setup.on_demand):
                self._fire(task, self._setup.on_demand[name])
                return True
        return False

    def _let_time_pass(self) -> bool:
        times = [*self._events.next_time(), *(self._delayed[it.id] for it in self._ready())]
        self._data.now = min(times, default=self._data.now)
        return bool(times)

    def _why_stuck(self) -> str:
        for task in (it for it in self._events.waiting() if not self._events.is_listener(it)):
            trigger = self._events.trigger(task)
            what = f"the {trigger.kind} `{trigger.names[0]}`" if trigger.names else f"a {trigger.kind} event"
            return f"`{role_of(task)[1]}` waits for {what}, which never comes"
        waiting, graph = self._workflow.get_tasks(state=TaskState.WAITING), self._graph
        joins = graph.of_type("parallelGateway", "inclusiveGateway")
        join = next((role_of(it)[1] for it in waiting if role_of(it)[1] in joins), "a join")
        return f"`{join}` waits for a branch that was never taken"
