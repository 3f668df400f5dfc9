"""One trial of a process: who does each task that becomes ready, and what their results set."""

import asyncio
import hashlib
import json
from collections import Counter
from typing import Any, Protocol

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.cases.case import Case
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.human_queue.prompts import Vote
from apex_refinery.engine.runners.interface import TrialReply
from apex_refinery.engine.trial import total_usage
from apex_refinery.engine.values import as_text
from apex_refinery.processes.model.bindings import (
    AgentTask,
    CommandTask,
    FixtureTask,
    HumanTask,
    TaskBinding,
    default_name,
)
from apex_refinery.processes.model.data_flow import SELF
from apex_refinery.processes.model.faults import ProcessStuck
from apex_refinery.processes.model.placeholders import fill_prompt
from apex_refinery.processes.model.process import Process
from apex_refinery.processes.model.timers import read_schedule
from apex_refinery.processes.play.case_input import ProcessCase, VisitFixture, fixture_values
from apex_refinery.processes.play.events import IncomingEvent
from apex_refinery.processes.play.interactions import json_in
from apex_refinery.processes.play.trial_data import TrialData
from apex_refinery.processes.play.walk import ReadyTask, Walk, WalkSetup


class ArtifactVersion(Struct):
    """One version of what a task made."""

    name: str
    number: int
    text: str

    @property
    def digest(self) -> str:
        """What `sha256sum` gives for the text as a file."""
        return "sha256:" + hashlib.sha256(self.text.encode()).hexdigest()


class ProcessStep(Struct):
    element: str
    visit: int
    """A human task's visits are counted by its key."""
    prompt: str
    fixture: VisitFixture | None = None


class StepHandlers(Protocol):
    async def ask_agent(self, step: ProcessStep, task: AgentTask, files: dict[str, bytes]) -> TrialReply: ...

    async def run_command(self, step: ProcessStep, files: dict[str, bytes]) -> TrialReply: ...

    async def ask_people(self, step: ProcessStep, task: HumanTask) -> list[Vote] | None:
        """None while they have not answered."""


