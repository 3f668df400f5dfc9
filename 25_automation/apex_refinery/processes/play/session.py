"""Runs a process's trials. Each reply is stored, so a resumed run never pays for a call twice."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from apex_refinery.common import limits
from apex_refinery.common.files import write_atomically
from apex_refinery.common.text import count
from apex_refinery.engine.cases.case import Case, Selector
from apex_refinery.engine.errors import AwaitsPerson, InfrastructureError
from apex_refinery.engine.human_queue.prompts import HumanPrompt, Vote, WaitingTrial
from apex_refinery.engine.human_queue.queue import Queue
from apex_refinery.engine.runners.interface import Task, TrialReply, TrialRunner, Variant
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.log_entries import FINISHED, StopCause
from apex_refinery.engine.scheduler.multi_step import Calls
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.processes.model.bindings import AgentTask, HumanTask, with_overrides
from apex_refinery.processes.model.process import process_of
from apex_refinery.processes.play import steps
from apex_refinery.processes.play.interactions import Interaction, answer_in, participant_task
from apex_refinery.processes.play.trial import ArtifactVersion, ProcessStep, ProcessTrial

_Slot = tuple[str, str, int]


class TaskRunner(TrialRunner, Protocol):
    """What a session needs of the process runner, which opens it."""

    interactions: Mapping[str, Interaction]
    participants: Mapping[str, TrialRunner]

    def command_for(
        self, id: str, variant: Variant, data: str, files: Mapping[str, bytes]
    ) -> tuple[TrialRunner, Task]: ...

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
            sets = {id: [path.partition(".")[0] for path in it.sets] for id, it in bindings.steps.items()}
            producers = [id for id, it in bindings.steps.items() if name in (it.output, *sets[id])]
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
            "failure": failure and self.scrubber.text(failure),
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
        self.trial = ProcessTrial(self._process, case, self)
        self.parked: list[WaitingTrial] = []

    async def ask_agent(self, step: ProcessStep, task: AgentTask, files: dict[str, bytes]) -> TrialReply:
        asked = self._runner.task_for(
            with_overrides(task, self._variant), step.prompt, {**self._case.files, **files}
        )
        place = (*self._slot, step.element, step.visit)
        return await self._session.call(place, "process", self._runner, asked, self._calls)

    async def run_command(self, step: ProcessStep, files: dict[str, bytes]) -> TrialReply:
        runner, task = self._runner.command_for(
            step.element, self._variant, step.prompt, {**self._case.files, **files}
        )
        place = (*self._slot, step.element, step.visit)
        return await self._session.call(place, "process", runner, task, self._calls)

    async def ask_people(self, step: ProcessStep, task: HumanTask) -> list[Vote] | None:
        interaction = self._runner.interactions[task.key]
        if interaction.mode == "scripted":
            return self._scripted(step, task)
        if interaction.mode == "ai":
            return [await self._participant(step, task, number) for number in range(task.voters)]
        text = self._session.scrubber.text(step.prompt)
        prompt = HumanPrompt(*self._slot, task.key, step.visit, text, task.options, task.voters)
        prompt = prompt.replace(blind=interaction.blind, assignees=interaction.assignees)
        prompt = prompt.replace(sets=task.sets) if task.sets and not task.options else prompt
        if prompt.id not in self._session.votes:
            self.parked.append(WaitingTrial(prompt, self._ahead_of(step.element)))
        return self._session.votes.get(prompt.id)

    def _scripted(self, step: ProcessStep, task: HumanTask) -> list[Vote]:
        if step.fixture is None or not step.fixture.votes:
            raise InfrastructureError(f"the case has no fixture for visit {step.visit} of `{task.key}`")
        return list(step.fixture.votes[: task.voters])

    async def _participant(self, step: ProcessStep, task: HumanTask, number: int) -> Vote:
        persona = self._runner.interactions[task.key].personas[number]
        asked = participant_task(persona, step.prompt, task.options)
        place, runner = ((*self._slot, step.element, step.visit, number), self._runner.participants[task.key])
        reply = await self._session.call(place, "participant", runner, asked, self._calls)
        given = answer_in(reply.output, task.options, task.form)
        return Vote(given.answer, given.comment, by=f"persona {number + 1}")

    def _ahead_of(self, element: str) -> frozenset[tuple[str, int]]:
        """The key and visit of each human task that this trial may still reach."""
        people, graph = self._process.bindings.people, self._process.graph
        holders = [id for id, it in graph.elements.items() if graph.elements[element] in graph.within(it)]
        later = [graph.elements[id] for id in graph.after([element, *holders])]
        keys = {people[it.id].key for each in later for it in (each, *graph.within(each)) if it.id in people}
        return frozenset((key, self.trial.asked[key] + 1) for key in keys)
