"""The graph as SpiffWorkflow's task specs. It gets neither the file nor any expression: only their keys."""

from typing import Any

from SpiffWorkflow.bpmn.specs import control, defaults
from SpiffWorkflow.bpmn.specs.bpmn_process_spec import BpmnProcessSpec
from SpiffWorkflow.bpmn.specs.event_definitions.base import EventDefinition
from SpiffWorkflow.bpmn.specs.event_definitions.simple import NoneEventDefinition, TerminateEventDefinition
from SpiffWorkflow.specs.MultiChoice import MultiChoice
from SpiffWorkflow.util.task import TaskState

from apex_refinery.processes.model.graph import CATCHING, CHOICES, MAIN, Element, Graph, expression_key

LIVE = TaskState.WAITING | TaskState.READY | TaskState.STARTED
_GATEWAYS = {"exclusiveGateway": defaults.ExclusiveGateway, "parallelGateway": defaults.ParallelGateway}
_INSTANCES = {
    "parallel": defaults.ParallelMultiInstanceTask,
    "sequential": defaults.SequentialMultiInstanceTask,
}


def role_of(task: Any) -> tuple[str, str]:
    """A spec is named `ROLE#ID`, as in `element#review` or `loop#review`. SpiffWorkflow's own give blanks."""
    role, found, id = task.task_spec.name.partition("#")
    return (role, id) if found else ("", "")


class AddressedEvent(EventDefinition):  # type: ignore[misc]
    """It fires for the task that an event names. SpiffWorkflow's own would read the wall clock."""

    def catches(self, my_task: Any, event: Any) -> bool:
        return event.payload is my_task


class _FlowChoice(MultiChoice, control.SimpleBpmnTask):  # type: ignore[misc]
    """The conditional flows that leave an activity."""


class _InclusiveGateway(defaults.InclusiveGateway):  # type: ignore[misc]
    def _check_threshold_unstructured(self, my_task: Any) -> bool:
        """SpiffWorkflow's check follows only one way back, and overlooks a sub-process that is running."""
        # The standard says not to wait for a token that could also reach the flow which has arrived.
        awaited = self._upstream(self) - self._upstream(my_task.parent.task_spec) | {self.name}
        for task in my_task.workflow.tasks.values():
            is_arriving = task.state == TaskState.FUTURE and task.parent.state == TaskState.COMPLETED
            is_elsewhere = task.has_state(LIVE) and task.task_spec is not self
            if task is not my_task and (is_arriving or is_elsewhere) and task.task_spec.name in awaited:
                return False
        return True

    def _upstream(self, last: Any) -> set[str]:
        names, pending = {last.name, self.name}, [last]
        while pending:
            found = [it for it in pending.pop().inputs if it.name not in names]
            names |= {it.name for it in found}
            pending += found
        return names


def process_specs(graph: Graph, start: str) -> dict[str, Any]:
    """One for the main process, which begins at `start`, and one for each sub-process and called process."""
    bodies = {MAIN, *(it.body for it in graph.elements.values() if it.body is not None)}
    return {body: _SpecBuilder(graph, body).build(start) for body in bodies}


