"""A process's trials in one sitting of a run. A call that was paid for is stored, and never made again."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from apex_refinery.common import limits
from apex_refinery.common.files import write_atomically
from apex_refinery.common.text import count
from apex_refinery.engine.cases.case import FIXTURES, Case, Selector
from apex_refinery.engine.human_queue.prompts import HumanPrompt, Parked, Vote
from apex_refinery.engine.human_queue.queue import Queue
from apex_refinery.engine.runners.interface import (
    AwaitsPerson,
    InfrastructureError,
    Task,
    TrialReply,
    TrialRunner,
    Variant,
)
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.multi_step import Calls
from apex_refinery.engine.scheduler.pool import FINISHED, StopCause
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.processes.model.bindings import AgentTask, HumanTask
from apex_refinery.processes.play import participants, steps
from apex_refinery.processes.play.artifacts import ArtifactVersion
from apex_refinery.processes.play.runner import ProcessRunner, process_of, tuned
from apex_refinery.processes.play.trial import ProcessStep, ProcessTrial, TaskHandlers

_Slot = tuple[str, str, int]


class ProcessSession:
    def __init__(
        self, runner: ProcessRunner, folder: Path, scrubber: Scrubber, log: Callable[[dict[str, Any]], None]
    ) -> None:
        self.runner, self.scrubber, self._folder, self._log = runner, scrubber, folder, log
        self._paid = steps.read_entries(folder, "reply")
        self._begun = {place[:3] for place in self._paid}
        self._steps = journal.Appender(folder / steps.STEPS)
        self.votes = Queue(folder).votes()
        self._parked: list[Parked] = []

    async def play(self, slot: _Slot, case: Case, variant: Variant, calls: Calls) -> TrialReply:
        if slot not in self._begun:
            self._log({"begun": list(slot)})
        trial = _TrialHandlers(self, slot, case, variant, calls)
        try:
            reply = await trial.play.to_the_end()
        except InfrastructureError:
            self._keep_trace(slot, trial.play, None)
            raise
        if reply is None:
            self._parked += trial.parked
            raise AwaitsPerson
        self._keep_trace(slot, trial.play, reply.failure)
        return reply

    async def call(
        self, place: tuple[Any, ...], role: str, runner: TrialRunner, task: Task, calls: Calls
    ) -> TrialReply:
        """Even a fresh reply is used as it was stored, so that a resumed trial goes the same way."""
        if place in self._paid:
            calls.count(role, steps.restored(self._paid[place]).usage)
        else:
            self._paid[place] = steps.kept(await calls.make(role, runner, task), self.scrubber)
            self._steps.write({"at": place, "reply": self._paid[place]})
        return steps.restored(self._paid[place])

    def never_made(self, selector: Selector, variant: Variant, reply: TrialReply) -> bool:
        bindings, visits = process_of(variant).bindings, json.loads(reply.output)["visits"]
        if selector.file:
            makers = [
                id for id, it in bindings.tasks.items() if it.artifact == selector.file.partition("@")[0]
            ]
        else:
            makers = [
                id for id, it in bindings.steps.items() if it.output == str(selector.path).partition(".")[0]
            ]
        return bool(makers) and not any(visits[id] for id in makers)

    def ending(self) -> StopCause:
        if not self._parked:
            return FINISHED
        reason = f"It waits for answers to {count(Queue(self._folder).publish(self._parked), 'bundle')}."
        return StopCause("waiting", reason, "Answer with `apex experiment answer`, or in `apex review`.")

    def close(self) -> None:
        self._steps.close()

    def _keep_trace(self, slot: _Slot, play: ProcessTrial, failure: str | None) -> None:
        trace = {
            "ends": play.ends,
            "failure": failure,
            "steps": play.done,
            "artifacts": list(map(self._stored, play.versions)),
            "answers": [self._answer(*it) for it in play.votes],
        }
        self._steps.write({"at": slot, "trace": trace})

    def _stored(self, version: ArtifactVersion) -> dict[str, Any]:
        write_atomically(self._folder / "artifacts" / version.digest.partition(":")[2], version.text.encode())
        return {"name": version.name, "version": version.number, "digest": version.digest}

    def _answer(self, task: HumanTask, visit: int, vote: Vote) -> dict[str, Any]:
        said = {
            name: self.scrubber.text(getattr(vote, name), limits.QUOTE_CHARACTERS)
            for name in vote.__struct_fields__[:2]
        }
        return {"key": task.key, "visit": visit, "decides": bool(task.options), **vote.as_dict(), **said}


class _TrialHandlers:
    def __init__(
        self, sitting: ProcessSession, slot: _Slot, case: Case, variant: Variant, calls: Calls
    ) -> None:
        self._sitting, self._slot, self._case, self._variant, self._calls = (
            sitting,
            slot,
            case,
            variant,
            calls,
        )
        self._runner, self._process = sitting.runner, process_of(variant)
        self.play = ProcessTrial(self._process, case.prompt, TaskHandlers(self._agent, self._people))
        self.parked: list[Parked] = []

    async def _agent(self, step: ProcessStep, bound: AgentTask, written: dict[str, bytes]) -> TrialReply:
        task = self._runner.task_for(
            tuned(bound, self._variant), step.prompt, {**self._case.files, **written}
        )
        return await self._sitting.call(
            (*self._slot, step.element, step.visit), "process", self._runner, task, self._calls
        )

    async def _people(self, step: ProcessStep, task: HumanTask) -> list[Vote] | None:
        interaction = self._runner.staging.interactions[task.key]
        if interaction.mode == "scripted":
            return self._scripted(step, task)
        if interaction.mode == "ai":
            return [await self._participant(step, task, number) for number in range(task.voters)]
        prompt = HumanPrompt(
            *self._slot, task.key, step.visit, self._sitting.scrubber.text(step.prompt)
        ).replace(
            options=task.options, voters=task.voters, blind=interaction.blind, assignees=interaction.assignees
        )
        if prompt.id not in self._sitting.votes:
            self.parked.append(Parked(prompt, self._ahead_of(step.element)))
        return self._sitting.votes.get(prompt.id)

    def _scripted(self, step: ProcessStep, task: HumanTask) -> list[Vote]:
        visits = self._case.agent[FIXTURES][task.key]
        if step.visit > len(visits):
            raise InfrastructureError(f"the case has no fixture for visit {step.visit} of `{task.key}`")
        return [Vote(**vote) for vote in visits[step.visit - 1][: task.voters]]

    async def _participant(self, step: ProcessStep, task: HumanTask, number: int) -> Vote:
        persona = self._runner.staging.interactions[task.key].personas[number]
        asked = participants.task_for(persona, step.prompt, task.options)
        place, runner = (*self._slot, step.element, step.visit, number), self._runner.by_key[task.key]
        reply = await self._sitting.call(place, "participant", runner, asked, self._calls)
        given = participants.answer_in(reply.output, task.options)
        return Vote(given.answer, given.comment, by=f"persona {number + 1}")

    def _ahead_of(self, element: str) -> frozenset[tuple[str, int]]:
        people = self._process.bindings.people
        keys = {people[id].key for id in self._process.graph.after([element]) if id in people}
        return frozenset((key, self.play.asked[key] + 1) for key in keys)
