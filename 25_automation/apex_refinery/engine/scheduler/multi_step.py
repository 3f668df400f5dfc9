"""What the scheduler needs of a runner whose trial is many calls, and may have to wait for a person."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from apex_refinery.engine.cases.case import Case, Selector
from apex_refinery.engine.runners.interface import (
    Estimate,
    RunnerContext,
    Task,
    TrialReply,
    TrialRunner,
    Variant,
)
from apex_refinery.engine.scheduler.log_entries import StopCause
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.trial import Usage


class Calls(Protocol):
    """One trial's calls, each under the budget."""

    async def make(self, role: str, runner: TrialRunner, task: Task) -> TrialReply: ...

    def count(self, role: str, used: Usage) -> None:
        """Adds to the trial's usage a call that the budget was already charged for."""


class MultiStepSession(Protocol):
    async def play(
        self, slot: tuple[str, str, int], case: Case, variant: Variant, calls: Calls
    ) -> TrialReply:
        """Raises AwaitsPerson, and whatever `TrialRunner.run` raises."""

    def never_made(self, selector: Selector, variant: Variant, reply: TrialReply) -> bool:
        """Whether the trial skipped every step that produces what the selector names."""

    def ending(self) -> StopCause:
        """Why the run stops, when every trial has finished or waits for a person."""

    def close(self) -> None: ...


class MultiStepRunner(TrialRunner, Protocol):
    helpers: Sequence[TrialRunner]

    def calls(self, variants: Sequence[Variant], cases: Sequence[Case]) -> dict[str, list[Estimate]]:
        """The calls of one round, by role."""

    def open_session(
        self, folder: Path, scrubber: Scrubber, log: Callable[[dict[str, Any]], None]
    ) -> MultiStepSession: ...


MultiStepFactory = Callable[[Mapping[str, Any], RunnerContext], MultiStepRunner]