class ProcessTrial:
    """Tasks that are ready together run together. They see the same data, and add to it in order of id."""

    def __init__(self, process: Process, case: Case, handlers: StepHandlers) -> None:
        self._process, self._steps, self._handlers = process, process.bindings.steps, handlers
        self._case, self._visits = ProcessCase.of(case), dict.fromkeys(self._steps, 0)
        variables = {**(process.bindings.variables or {}), **self._case.variables}
        self._data = TrialData(process.graph, {"input": case.prompt, "visits": self._visits}, variables)
        self._begun: dict[object, ProcessStep] = {}
        self._replies: list[TrialReply] = []
        self._seconds, self._log = 0.0, list[str]()
        self.asked = Counter[str]()
        self.done: list[str] = []
        self.votes: list[tuple[HumanTask, int, Vote]] = []
        self.versions: list[ArtifactVersion] = []
        self.ends: list[str] = []

    async def run(self) -> TrialReply | None:
        """None if it waits for a person."""
        try:
            walk = Walk(self._process.graph, self._data, self._setup())
            while ready := walk.advance():
                if not await self._run_steps(walk, [it for it in ready if self._is_due(walk, it)]):
                    return None
        except ProcessStuck as error:
            return self._reply(str(error))
        self.ends = walk.ends
        return self._reply(None)

    def _setup(self) -> WalkSetup:
        bindings, events = self._process.bindings, self._case.events
        incoming = [
            IncomingEvent((it.name,), read_schedule(it.after)[0], it.variables) for it in events or ()
        ]
        on_demand = bindings.messages if events is None else {}
        return WalkSetup(frozenset(self._steps), bindings.visit_limits, incoming, on_demand)

    def _is_due(self, walk: Walk, ready: ReadyTask) -> bool:
        if ready.task.id not in self._begun:
            step = self._begun[ready.task.id] = self._begin(ready)
            if step.fixture and step.fixture.after:
                walk.delay(ready, read_schedule(step.fixture.after, self._data.now)[0])
                return False
        return True

    def _begin(self, ready: ReadyTask) -> ProcessStep:
        id, visits = ready.element, self._visits
        task = self._steps[id]
        if visits[id] == self._process.bindings.visit_limits.get(id):
            raise ProcessStuck(f"`{id}` was reached again after its {count(visits[id], 'visit')}")
        if sum(visits.values()) == limits.PROCESS_STEPS:
            raise ProcessStuck(f"it did not end within {limits.PROCESS_STEPS} tasks")
        visits[id] += 1
        if isinstance(task, HumanTask):
            self.asked[task.key] += 1
        key, visit = (task.key, self.asked[task.key]) if isinstance(task, HumanTask) else (id, visits[id])
        return ProcessStep(id, visit, self._prompt(ready, task), self._case.fixture(key, visit))

    def _prompt(self, ready: ReadyTask, task: TaskBinding) -> str:
        element, scope = self._process.graph.elements[ready.element], self._data.scope(ready.task)
        seen = self._data.seen_in(scope)
        if not isinstance(task, AgentTask | HumanTask):
            return json.dumps(seen, ensure_ascii=False) if isinstance(task, CommandTask) else "(A fixture.)"
        own = {"name": element.name, "documentation": element.documentation, "script": element.script}
        own_data = {"inputs": scope.own or None, "variables": scope.visible or None}
        prompt = fill_prompt(task.prompt, {SELF: {**own, **own_data}, **seen}) or "(The prompt is empty.)"
        is_decision = isinstance(task, HumanTask) and task.options
        return f"{prompt}\n\n{task.form.request}" if task.sets and not is_decision else prompt

    async def _run_steps(self, walk: Walk, due: list[ReadyTask]) -> bool:
        files, steps = self._files(), [self._begun[it.task.id] for it in due]
        # Every call is let finish, so that what has been paid for is stored.
        answers = await asyncio.gather(*(self._ask(it, files) for it in steps), return_exceptions=True)
        for error in (it for it in answers if isinstance(it, BaseException)):
            raise error
        replies = [it for it in answers if isinstance(it, TrialReply)]
        self._replies += replies
        self._seconds += max((it.seconds for it in replies), default=0)
        given = zip(due, steps, answers, strict=True)
        results = [(ready, step, self._result(step, it)) for ready, step, it in given if it is not None]
        if len(results) < len(due):
            return False
        for _, step, (result, _) in results:
            self._data.results[self._steps[step.element].output] = result
        for ready, step, (result, variables) in results:
            if step.fixture and step.fixture.error:
                walk.fail(ready, step.fixture.error, variables)
            else:
                walk.finish(ready, self._as_variable(ready, result) | variables)
        return True

    def _as_variable(self, ready: ReadyTask, result: Any) -> dict[str, Any]:
        """An `output` that is given a variable's name sets that variable, which would otherwise hide it."""
        name = self._steps[ready.element].output
        is_variable = name != default_name(ready.element) and name in self._data.scope(ready.task).visible
        return {name: result} if is_variable else {}

    async def _ask(self, step: ProcessStep, files: dict[str, bytes]) -> TrialReply | list[Vote] | None:
        task = self._steps[step.element]
        if isinstance(task, FixtureTask) or (step.fixture and step.fixture.error):
            return []
        if isinstance(task, AgentTask):
            return await self._handlers.ask_agent(step, task, files)
        if isinstance(task, HumanTask):
            return await self._handlers.ask_people(step, task)
        return await self._handlers.run_command(step, files)

    def _result(self, step: ProcessStep, answer: object) -> tuple[Any, dict[str, Any]]:
        """The task's own result, and the variables that it sets."""
        task = self._steps[step.element]
        try:
            if step.fixture and step.fixture.error:
                self._log_step(step, f"(The error {step.fixture.error}.)")
                return None, fixture_values(step.fixture.answer)
            if isinstance(answer, TrialReply):
                return self._of_reply(step, task, answer)
            if isinstance(task, FixtureTask):
                return self._of_fixture(step, task)
            assert isinstance(task, HumanTask) and isinstance(answer, list)
            return self._of_people(step, task, answer)
        except ValueError as error:
            if isinstance(answer, TrialReply):
                raise ProcessStuck(
                    f"the reply of `{step.element}` does not fit its `sets`: {error}"
                ) from None
            raise InfrastructureError(f"the answer to `{step.element}` does not fit: {error}") from None

    def _of_reply(
        self, step: ProcessStep, task: TaskBinding, reply: TrialReply
    ) -> tuple[Any, dict[str, Any]]:
        self._log_step(step, reply.output)
        if reply.failure:
            raise ProcessStuck(f"`{step.element}` failed: {reply.failure}")
        if isinstance(task, AgentTask) and task.artifact:
            number = 1 + sum(it.name == task.artifact for it in self.versions)
            self.versions.append(ArtifactVersion(task.artifact, number, reply.output.strip() + "\n"))
        if not (task.is_json if isinstance(task, AgentTask) else task.sets):
            return reply.output.strip(), {}
        try:
            result = json_in(reply.output)
        except ValueError:
            raise ProcessStuck(f"`{step.element}` gave no JSON") from None
        return result, task.form.values_in(result) if task.sets else {}

    def _of_fixture(self, step: ProcessStep, task: FixtureTask) -> tuple[Any, dict[str, Any]]:
        if step.fixture is None and (task.default is None or step.element in self._case.fixtures):
            raise InfrastructureError(f"the case has no fixture for visit {step.visit} of `{step.element}`")
        values = {**(task.default or {}), **fixture_values(step.fixture.answer if step.fixture else "", task)}
        self._log_step(step, json.dumps(values, ensure_ascii=False))
        return values, values

    def _of_people(self, step: ProcessStep, task: HumanTask, votes: list[Vote]) -> tuple[Any, dict[str, Any]]:
        self.votes += [(task, step.visit, vote) for vote in votes]
        self._log_step(step, "\n".join(f"{vote.answer} {vote.comment}".strip() for vote in votes))
        forms = [task.form.values_typed(it.answer) for it in votes] if task.sets else [{}]
        if not task.options:
            return forms[0] if task.sets else votes[0].answer, forms[0]
        answers = [as_text(*it.values()) for it in forms] if task.sets else [it.answer for it in votes]
        decision = answers[0] if len(set(answers)) == 1 else str(task.otherwise)
        result = {"decision": decision, "comment": "\n".join(it.comment for it in votes).strip()}
        return result, task.form.values_typed(decision) if task.sets else {}

    def _log_step(self, step: ProcessStep, answer: str) -> None:
        self.done.append(step.element)
        self._log.append(
            f"== {step.element}, visit {step.visit}\n{step.prompt}\n-- answered\n{answer.strip()}"
        )

    def _files(self) -> dict[str, bytes]:
        return {name: data for reply in self._replies for name, data in reply.files.items()}

    def _reply(self, failure: str | None) -> TrialReply:
        """The output leaves out `input`, so that no check can pass on the case's own prompt."""
        data = {name: value for name, value in self._data.seen_in(self._data.root).items() if name != "input"}
        # Selectors look for `NAME@2`, or for `NAME` if they want the last version.
        artifacts = {
            name: it.text.encode() for it in self.versions for name in (f"{it.name}@{it.number}", it.name)
        }
        return TrialReply(
            json.dumps(data, indent=2, ensure_ascii=False),
            self._seconds,
            total_usage(reply.usage for reply in self._replies),
            self._files() | artifacts,
            tuple(call for reply in self._replies for call in reply.tool_calls),
            truncated=any(reply.truncated for reply in self._replies),
            failure=failure,
            log="\n\n".join(self._log),
            skill_lay_apart=True,
        )
