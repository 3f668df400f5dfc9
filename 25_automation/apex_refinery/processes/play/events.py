"""Delivering events to the SpiffWorkflow tasks that wait for them, on a virtual clock."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from SpiffWorkflow.bpmn.util.event import BpmnEvent
from SpiffWorkflow.util.task import TaskState

from apex_refinery.common.structs import Struct
from apex_refinery.processes.model.faults import ProcessStuck
from apex_refinery.processes.model.graph import Element, EventTrigger, Graph, expression_key
from apex_refinery.processes.model.timers import is_fixed_time, read_schedule
from apex_refinery.processes.play.specs import LIVE, AddressedEvent, role_of
from apex_refinery.processes.play.trial_data import TrialData


class IncomingEvent(Struct):
    """A message or a signal. It is kept until something waits for it."""

    names: tuple[str, ...]
    at: datetime
    variables: Mapping[str, Any] = {}


class EventDispatcher:
    def __init__(
        self, graph: Graph, data: TrialData, workflow: Any, incoming: Sequence[IncomingEvent]
    ) -> None:
        self._graph, self._data, self._workflow = graph, data, workflow
        self._incoming = sorted(incoming, key=lambda it: it.at)
        # Keyed by a listener's parent task and its element, because each firing makes a new listener task.
        self._schedules: dict[tuple[Any, str], list[datetime]] = {}
        self._true_conditions: set[tuple[Any, str]] = set()

    def waiting(self, *kinds: str) -> list[Any]:
        found = (it for it in self._workflow.event_manager.tasks.values() if it.state == TaskState.WAITING)
        return [it for it in found if not kinds or self.trigger(it).kind in kinds]

    def trigger(self, task: Any) -> EventTrigger:
        return self._element(task).event or EventTrigger("none")

    def is_listener(self, task: Any) -> bool:
        """A boundary event, or the start of an event sub-process: the process can end without it."""
        return role_of(task)[0] == "standby" or self._element(task).attached_to is not None

    def due(self) -> list[tuple[Any, Mapping[str, Any]]]:
        """The receivers of one event that has come, each with its variables. Only a signal has several."""
        for event in (it for it in self._incoming if it.at <= self._data.now):
            if tasks := self._named(event.names, "message")[:1] or self._named(event.names, "signal"):
                self._incoming.remove(event)
                return [(it, event.variables) for it in tasks]
        for task in self.waiting("timer"):
            if (times := self._schedule(task)) and times[0] <= self._data.now:
                times.pop(0)
                return [(task, {})]
        return next(([(it, {})] for it in self.waiting("conditional") if self._became_true(it)), [])

    def next_time(self) -> list[datetime]:
        timers = [time for task in self.waiting("timer") for time in self._schedule(task)[:1]]
        return [*timers, *(it.at for it in self._incoming if it.at > self._data.now)]

    def send(self, trigger: EventTrigger, variables: Mapping[str, Any]) -> list[Any]:
        """A message is kept for one receiver. A signal's receivers are all who wait for it now."""
        if trigger.kind == "signal":
            return self._named(trigger.names, "signal")
        self._incoming.append(IncomingEvent(trigger.names, self._data.now, variables))
        return []

    def catcher(self, thrower: Any, trigger: EventTrigger) -> Any | None:
        """The innermost listener for an error, escalation or cancellation. A catch-all comes last."""
        waiting = self.waiting(trigger.kind)
        fitting = [it for it in waiting if _is_same(self.trigger(it), trigger)]
        fitting += [it for it in waiting if not self.trigger(it).code]
        for task in self._holders(thrower):
            found = [it for it in fitting if self._is_attached(it, task)]
            # What an event sub-process throws is not caught by it, nor by those beside it.
            if not self._element(task).is_standby:
                found += [
                    it for it in fitting if role_of(it)[0] == "standby" and it.workflow is task.workflow
                ]
            if found:
                return found[0]
        return None

    def fire(self, task: Any) -> None:
        """The task becomes ready. What it interrupts or competes with is cancelled."""
        role, trigger, (_, before) = role_of(task)[0], self.trigger(task), role_of(task.parent)
        if before in self._graph.of_type("eventBasedGateway"):
            for rival in (it for it in task.parent.children if it is not task):
                rival.cancel()
        if role == "standby" and trigger.interrupts and not self._starts_a_pool(task):
            for other in [it for it in task.workflow.tasks.values() if it.has_state(LIVE) and it is not task]:
                other.cancel()
        elif self.is_listener(task) and (role == "standby" or not trigger.interrupts):
            self._listen_again(task)
        self._workflow.catch(BpmnEvent(AddressedEvent(), payload=task))
        # SpiffWorkflow has only guessed at what follows a boundary event, and must now plan it.
        task.task_spec._predict(task, mask=TaskState.NOT_FINISHED_MASK)

    def dismiss_idle_listeners(self) -> bool:
        """A process with nothing else to do no longer waits for its event sub-processes."""
        standby = [it for it in self.waiting() if role_of(it)[0] == "standby"]
        for workflow in dict.fromkeys(it.workflow for it in standby):
            live = [it for it in workflow.tasks.values() if it.has_state(LIVE) and role_of(it)[0]]
            if all(it in standby for it in live):
                for task in live:
                    task.cancel()
                workflow.update_waiting_tasks()
                return True
        return False

    def _element(self, task: Any) -> Element:
        return self._graph.elements[role_of(task)[1]]

    def _is_attached(self, listener: Any, task: Any) -> bool:
        """The boundary events of a multi-instance activity hang from the whole, not from an instance."""
        host = task.parent if role_of(task.parent)[0] == "loop" and task.triggered else task
        return listener.parent is host.parent and self._element(listener).attached_to == role_of(host)[1]

    def _starts_a_pool(self, task: Any) -> bool:
        return self._graph.elements[self._element(task).parent].type == "pool"

    def _listen_again(self, task: Any) -> None:
        again = task.parent._add_child(task.task_spec, TaskState.WAITING)
        again.triggered = True
        task.task_spec._predict(again, mask=TaskState.NOT_FINISHED_MASK)
        task.task_spec._update(again)

    def _named(self, names: Sequence[str], *kinds: str) -> list[Any]:
        return [it for it in self.waiting(*kinds) if not set(names).isdisjoint(self.trigger(it).names)]

    def _holders(self, task: Any) -> Iterator[Any]:
        """The task, and then each sub-process and call activity around it."""
        yield task
        while task.workflow.parent_task_id is not None:
            yield (task := self._workflow.get_task_from_id(task.workflow.parent_task_id))

    def _schedule(self, task: Any) -> list[datetime]:
        id = role_of(task)[1]
        if (task.parent.id, id) not in self._schedules:
            text = self._graph.expressions[key := expression_key(id, "timer")].text
            value = text if is_fixed_time(text) else self._data.value(key, self._data.around(task))
            try:
                self._schedules[task.parent.id, id] = read_schedule(str(value), self._data.now)
            except ValueError as error:
                raise ProcessStuck(f"`{key}` cannot be evaluated: {error}") from None
        return self._schedules[task.parent.id, id]

    def _became_true(self, task: Any) -> bool:
        place = (task.parent.id, id := role_of(task)[1])
        holds = self._data.value(expression_key(id, "condition"), self._data.around(task), as_truth=True)
        was_true = place in self._true_conditions
        if holds:
            self._true_conditions.add(place)
        else:
            self._true_conditions.discard(place)
        return bool(holds) and not was_true


def _is_same(caught: EventTrigger, thrown: EventTrigger) -> bool:
    """Two errors may share a name and differ in their codes. A case may give either."""
    if caught.code and thrown.code:
        return caught.code == thrown.code
    return not set(caught.names).isdisjoint(thrown.names)
