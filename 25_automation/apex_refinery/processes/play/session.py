"""Runs a process's trials. Each reply is stored, so a resumed run never pays for a call twice."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from apex_refinery.common import limits
from apex_refinery.common.files import write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.cases.case import FIXTURES, Case, Selector
from apex_refinery.engine.errors import AwaitsPerson, InfrastructureError
from apex_refinery.engine.human_queue.prompts import HumanPrompt, Vote, WaitingTrial
from apex_refinery.engine.human_queue.queue import Queue
from apex_refinery.engine.runners.interface import Task, TrialReply, TrialRunner, Variant
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.log_entries import FINISHED, StopCause
from apex_refinery.engine.scheduler.multi_step import Calls
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.trial import total_usage
from apex_refinery.processes.model.bindings import AgentTask, HumanTask, with_overrides
from apex_refinery.processes.model.conditions import fill_prompt
from apex_refinery.processes.model.faults import ProcessStuck
from apex_refinery.processes.model.process import Process, process_of
from apex_refinery.processes.play import steps
from apex_refinery.processes.play.interactions import Interaction, answer_in, json_in, participant_task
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


class ProcessTrial:
    """Tasks that are ready together see the same data, and add to it in the order of their ids."""

    def __init__(self, process: Process, input: str, handlers: "_TrialHandlers") -> None:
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


_Slot = tuple[str, str, int]


class TaskRunner(TrialRunner, Protocol):
    interactions: Mapping[str, Interaction]
    participants: Mapping[str, TrialRunner]

    def task_for(self, task: AgentTask, prompt: str, files: Mapping[str, bytes]) -> Task: ...


class ProcessSession:
    def __init__(
        self, runner: TaskRunner, folder: Path, scrubber: Scrubber, log: Callable[[dict[str, Any]], None]
    ) -> None:
        self.runner, self.scrubber, self._folder, self._log = runner, scrubber, folder, log
        self._replies = {
            at: steps.StoredReply(**it) for at, it in steps.read_entries(folder, "reply").items()
        }
        self._begun = {place[:3] for place in self._replies}
        self._steps = journal.Appender(folder / steps.STEPS)
        self.votes = Queue(folder).votes()
        self._parked: list[WaitingTrial] = []

    async def play(self, slot: _Slot, case: Case, variant: Variant, calls: Calls) -> TrialReply:
        if slot not in self._begun:
            self._log({"begun": list(slot)})
        handlers = _TrialHandlers(self, slot, case, variant, calls)
        try:
            reply = await handlers.trial.run()
        except InfrastructureError:
            self._write_trace(slot, handlers.trial, None)
            raise
        if reply is None:
            self._parked += handlers.parked
            raise AwaitsPerson
        self._write_trace(slot, handlers.trial, reply.failure)
        return reply

    async def call(
        self, place: tuple[Any, ...], role: str, runner: TrialRunner, task: Task, calls: Calls
    ) -> TrialReply:
        """Even a fresh reply is used as it was stored, so that a resumed trial goes the same way."""
        if place in self._replies:
            calls.count(role, self._replies[place].as_reply().usage)
        else:
            self._replies[place] = steps.StoredReply.of(await calls.make(role, runner, task), self.scrubber)
            self._steps.write({"at": place, "reply": self._replies[place].as_dict()})
        return self._replies[place].as_reply()

    def never_made(self, selector: Selector, variant: Variant, reply: TrialReply) -> bool:
        bindings, visits = process_of(variant).bindings, json.loads(reply.output)["visits"]
        if selector.file:
            name = selector.file.partition("@")[0]
            producers = [id for id, it in bindings.tasks.items() if it.artifact == name]
        else:
            name = str(selector.path).partition(".")[0]
            producers = [id for id, it in bindings.steps.items() if it.output == name]
        return bool(producers) and not any(visits[id] for id in producers)

    def ending(self) -> StopCause:
        if not self._parked:
            return FINISHED
        reason = f"It waits for answers to {count(Queue(self._folder).publish(self._parked), 'bundle')}."
        return StopCause("waiting", reason, "Answer with `apex experiment answer`, or in `apex review`.")

    def close(self) -> None:
        self._steps.close()

    def _write_trace(self, slot: _Slot, trial: ProcessTrial, failure: str | None) -> None:
        trace = {
            "ends": trial.ends,
            "failure": failure,
            "steps": trial.done,
            "artifacts": list(map(self._store_artifact, trial.versions)),
            "answers": [self._answer(*it) for it in trial.votes],
        }
        self._steps.write({"at": slot, "trace": trace})

    def _store_artifact(self, version: ArtifactVersion) -> dict[str, Any]:
        write_atomically(self._folder / "artifacts" / version.digest.partition(":")[2], version.text.encode())
        return {"name": version.name, "version": version.number, "digest": version.digest}

    def _answer(self, task: HumanTask, visit: int, vote: Vote) -> dict[str, Any]:
        answer, comment = (
            self.scrubber.text(it, limits.QUOTE_CHARACTERS) for it in (vote.answer, vote.comment)
        )
        redacted = vote.replace(answer=answer, comment=comment)
        return {"key": task.key, "visit": visit, "decides": bool(task.options), **redacted.as_dict()}


class _TrialHandlers:
    def __init__(
        self, session: ProcessSession, slot: _Slot, case: Case, variant: Variant, calls: Calls
    ) -> None:
        self._session, self._runner, self._calls = session, session.runner, calls
        self._slot, self._case, self._variant, self._process = slot, case, variant, process_of(variant)
        self.trial = ProcessTrial(self._process, case.prompt, self)
        self.parked: list[WaitingTrial] = []

    async def ask_agent(self, step: ProcessStep, task: AgentTask, files: dict[str, bytes]) -> TrialReply:
        asked = self._runner.task_for(
            with_overrides(task, self._variant), step.prompt, {**self._case.files, **files}
        )
        place = (*self._slot, step.element, step.visit)
        return await self._session.call(place, "process", self._runner, asked, self._calls)

    async def ask_people(self, step: ProcessStep, task: HumanTask) -> list[Vote] | None:
        interaction = self._runner.interactions[task.key]
        if interaction.mode == "scripted":
            return self._scripted(step, task)
        if interaction.mode == "ai":
            return [await self._participant(step, task, number) for number in range(task.voters)]
        text = self._session.scrubber.text(step.prompt)
        prompt = HumanPrompt(*self._slot, task.key, step.visit, text, task.options, task.voters)
        prompt = prompt.replace(blind=interaction.blind, assignees=interaction.assignees)
        if prompt.id not in self._session.votes:
            self.parked.append(WaitingTrial(prompt, self._ahead_of(step.element)))
        return self._session.votes.get(prompt.id)

    def _scripted(self, step: ProcessStep, task: HumanTask) -> list[Vote]:
        visits = self._case.agent[FIXTURES][task.key]
        if step.visit > len(visits):
            raise InfrastructureError(f"the case has no fixture for visit {step.visit} of `{task.key}`")
        return [Vote(**vote) for vote in visits[step.visit - 1][: task.voters]]

    async def _participant(self, step: ProcessStep, task: HumanTask, number: int) -> Vote:
        persona = self._runner.interactions[task.key].personas[number]
        asked = participant_task(persona, step.prompt, task.options)
        place, runner = ((*self._slot, step.element, step.visit, number), self._runner.participants[task.key])
        reply = await self._session.call(place, "participant", runner, asked, self._calls)
        given = answer_in(reply.output, task.options)
        return Vote(given.answer, given.comment, by=f"persona {number + 1}")

    def _ahead_of(self, element: str) -> frozenset[tuple[str, int]]:
        people = self._process.bindings.people
        keys = {people[id].key for id in self._process.graph.after([element]) if id in people}
        return frozenset((key, self.trial.asked[key] + 1) for key in keys)