class _SpecBuilder:
    def __init__(self, graph: Graph, body: str) -> None:
        self._graph, self._body, self._spec = graph, body, BpmnProcessSpec("process")
        # An element may take several specs. Flows lead to its first, and leave its last.
        self._first: dict[str, Any] = {}
        self._last: dict[str, Any] = {}

    def build(self, start: str) -> Any:
        graph, spec, elements = self._graph, self._spec, self._graph.inside(self._body)
        for element in elements:
            self._first[element.id] = self._last[element.id] = self._with_loop(element, self._own(element))
        for element in elements:
            self._add_boundaries(element)
            self._add_loop_entry(element)
        for element in elements:
            self._add_flows(element)
        entries = graph.entries(self._body)
        if graph.starts(self._body):
            entries = [start if self._body == MAIN else entries[0]]
        for first in [self._first[id] for id in entries] or [spec.end]:
            spec.start.connect(first)
        for element in (it for it in elements if it.is_standby):
            self._add_standby(element)
        return spec

    def _own(self, element: Element) -> Any:
        spec, name, kind = self._spec, f"element#{element.id}", element.event and element.event.kind
        if element.body is not None:
            return defaults.SubWorkflowTask(spec, name, element.body)
        if element.is_task:
            return defaults.ManualTask(spec, name)
        if element.type == "boundaryEvent":
            interrupts = not element.event or element.event.interrupts
            return defaults.BoundaryEvent(spec, name, AddressedEvent(), interrupts)
        if element.type in CATCHING and element.type != "startEvent" and kind not in (None, "link"):
            return defaults.IntermediateCatchEvent(spec, name, AddressedEvent())
        if element.type == "endEvent":
            definition = TerminateEventDefinition() if kind == "terminate" else NoneEventDefinition()
            return defaults.EndEvent(spec, name, event_definition=definition)
        if element.type == "inclusiveGateway":
            return _InclusiveGateway(spec, name)
        return _GATEWAYS.get(element.type, control.SimpleBpmnTask)(spec, name)

    def _with_loop(self, element: Element, own: Any) -> Any:
        if (loop := element.loop) is None:
            return own
        keys = {part: expression_key(element.id, part) for part in ("while", "items", "until")}
        stated = {part: key for part, key in keys.items() if key in self._graph.expressions}
        given = (self._spec, f"loop#{element.id}", own.name)
        if loop.kind == "standard":
            outer = defaults.StandardLoopTask(*given, loop.maximum, stated.get("while"), loop.tests_first)
        else:
            outer = _INSTANCES[loop.kind](*given, cardinality=keys["items"], condition=stated.get("until"))
        own.inputs = [outer]
        return outer

    def _add_boundaries(self, element: Element) -> None:
        if boundaries := self._graph.boundaries(element.id):
            split = control.BoundaryEventSplit(self._spec, f"split#{element.id}")
            join = control.BoundaryEventJoin(
                self._spec, f"join#{element.id}", split_task=split.name, cancel=True
            )
            for part in (self._first[it.id] for it in (element, *boundaries)):
                split.connect(part)
                part.connect(join)
            self._first[element.id] = split

    def _add_loop_entry(self, element: Element) -> None:
        """SpiffWorkflow plans ahead as far as the next choice, so every loop needs one."""
        choices = self._graph.of_type(*CHOICES)
        is_merge = len(self._graph.entering(element.id)) > 1
        if is_merge and element.id in self._graph.after([element.id], avoiding=choices):
            gate = defaults.ExclusiveGateway(self._spec, f"gate#{element.id}")
            if element.type == "parallelGateway":
                self._last[element.id].connect(gate)
                self._last[element.id] = control.SimpleBpmnTask(self._spec, f"onward#{element.id}")
                gate.connect(self._last[element.id])
            else:
                gate.connect(self._first[element.id])
                self._first[element.id] = gate

    def _add_flows(self, element: Element) -> None:
        last, flows = self._last[element.id], self._graph.leaving(element.id)
        chooses = element.type in CHOICES
        if not chooses and (element.default or any(it.id in self._graph.expressions for it in flows)):
            choice = _FlowChoice(self._spec, f"choice#{element.id}")
            last.connect(choice)
            last, chooses = choice, True
        for flow in flows:
            last.connect_outgoing_if(flow.id if chooses else None, self._first[flow.target])
        if not flows:
            last.connect(self._spec.end)

    def _add_standby(self, element: Element) -> None:
        start = self._graph.starts(element.id)[0]
        is_awaited = start.event and (element.type != "pool" or start.event.kind in ("message", "signal"))
        before = self._spec.start
        if is_awaited:
            before = defaults.IntermediateCatchEvent(self._spec, f"standby#{start.id}", AddressedEvent())
            self._spec.start.connect(before)
        before.connect(self._first[element.id])
