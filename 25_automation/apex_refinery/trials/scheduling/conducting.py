"""What the scheduler needs of a runner whose trial is many calls, and may have to wait for a person."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from apex_refinery.trials.cases.case import Case, Selector
from apex_refinery.trials.node import Node
from apex_refinery.trials.runners.interface import Context, Estimate, Reply, Runner, Task, Variant
from apex_refinery.trials.scheduling.scheduler import Ending
from apex_refinery.trials.scheduling.secrets import Scrubber
from apex_refinery.trials.trial import Usage


class Calls(Protocol):
    """One trial's calls, each under the budget."""

    async def make(self, role: str, runner: Runner, task: Task) -> Reply: ...

    def count(self, role: str, used: Usage) -> None:
        """Towards the trial's usage only. The budget has been charged."""


class Sitting(Protocol):
    async def play(self, slot: tuple[str, str, int], case: Case, variant: Variant, calls: Calls) -> Reply:
        """Raises Waiting, and what `Runner.run` does."""

    def never_made(self, selector: Selector, variant: Variant, reply: Reply) -> bool:
        """Whether the trial went past every task that gives what the selector names."""

    def ending(self) -> Ending:
        """Once every trial has been played as far as it goes."""

    def close(self) -> None: ...


class Conductor(Runner, Protocol):
    helpers: Sequence[Runner]

    def calls(self, variants: Sequence[Variant], cases: Sequence[Case]) -> dict[str, list[Estimate]]:
        """Those of one round, by role."""

    def sitting(self, folder: Path, scrubber: Scrubber, log: Callable[[dict[str, Any]], None]) -> Sitting: ...


ConductorFactory = Callable[[Node, Context], Conductor]
