"""One trial of a process, run until it ends or must wait for a person."""

import hashlib
import json
from collections import Counter
from typing import Any, Protocol

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.human_queue.prompts import Vote
from apex_refinery.engine.runners.interface import TrialReply
from apex_refinery.engine.trial import total_usage
from apex_refinery.processes.model.bindings import AgentTask, HumanTask
from apex_refinery.processes.model.data import fill_prompt
from apex_refinery.processes.model.faults import ProcessStuck
from apex_refinery.processes.model.process import Process
from apex_refinery.processes.play.participants import json_in
from apex_refinery.processes.play.walk import Walk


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


class TaskHandlers(Protocol):
    async def ask_agent(self, step: ProcessStep, task: AgentTask, files: dict[str, bytes]) -> TrialReply: ...

    async def ask_people(self, step: ProcessStep, task: HumanTask) -> list[Vote] | None:
        """None if they have not answered yet."""


class ProcessTrial:
    """Tasks that are ready together see the same data, and add to it in the order of their ids."""

    def __init__(self, process: Process, input: str, handlers: TaskHandlers) -> None:
        self._steps, self._handlers = process.bindings.steps, handlers
        self._data: dict[str, Any] = {"input": input, "visits": dict.fromkeys(self._steps, 0)}
        self._walk = Walk(process.graph, self._data)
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
            while ready := self._walk.advance():
                if not await self._run_steps([self._begin(id) for id in ready]):
                    return None
        except ProcessStuck as error:
            return self._reply(str(error))
        self.ends = self._walk.ends
        return self._reply(None)

    def _begin(self, id: str) -> ProcessStep:
        task, visits = self._steps[id], self._data["visits"]
        if visits[id] == task.max_visits:
            raise ProcessStuck(f"`{id}` was reached again after its {count(visits[id], 'visit')}")
        if sum(visits.values()) == limits.PROCESS_STEPS:
            raise ProcessStuck(f"it did not end within {limits.PROCESS_STEPS} tasks")
        visits[id] += 1
        if isinstance(task, HumanTask):
            self.asked[task.key] += 1
        visit = self.asked[task.key] if isinstance(task, HumanTask) else visits[id]
        return ProcessStep(id, visit, fill_prompt(task.prompt, self._data) or "(The prompt is empty.)")

    async def _run_steps(self, steps: list[ProcessStep]) -> bool:
        files, before = self._files(), len(self._replies)
        outputs: list[dict[str, Any] | None] = []
        for step in steps:
            task = self._steps[step.element]
            if isinstance(task, AgentTask):
                outputs.append(await self._by_agent(step, task, files))
            else:
                outputs.append(await self._by_people(step, task))
        self._seconds += max((reply.seconds for reply in self._replies[before:]), default=0)
        for output in filter(None, outputs):
            self._data.update(output)
        return all(outputs)

    async def _by_agent(self, step: ProcessStep, task: AgentTask, files: dict[str, bytes]) -> dict[str, Any]:
        reply = await self._handlers.ask_agent(step, task, files)
        self._replies.append(reply)
        self._log_step(step, reply.output)
        if reply.failure:
            raise ProcessStuck(f"`{step.element}` failed: {reply.failure}")
        if task.artifact:
            number = 1 + sum(it.name == task.artifact for it in self.versions)
            self.versions.append(ArtifactVersion(task.artifact, number, reply.output.strip() + "\n"))
        try:
            return {task.output: json_in(reply.output) if task.format == "json" else reply.output.strip()}
        except ValueError:
            raise ProcessStuck(f"`{step.element}` gave no JSON") from None

    async def _by_people(self, step: ProcessStep, task: HumanTask) -> dict[str, Any] | None:
        votes = await self._handlers.ask_people(step, task)
        if votes is None:
            return None
        self.votes += [(task, step.visit, vote) for vote in votes]
        self._log_step(step, "\n".join(f"{vote.answer} {vote.comment}".strip() for vote in votes))
        if not task.options:
            return {task.output: votes[0].answer}
        decision = votes[0].answer if len({vote.answer for vote in votes}) == 1 else task.otherwise
        return {task.output: {"decision": decision, "comment": "\n".join(it.comment for it in votes).strip()}}

    def _log_step(self, step: ProcessStep, answer: str) -> None:
        self.done.append(step.element)
        self._log.append(
            f"== {step.element}, visit {step.visit}\n{step.prompt}\n-- answered\n{answer.strip()}"
        )

    def _files(self) -> dict[str, bytes]:
        return {name: data for reply in self._replies for name, data in reply.files.items()}

    def _reply(self, failure: str | None) -> TrialReply:
        """The output leaves out `input`, so that no check can pass on the case's own prompt."""
        data = {name: value for name, value in self._data.items() if name != "input"}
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
