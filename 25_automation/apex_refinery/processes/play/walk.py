"""Steps through a graph with SpiffWorkflow, which is given the validated graph and never the file."""

from collections.abc import Mapping
from typing import Any

from SpiffWorkflow.bpmn.specs import defaults
from SpiffWorkflow.bpmn.specs.bpmn_process_spec import BpmnProcessSpec
from SpiffWorkflow.bpmn.specs.event_definitions.simple import NoneEventDefinition
from SpiffWorkflow.bpmn.workflow import BpmnWorkflow
from SpiffWorkflow.util.task import TaskState

from apex_refinery.common import limits
from apex_refinery.processes.model.conditions import read_condition
from apex_refinery.processes.model.faults import ProcessStuck
from apex_refinery.processes.model.graph import Element, Graph

_EVENTS = {"startEvent": defaults.StartEvent, "endEvent": defaults.EndEvent}
_GATEWAYS = {"exclusiveGateway": defaults.ExclusiveGateway, "parallelGateway": defaults.ParallelGateway}


class Walk:
    """The caller does the tasks, and keeps `data` up to date for the gateways."""

    def __init__(self, graph: Graph, data: Mapping[str, Any]) -> None:
        self._graph, self._data = graph, data
        self._workflow = BpmnWorkflow(_process_spec(graph), script_engine=self)
        self._ready: list[Any] = []
        self.ends: list[str] = []

    def advance(self) -> list[str]:
        """Marks the last tasks as done, and returns those that may now run in parallel. May get stuck."""
        for task in self._ready:
            _run(task)
        while automatic := self._workflow.get_next_task(state=TaskState.READY, manual=False):
            _run(automatic)
            self.ends += [automatic.task_spec.name[1:]] * isinstance(automatic.task_spec, defaults.EndEvent)
        self._ready = self._workflow.get_tasks(state=TaskState.READY)
        if not self._ready and not self._workflow.is_completed():
            raise ProcessStuck(f"`{self._waiting_join()}` waits for a branch that was never taken")
        return sorted(task.task_spec.name[1:] for task in self._ready)

    def evaluate(self, task: Any, flow: str, external_context: object = None) -> bool:
        """SpiffWorkflow calls this on its script engine, to ask whether a gateway takes a flow."""
        return flow == self._chosen(self._graph.elements[task.task_spec.name[1:]])

    def _chosen(self, gateway: Element) -> str:
        flows = sorted(self._graph.leaving(gateway.id), key=lambda flow: flow.id == gateway.default)
        for flow in flows:
            is_fallback = flow.id == gateway.default or not flow.condition
            if is_fallback or read_condition(flow.condition).is_true(self._data):
                return flow.id
        raise ProcessStuck(f"no condition of `{gateway.id}` holds, and it has no default flow")

    def _waiting_join(self) -> str:
        waiting = (task.task_spec for task in self._workflow.get_tasks(state=TaskState.WAITING))
        return next(
            (str(it.name[1:]) for it in waiting if isinstance(it, defaults.ParallelGateway)), "a join"
        )


def _run(task: Any) -> None:
    if task.depth > limits.PROCESS_PATH_ELEMENTS:
        raise ProcessStuck(f"it did not end within a path of {limits.PROCESS_PATH_ELEMENTS} elements")
    task.run()


def _process_spec(graph: Graph) -> Any:
    spec = BpmnProcessSpec("process")
    parts = {id: _task_spec(spec, element) for id, element in graph.elements.items()}
    spec.start.connect(parts[graph.of_type("startEvent")[0]])
    for flow in graph.flows:
        is_choice = graph.elements[flow.source].type == "exclusiveGateway"
        parts[flow.source].connect_outgoing_if(flow.id if is_choice else None, parts[flow.target])
    for id in graph.of_type("endEvent"):
        parts[id].connect(spec.end)
    return spec


def _task_spec(spec: Any, element: Element) -> Any:
    """Names get a `#`, because SpiffWorkflow has its own tasks called Start and End."""
    if element.type in _EVENTS:
        return _EVENTS[element.type](spec, f"#{element.id}", event_definition=NoneEventDefinition())
    return _GATEWAYS.get(element.type, defaults.ManualTask)(spec, f"#{element.id}")
