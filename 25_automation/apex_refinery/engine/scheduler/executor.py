"""Playing and grading one trial, with every model call under the budget."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, Protocol

from apex_refinery.common import limits
from apex_refinery.common.structs import Struct
from apex_refinery.engine.adversary import converse
from apex_refinery.engine.cases.case import PLAYER, WHOLE_OUTPUT, Case, Selector
from apex_refinery.engine.check_types.interface import Ruling
from apex_refinery.engine.check_types.table import rubrics_of
from apex_refinery.engine.errors import Halt, InfrastructureError
from apex_refinery.engine.graders.evidence import input_files_text
from apex_refinery.engine.graders.grade import PlayedTrial, grade
from apex_refinery.engine.graders.judge import KnownAnswer, Question, rulings_in, task_for
from apex_refinery.engine.graders.selection import select
from apex_refinery.engine.runners.interface import Task, ToolCall, TrialReply, TrialRunner, Variant
from apex_refinery.engine.sandbox.launcher import Launcher
from apex_refinery.engine.scheduler.budget import BudgetAccount
from apex_refinery.engine.scheduler.meter import ReservationMeter
from apex_refinery.engine.scheduler.multi_step import MultiStepRunner, MultiStepSession
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.trial import (
    NOT_REPORTED,
    NOTHING_USED,
    CheckOutcome,
    Control,
    Trial,
    Usage,
    total_usage,
)
from apex_refinery.engine.values import text_or_none, to_json

_DETAIL_CHARACTERS = 300


class Slot(NamedTuple):
    """One planned trial. Its `repr` is hashed to order the variants."""

    variant: str
    case: str
    round: int


class TrialRunners(Struct):
    runner: TrialRunner
    judge: TrialRunner | None
    launcher: Launcher
    player: TrialRunner | None = None
    # The same as `runner`, if a trial is many steps.
    multi_step: MultiStepRunner | None = None

    @property
    def all(self) -> list[TrialRunner]:
        helpers = self.multi_step.helpers if self.multi_step else ()
        return [it for it in (self.runner, self.judge, self.player, *helpers) if it]


def task_of(case: Case, variant: Variant) -> Task:
    return Task(variant, case.turns, case.files, case.agent)


def judge_task_of(case: Case, answer: str = "") -> Task | None:
    criteria = rubrics_of(case)
    if not criteria:
        return None
    return task_for(Question(case.turns, answer, criteria, inputs=input_files_text(case.files)))


class TrialExecutor(Protocol):
    """Runs trials on this machine, or on a cluster."""

    async def play(self, slot: Slot, case: Case, variant: Variant) -> tuple[Trial, dict[str, Any]]:
        """The trial and its transcript, both redacted."""

    async def try_judge(self, known: KnownAnswer) -> Control: ...


class LocalExecutor(Struct):
    runners: TrialRunners
    ledger: BudgetAccount
    scrubber: Scrubber
    selector: Selector
    grades: bool
    steps: MultiStepSession | None = None
    # Held during each call. The branches of one trial may call at once, so limiting trials is not enough.
    call_slots: AbstractAsyncContextManager[object] = nullcontext()

    async def play(self, slot: Slot, case: Case, variant: Variant) -> tuple[Trial, dict[str, Any]]:
        calls = _BudgetedCalls(self, f"{slot.case}/{slot.round}")
        trial, reply, selected = Trial(*slot, status="ungraded"), TrialReply(""), ""
        try:
            if self.steps:
                reply = await self.steps.play(slot, case, variant, calls)
            elif self.runners.player and PLAYER in case.agent:
                subject = partial(calls.make, "subject", self.runners.runner, headroom=self._headroom(case))
                reply = await converse(case, variant, subject, partial(calls.ask_player, self.runners.player))
                case = case.replace(turns=reply.conversation[:-1])
            else:
                task = task_of(case, variant)
                reply = await calls.make("subject", self.runners.runner, task, self._headroom(case))
            sees_tools = "tools" in self.runners.runner.traits.abilities
            played = PlayedTrial(case, variant, reply, variant.selector or self.selector, sees_tools)
            trial = self._with_output(trial, played)
            if self.steps:
                trial, selected = self._with_result(trial, played, self.steps)
            if self.grades:
                passed, score, outcomes = await grade(played, self.runners.launcher, calls.ask_judge)
                checks = tuple(map(self._shortened, outcomes))
                trial = trial.replace(status="passed" if passed else "failed", score=score, checks=checks)
        except InfrastructureError as error:
            trial = trial.replace(status="error", error=self.scrubber.text(error.message, _DETAIL_CHARACTERS))
        transcript = _transcript(case, reply, calls.judge_replies, self.scrubber)
        if selected:
            transcript["selected"] = selected
        trial = trial.replace(usage=calls.usage, usage_is_partial=calls.has_gaps)
        return trial, {**slot._asdict(), **transcript, "error": trial.error}

    async def try_judge(self, known: KnownAnswer) -> Control:
        calls = _BudgetedCalls(self, "")
        ruled: bool | None
        try:
            ruled, detail = (await calls.ask_judge(known.question()))[0]
        except InfrastructureError as error:
            if not calls.judge_replies:
                # The judge never replied, so it has not failed, and a rerun should ask again.
                message = f"The judge cannot be asked: {error.message}"
                raise Halt(message, "Check the judge's settings, then run again to resume.") from None
            ruled, detail = None, error.message
        detail = self.scrubber.text(detail, _DETAIL_CHARACTERS)
        return Control(known.name, known.should_pass, ruled, detail, calls.usage["judge"])

    def _headroom(self, case: Case) -> Usage:
        task = judge_task_of(case) if self.runners.judge else None
        return self.runners.judge.estimate(task).ceiling if self.runners.judge and task else NOTHING_USED

    def _with_output(self, trial: Trial, played: PlayedTrial) -> Trial:
        reply = played.reply
        selection = select(played.selector, played.sample())
        shown = selection.text if selection.found else reply.output
        # If the subject crashed, an empty selection says nothing about the selector.
        is_plain = played.selector == WHOLE_OUTPUT or reply.failure
        return trial.replace(
            output=self.scrubber.text(shown, limits.TRIAL_OUTPUT_CHARACTERS),
            seconds=round(reply.seconds, 4),
            selected=None if is_plain else selection.kind if selection.text.strip() else "nothing",
            truncated=reply.truncated,
        )

    def _with_result(self, trial: Trial, played: PlayedTrial, steps: MultiStepSession) -> tuple[Trial, str]:
        """Also returns the whole result. Steps that never produce it are the variant's failure."""
        selection = select(played.selector, played.sample())
        if selection.found:
            return trial, self.scrubber.text(selection.text)
        is_own = self.grades and steps.never_made(played.selector, played.variant, played.reply)
        return trial.replace(output="(No result.)", selected=None if is_own else trial.selected), ""

    def _shortened(self, outcome: CheckOutcome) -> CheckOutcome:
        label, detail = (
            self.scrubber.text(text, _DETAIL_CHARACTERS) for text in (outcome.check, outcome.detail)
        )
        return CheckOutcome(label, outcome.passed, detail)


