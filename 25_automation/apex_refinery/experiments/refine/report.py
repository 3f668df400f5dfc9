"""How a refinement ended, or where it paused."""

from collections.abc import Iterator
from typing import Literal

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.scheduler.budget import Spend
from apex_refinery.experiments.refine.judgement import Judgement
from apex_refinery.experiments.refine.state import FINISHED, RefineState, Round

Status = Literal["converged", "stalled", "out_of_budget", "needs_directive"]
_BEYOND_INSTRUCTIONS = (
    "Instructions alone may not fix this: it may take another model, a tool, or a change to the task."
)


class Refined(Struct):
    status: Status
    proposal: str | None
    id: str
    subject: str
    summary: str
    rounds: list[Round]
    directives: list[str]
    """Those that were kept."""
    held_out: Judgement | None
    spend: Spend
    remarks: list[str]
    """The notes of the criteria that failed, and what was removed from the text."""
    brief: str | None = None
    """What to fix, where the status is `needs_directive`."""

    @property
    def is_success(self) -> bool:
        return self.status == "converged" and (self.held_out is None or self.held_out.is_proof)


def ending_of(state: RefineState, judgement: Judgement | None, bound: str | None) -> tuple[Status, str]:
    judged = list(_of_the_judgement(judgement)) if judgement else []
    if bound:
        return "out_of_budget", " ".join([bound, "What was kept so far has been judged.", *judged])
    said = [*_of_the_rounds(state), *judged]
    if state.rounds[-1].outcome != "converged":
        return "stalled", " ".join(said)
    if judgement and not judgement.carries_over:
        return "stalled", " ".join([*said, "What was kept did not carry over.", _BEYOND_INSTRUCTIONS])
    return "converged", " ".join(said)


def _of_the_rounds(state: RefineState) -> Iterator[str]:
    last = state.rounds[-1]
    if last.outcome == "converged":
        change = f"with {count(len(state.kept), 'directive')}" if state.kept else "so nothing was changed"
        yield f"All criteria hold on the tuning cases, {change}."
    else:
        misses = f"{state.rounds_without_progress} rounds made no progress."
        yield last.reason if last.outcome == "no_directive" else misses
        yield str(last.failure) if last.reason == FINISHED else f"{last.failure} {_BEYOND_INSTRUCTIONS}"


def _of_the_judgement(judgement: Judgement) -> Iterator[str]:
    yield str(judgement)
    if not judgement.is_proof:
        yield from judgement.reasons
        gain = "The gain is not proven, so the `evidence` policy will not accept the proposal."
        yield gain if judgement.is_gain else "Nothing is proposed."
