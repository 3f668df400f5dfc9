"""What went wrong in one play of a text, worst first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.cases.case import Case, Check, Message
from apex_refinery.engine.trial import CheckOutcome, Control, Trial


class Playthrough(Struct):
    trials: tuple[Trial, ...]
    controls: tuple[Control, ...]
    transcripts: Mapping[tuple[str, int], Mapping[str, Any]]
    """By case and round."""

    @property
    def passed(self) -> int:
        return sum(trial.status == "passed" for trial in self.trials)


class Slip(Struct):
    """One conversation that failed one check. Its text is redacted."""

    case: Case
    conversation: tuple[Message, ...]
    detail: str


class Failure(Struct):
    label: str
    check: Check | None
    """None where the subject broke down."""
    slips: list[Slip]
    played: int

    @property
    def cases(self) -> list[Case]:
        return list({slip.case.id: slip.case for slip in self.slips}.values())

    @property
    def severity(self) -> tuple[bool, float]:
        weight = self.check.weight if self.check else 1
        return any(case.role == "regression" for case in self.cases), weight * len(self.slips)

    def __str__(self) -> str:
        share = f"{len(self.slips):,} of {count(self.played, 'conversation')}"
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
            failure.slips.append(Slip(case, said, outcome.detail))
    return sorted(failures.values(), key=lambda it: it.severity, reverse=True)


def _failed_checks(case: Case, trial: Trial) -> Iterator[tuple[Check | None, CheckOutcome]]:
    if not trial.checks[0].check.startswith(case.checks[0].name):
        yield None, trial.checks[0]
        return
    pairs = zip(case.checks, trial.checks, strict=True)
    yield from ((check, outcome) for check, outcome in pairs if check.weight and not outcome.passed)