class _BudgetedCalls:
    """The model calls of one trial."""

    def __init__(self, executor: LocalExecutor, seed: str) -> None:
        self._executor, self._seed = executor, seed
        self.usage: dict[str, Usage] = {}
        self.has_gaps = False
        self.judge_replies: list[str] = []

    async def make(
        self, role: str, runner: TrialRunner, task: Task, headroom: Usage = NOTHING_USED
    ) -> TrialReply:
        async with self._executor.call_slots:
            return await self._charged(role, runner, task, headroom)

    async def _charged(self, role: str, runner: TrialRunner, task: Task, headroom: Usage) -> TrialReply:
        ledger, used = self._executor.ledger, NOT_REPORTED
        reservation = await ledger.reserve(role, runner.estimate(task).ceiling, headroom)
        meter = ReservationMeter(ledger, reservation)
        try:
            reply = await runner.run(task.replace(meter=meter))
            used = reply.usage
            return reply
        except (InfrastructureError, Halt) as error:
            used = error.usage
            raise
        finally:
            ledger.settle(reservation, used)
            self.count(role, used)
            self.has_gaps |= meter.has_gaps

    def count(self, role: str, used: Usage) -> None:
        self.usage[role] = total_usage([self.usage[role], used]) if role in self.usage else used

    async def ask_player(self, player: TrialRunner, task: Task) -> TrialReply:
        without_keys = self._executor.scrubber.without_keys
        turns = tuple(turn.replace(content=without_keys(turn.content)) for turn in task.turns)
        return await self.make(PLAYER, player, task.replace(turns=turns))

    async def ask_judge(self, question: Question) -> list[Ruling]:
        runner = self._executor.runners.judge
        assert runner, "preparation refuses a rubric without a judge"
        question = question.cleaned(self._executor.scrubber.without_keys).replace(seed=self._seed)
        task = task_for(question, opens_files="files" in runner.traits.abilities)
        reply = await self.make("judge", runner, task)
        self.judge_replies.append(reply.output)
        return rulings_in(reply.output, question)


def _transcript(
    case: Case, reply: TrialReply, judge_replies: list[str], scrubber: Scrubber
) -> dict[str, Any]:
    extras: Mapping[str, Any] = {
        "tool_calls": [_with_short_result(call, scrubber) for call in reply.tool_calls],
        "skills_used": reply.skills_used,
        "files": {name: _readable(content) for name, content in reply.files.items()},
        "log": reply.log,
        "judge": judge_replies,
    }
    said = reply.conversation[:-1] or case.turns
    turns = [{"role": turn.role, "content": scrubber.text(turn.content)} for turn in said]
    return {"turns": turns, "output": scrubber.text(reply.output)} | {
        key: scrubber.document(to_json(part)) for key, part in extras.items() if part
    }


def _with_short_result(call: ToolCall, scrubber: Scrubber) -> ToolCall:
    return call.replace(result=call.result and scrubber.text(call.result, limits.JUDGED_CALL_CHARACTERS))


def _readable(content: bytes) -> str:
    """Binary files cannot be redacted, so they are not kept."""
    text = text_or_none(content)
    return f"[{len(content):,} bytes, not text]" if text is None else text
