"""What a line of a run's log can hold."""

from typing import Literal

from apex_refinery.common.structs import Real, Struct
from apex_refinery.engine.sandbox.policy import SandboxName, SideEffects
from apex_refinery.engine.trial import Control, Trial
from apex_refinery.engine.verdicts.design import Design


class StopCause(Struct):
    state: Literal["finished", "stopped", "out_of_budget", "halted", "interrupted", "running", "waiting"]
    reason: str = ""
    remedy: str = ""
    # The cases whose identical errors have halted this run.
    suspects: tuple[str, ...] = ()


FINISHED = StopCause("finished")
STOPPED = StopCause("stopped", "It was asked to stop.", "Run again to resume.")
INTERRUPTED = StopCause("interrupted", "It was interrupted.", "Run again to resume.")


class StartEntry(Struct):
    version: Literal[1]
    fingerprint: str
    design: Design
    side_effects: SideEffects
    sandbox: SandboxName | None


class LogEntry(Struct, omit_defaults=True):
    """Each entry sets only a few of these. A multi-step runner may add entries with keys of its own."""

    start: StartEntry | None = None
    control: Control | None = None
    trial: Trial | None = None
    # The number of a reservation that is made, or settled. Both come with `role` and `charge`.
    hold: int | None = None
    settle: int | None = None
    role: str | None = None
    charge: tuple[int, Real, int] | None = None
    end: StopCause | None = None
    # How long the run has been going.
    seconds: float | None = None
    # The destinations that the sandbox's proxy refused.
    refused: list[str] | None = None
