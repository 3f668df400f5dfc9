"""One trial of a process, from its start to its end or to the people whom it must wait for."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.human_queue.prompts import Vote
from apex_refinery.engine.runners.interface import TrialReply
from apex_refinery.engine.trial import total_usage
from apex_refinery.processes.model.bindings import AgentTask, HumanTask
from apex_refinery.processes.model.data import filled
from apex_refinery.processes.model.faults import Stuck
from apex_refinery.processes.model.process import Process
from apex_refinery.processes.play import artifacts
from apex_refinery.processes.play.participants import json_in
from apex_refinery.processes.play.walk import Walk


class ProcessStep(Struct):
    element: str
    visit: int
    """A human task's visits are counted by its key."""
    prompt: str


class TaskHandlers(Struct):
    agent: Callable[[ProcessStep, AgentTask, dict[str, bytes]], Awaitable[TrialReply]]
    people: Callable[[ProcessStep, HumanTask], Awaitable[list[Vote] | None]]
    """None where they have yet to answer."""


class ProcessTrial:
    """Tasks that are ready together see the same data, and add to it in the order of their ids."""

    def __init__(self, process: Process, input: str, hands: TaskHandlers) -> None:
        self._steps, self._hands = process.bindings.steps, hands
        self._data: dict[str, Any] = {"input": input, "visits": dict.fromkeys(self._steps, 0)}
        self._walk = Walk(process.graph, self._data)
        self._replies: list[TrialReply] = []
        self._seconds, self._log = 0.0, list[str]()
        self.asked = Counter[str]()
        self.done: list[str] = []
        self.votes: list[tuple[HumanTask, int, Vote]] = []
        self.versions: list[artifacts.ArtifactVersion] = []
        self.ends: list[str] = []

    async def to_the_end(self) -> TrialReply | None:
        """None where it waits for a person."""
        try:
            while ready := self._walk.advance():
                if not await self._do([self._begin(id) for id in ready]):
                    return None
        except Stuck as why:
            return self._reply(str(why))
        self.ends = self._walk.ends
        return self._reply(None)

    def _begin(self, id: str) -> ProcessStep:
        task, visits = self._steps[id], self._data["visits"]
        if visits[id] == task.max_visits:
            raise Stuck(f"`{id}` was reached again after its {count(visits[id], 'visit')}")
        if sum(visits.values()) == limits.PROCESS_STEPS:
            raise Stuck(f"it did not end within {limits.PROCESS_STEPS} tasks")
        visits[id] += 1
        if isinstance(task, HumanTask):
            self.asked[task.key] += 1
        visit = self.asked[task.key] if isinstance(task, HumanTask) else visits[id]
        return ProcessStep(id, visit, filled(task.prompt, self._data) or "(The prompt is empty.)")

    async def _do(self, steps: list[ProcessStep]) -> bool:
        files, before, outputs = self._written(), len(self._replies), []
        for step in steps:
            task = self._steps[step.element]
            done = (
                self._by_agent(step, task, files)
                if isinstance(task, AgentTask)
                else self._by_people(step, task)
            )
            outputs.append(await done)
        self._seconds += max((reply.seconds for reply in self._replies[before:]), default=0)
        for output in filter(None, outputs):
            self._data.update(output)
        return all(outputs)

    async def _by_agent(self, step: ProcessStep, task: AgentTask, files: dict[str, bytes]) -> dict[str, Any]:
        reply = await self._hands.agent(step, task, files)
        self._replies.append(reply)
        self._note(step, reply.output)
        if reply.failure:
            raise Stuck(f"`{step.element}` failed: {reply.failure}")
        if task.artifact:
            self.versions.append(artifacts.next_version(self.versions, task.artifact, reply.output))
        try:
            return {task.output: json_in(reply.output) if task.format == "json" else reply.output.strip()}
        except ValueError:
            raise Stuck(f"`{step.element}` gave no JSON") from None

    async def _by_people(self, step: ProcessStep, task: HumanTask) -> dict[str, Any] | None:
        votes = await self._hands.people(step, task)
        if votes is None:
            return None
        self.votes += [(task, step.visit, vote) for vote in votes]
        self._note(step, "\n".join(f"{vote.answer} {vote.comment}".strip() for vote in votes))
        if not task.options:
            return {task.output: votes[0].answer}
        decision = votes[0].answer if len({vote.answer for vote in votes}) == 1 else task.otherwise
        return {task.output: {"decision": decision, "comment": "\n".join(it.comment for it in votes).strip()}}

    def _note(self, step: ProcessStep, said: str) -> None:
        self.done.append(step.element)
        self._log.append(f"== {step.element}, visit {step.visit}\n{step.prompt}\n-- answered\n{said.strip()}")

    def _written(self) -> dict[str, bytes]:
        return {name: data for reply in self._replies for name, data in reply.files.items()}

    def _reply(self, failure: str | None) -> TrialReply:
        """Its output is the process's data, less the input: a check must not pass on the case's own words."""
        data = {name: value for name, value in self._data.items() if name != "input"}
        return TrialReply(
            json.dumps(data, indent=2, ensure_ascii=False),
            self._seconds,
            total_usage(reply.usage for reply in self._replies),
            self._written() | artifacts.as_files(self.versions),
            tuple(call for reply in self._replies for call in reply.tool_calls),
            truncated=any(reply.truncated for reply in self._replies),
            failure=failure,
            log="\n\n".join(self._log),
            skill_lay_apart=True,
        )
