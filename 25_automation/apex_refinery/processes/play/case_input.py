"""What a case gives a process: start variables, messages and signals, and each task's fixtures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import convert

from apex_refinery.common.errors import ApexError
from apex_refinery.common.structs import Struct
from apex_refinery.engine.cases.case import FIXTURES, PROCESS_INPUT, Case
from apex_refinery.engine.human_queue.forms import Form
from apex_refinery.engine.human_queue.prompts import Vote
from apex_refinery.engine.values import strict_json
from apex_refinery.processes.model.bindings import FixtureTask, HumanTask
from apex_refinery.processes.model.data_flow import variable_names
from apex_refinery.processes.model.graph import CATCHING
from apex_refinery.processes.model.process import Process
from apex_refinery.processes.model.timers import read_schedule
from apex_refinery.processes.play.interactions import Interaction


class CaseEvent(Struct):
    name: str
    after: str
    """From the trial's start."""
    variables: dict[str, Any]


class VisitFixture(Struct):
    votes: tuple[Vote, ...]
    error: str = ""
    after: str = ""
    """How long the task takes on the virtual clock."""

    @property
    def answer(self) -> str:
        return self.votes[0].answer if self.votes else ""


class ProcessCase(Struct):
    variables: dict[str, Any] = {}
    events: list[CaseEvent] | None = None
    fixtures: Mapping[str, list[list[dict[str, str]]]] = {}

    @classmethod
    def of(cls, case: Case) -> "ProcessCase":
        return convert({**case.agent.get(PROCESS_INPUT, {}), "fixtures": case.agent.get(FIXTURES, {})}, cls)

    def visits(self, key: str) -> list[VisitFixture]:
        return [_visit(it) for it in self.fixtures.get(key, ())]

    def fixture(self, key: str, visit: int) -> VisitFixture | None:
        return next(iter(self.visits(key)[visit - 1 :]), None)


def _visit(stored: list[dict[str, str]]) -> VisitFixture:
    votes = tuple(Vote(it["answer"], it["comment"]) for it in stored if "answer" in it)
    first = stored[0] if stored else {}
    return VisitFixture(votes, first.get("error", ""), first.get("after", ""))


def fixture_values(answer: str, task: FixtureTask | None = None) -> dict[str, Any]:
    """The variables that a fixture sets. Raises ValueError."""
    if task and task.sets and answer:
        return Form(tuple(it.replace(is_optional=True) for it in task.form.fields)).values_typed(answer)
    if answer and not answer.startswith("{"):
        raise ValueError("it names no variable")
    return dict(strict_json(answer or "{}"))


def require_playable(
    interactions: Mapping[str, Interaction], processes: Mapping[str, Process], cases: Sequence[Case]
) -> None:
    caught = [it for each in processes.values() for it in each.graph.elements.values() if it.type in CATCHING]
    triggers = [it.event for it in caught if it.event and it.event.kind in ("message", "signal")]
    for case in cases:
        given = ProcessCase.of(case)
        problems = (it for each in processes.values() for it in _problems(given, each, interactions))
        for key, problem in problems:
            remedy = f"Give the case `fixtures: {{{key}: [...]}}`, with one entry for each visit."
            raise ApexError(f"The case {case.id} cannot replay `{key}`: {problem}.", remedy)
        for event in (it for it in given.events or () if all(it.name not in each.names for each in triggers)):
            names = ", ".join(dict.fromkeys(it.names[0] for it in triggers))
            remedy = f"Use one of: {names}." if names else "Remove it."
            raise ApexError(f"The case {case.id} sends `{event.name}`, and no variant waits for it.", remedy)
        delays = [it.after for key in given.fixtures for it in given.visits(key) if it.after]
        for after in (*delays, *(it.after for it in given.events or ())):
            try:
                read_schedule(after)
            except ValueError as error:
                raise ApexError(f"In the case {case.id}, {error}.", "Write it like PT30M or P2D.") from None


def unknown_name_warnings(processes: Mapping[str, Process], cases: Sequence[Case]) -> Iterator[str]:
    """A variable or fixture that no variant knows may be misspelt."""
    variables = {name for it in processes.values() for name in variable_names(it.graph, it.bindings)}
    keys = {key for it in processes.values() for key in _fixture_keys(it)}
    for case, given in ((it, ProcessCase.of(it)) for it in cases):
        for name in (it for it in given.variables if it.partition(".")[0] not in variables):
            yield f"The case {case.id} sets `{name}`, which no variant lists under `variables`."
        for key in (it for it in given.fixtures if it not in keys):
            yield f"The case {case.id} has a fixture for `{key}`, which is no task of any variant."


def _fixture_keys(process: Process) -> list[str]:
    return [it.key if isinstance(it, HumanTask) else id for id, it in process.bindings.steps.items()]


def _problems(
    given: ProcessCase, process: Process, modes: Mapping[str, Interaction]
) -> Iterator[tuple[str, str]]:
    for key, task in zip(_fixture_keys(process), process.bindings.steps.values(), strict=True):
        visits = given.visits(key)
        try:
            if isinstance(task, HumanTask) and modes[key].mode == "scripted":
                _require_answers(task, visits, is_listed=key in given.fixtures)
            elif isinstance(task, FixtureTask) and task.default is None and key not in given.fixtures:
                raise ValueError("it has no fixture")
            for visit in visits:
                if visit.error:
                    fixture_values(visit.answer)
                elif isinstance(task, FixtureTask):
                    fixture_values(visit.answer, task)
        except ValueError as error:
            yield key, str(error)


def _require_answers(task: HumanTask, visits: list[VisitFixture], *, is_listed: bool) -> None:
    """An empty list says that the case never gets there."""
    if not is_listed:
        raise ValueError("it has no fixture")
    for visit in (it for it in visits if not it.error and (it.votes or not it.after)):
        if len(visit.votes) < task.voters:
            raise ValueError(f"consensus needs {task.voters} votes at each visit")
        for answer in (it.answer for it in visit.votes):
            if task.sets:
                task.form.values_typed(answer)
            elif task.options and answer not in task.options:
                raise ValueError(f"{answer[:40]!r} is not one of {', '.join(task.options)}")
