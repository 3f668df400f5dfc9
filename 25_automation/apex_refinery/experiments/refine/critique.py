"""What went wrong in one play of a text, and whether a directive helped."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.cases.case import Case, Check, Message
from apex_refinery.engine.trial import CheckOutcome, Control, Trial
from apex_refinery.engine.verdicts.case_changes import CaseChange
from apex_refinery.engine.verdicts.comparison import Comparison, compare
from apex_refinery.engine.verdicts.design import NO_GUARDRAILS, Design
from apex_refinery.engine.verdicts.measures import by_case
from apex_refinery.engine.verdicts.schedule import schedule_of
from apex_refinery.engine.verdicts.validity import reasons_invalid


class Playthrough(Struct):
    trials: tuple[Trial, ...]
    controls: tuple[Control, ...]
    transcripts: Mapping[tuple[str, int], Mapping[str, Any]]
    """By case and round."""

    @property
    def passed(self) -> int:
        return sum(trial.status == "passed" for trial in self.trials)


class FailedConversation(Struct):
    """It failed one check. Its text is redacted."""

    case: Case
    conversation: tuple[Message, ...]
    detail: str


class Failure(Struct):
    label: str
    check: Check | None
    """None where the subject broke down."""
    examples: list[FailedConversation]
    played: int

    @property
    def cases(self) -> list[Case]:
        return list({example.case.id: example.case for example in self.examples}.values())

    @property
    def severity(self) -> tuple[bool, float]:
        weight = self.check.weight if self.check else 1
        return any(case.role == "regression" for case in self.cases), weight * len(self.examples)

    def __str__(self) -> str:
        share = f"{len(self.examples):,} of {count(self.played, 'conversation')}"
        return f'The check "{one_line(self.label, 200)}" failed in {share}.'


def critique(play: Playthrough, cases: Sequence[Case]) -> list[Failure]:
    """Empty when every criterion holds."""
    by_id, failures = {case.id: case for case in cases}, dict[str, Failure]()
    for trial in (it for it in play.trials if it.status == "failed"):
        case, transcript = by_id[trial.case], play.transcripts[trial.case, trial.round]
        said = (
            *(Message(**turn) for turn in transcript["turns"]),
            Message("assistant", transcript["output"]),
        )
        for check, outcome in _failed_checks(case, trial):
            failure = failures.setdefault(outcome.check, Failure(outcome.check, check, [], len(play.trials)))
            failure.examples.append(FailedConversation(case, said, outcome.detail))
    return sorted(failures.values(), key=lambda it: it.severity, reverse=True)


def _failed_checks(case: Case, trial: Trial) -> Iterator[tuple[Check | None, CheckOutcome]]:
    if not trial.checks[0].check.startswith(case.checks[0].name):
        yield None, trial.checks[0]
        return
    pairs = zip(case.checks, trial.checks, strict=True)
    yield from ((check, outcome) for check, outcome in pairs if check.weight and not outcome.passed)


class Screening(NamedTuple):
    helps: bool
    reason: str


def why_unusable(design: Design, play: Playthrough) -> str:
    """Empty if the play says something about its text."""
    planned = schedule_of(design.replace(stopping="fixed"), ()).planned
    reasons = reasons_invalid(design, planned, play.trials, {"the text": play.trials}, play.controls)
    graded = {trial.case for trial in play.trials if trial.status != "error"}
    if not reasons and play.passed == len(play.trials) - _errors(play) and len(graded) < len(design.cases):
        reasons = [f"The case {min(set(design.cases) - graded)} was never graded."]
    error = next((f"For example: {it.error}" for it in play.trials if it.error), "")
    return " ".join([*reasons, error]).strip() if reasons else ""


def weigh(design: Design, original: Playthrough, before: Playthrough, after: Playthrough) -> Screening:
    """Any gain will do here, because the held-out cases decide. Guardrails count from the original."""
    step = _compared(design.replace(guardrails=NO_GUARDRAILS), before, after)
    if broken := [case.case for case in step.cases if _broke(case)]:
        return Screening(False, f"It broke what passed: {', '.join(broken)}.")
    ceilings = design.guardrails.replace(min_pass_rate=None)
    if objections := _compared(design.replace(guardrails=ceilings), original, after).ineligible:
        return Screening(False, " ".join(objections))
    gains = tuple(step.differences[it].change for it in ("pass_rate", "score") if it in step.differences)
    counts = f"{after.passed:,} of {len(after.trials):,} passed, against {before.passed:,} without it."
    helps = bool(gains) and gains > (0, 0)
    if helps and not gains[0]:
        return Screening(True, f"It helped with some checks, though no more conversations pass: {counts}")
    return Screening(helps, f"It {'helped' if helps else 'did not help'}: {counts}")


def _compared(design: Design, before: Playthrough, after: Playthrough) -> Comparison:
    return compare(design, by_case(before.trials), by_case(after.trials))


def _broke(case: CaseChange) -> bool:
    """Stricter than a verdict, which in a single round could never call a case broken."""
    passed = bool(case.baseline.graded) and case.baseline.rate > 0.5
    return case.change == "broken" or (passed and (not case.candidate.graded or case.candidate.rate <= 0.5))


def _errors(play: Playthrough) -> int:
    return sum(trial.status == "error" for trial in play.trials)
