"""What is known of one text from its trials, and which of its failures to work on next."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count, one_line
from apex_refinery.engine.cases.case import Case, Check, Message
from apex_refinery.engine.trial import CheckOutcome, Trial

# After this many passes in a row, an earlier failure of the case is put down to chance.
PASSES_THAT_CLEAR = 4

Misses = Counter[tuple[str, str]]
"""How many edits have failed to mend each (case, check)."""


class Playthrough(Struct):
    """One text's graded trials, oldest first. Some cases have more than others."""

    trials: tuple[Trial, ...] = ()
    transcripts: tuple[Mapping[str, Any], ...] = ()
    """One for each trial."""

    @property
    def passed(self) -> int:
        return sum(trial.status == "passed" for trial in self.trials)

    def plus(self, later: "Playthrough") -> "Playthrough":
        return Playthrough(self.trials + later.trials, self.transcripts + later.transcripts)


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
    """The most promising first."""
    played: int

    @property
    def cases(self) -> list[Case]:
        return list({example.case.id: example.case for example in self.examples}.values())

    def __str__(self) -> str:
        share = f"{len(self.examples):,} of {count(self.played, 'conversation')}"
        return f'The check "{one_line(self.label, 200)}" failed in {share}.'


def failing_cases(trials: Sequence[Trial]) -> set[str]:
    passes_since_failure: dict[str, int] = {}
    for trial in trials:
        if trial.status == "failed":
            passes_since_failure[trial.case] = 0
        elif trial.case in passes_since_failure:
            passes_since_failure[trial.case] += 1
    return {case for case, passes in passes_since_failure.items() if passes < PASSES_THAT_CLEAR}


def critique(play: Playthrough, cases: Sequence[Case], misses: Misses | None = None) -> list[Failure]:
    """The worst first, and empty when every criterion holds. What has resisted edits counts for less."""
    by_id, failures = {case.id: case for case in cases}, dict[str, Failure]()
    failing, plays = failing_cases(play.trials), Counter(trial.case for trial in play.trials)
    missed = misses or Misses()
    promise: dict[tuple[str, str], float] = {}
    for trial, transcript in zip(play.trials, play.transcripts, strict=True):
        if trial.status != "failed" or trial.case not in failing:
            continue
        said = (*(Message(**it) for it in transcript["turns"]), Message("assistant", transcript["output"]))
        for check, outcome in _failed_checks(by_id[trial.case], trial):
            failure = failures.setdefault(outcome.check, Failure(outcome.check, check, [], len(play.trials)))
            failure.examples.append(FailedConversation(by_id[trial.case], said, outcome.detail))
            # Its rate of failure, as if it had also passed once: one failed trial says less than five.
            key = (trial.case, outcome.check)
            promise[key] = promise.get(key, 0) + 1 / (plays[trial.case] + 1) / (1 + missed[key])

    def severity(failure: Failure) -> tuple[bool, float]:
        keys = {(case.id, failure.label): case for case in failure.cases}
        is_urgent = any(case.role == "regression" and missed[key] < 3 for key, case in keys.items())
        return is_urgent, (failure.check.weight if failure.check else 1) * sum(map(promise.__getitem__, keys))

    for failure in failures.values():
        failure.examples.sort(key=lambda it: -promise[it.case.id, failure.label])
    return sorted(failures.values(), key=severity, reverse=True)


def _failed_checks(case: Case, trial: Trial) -> Iterator[tuple[Check | None, CheckOutcome]]:
    if not trial.checks[0].check.startswith(case.checks[0].name):
        yield None, trial.checks[0]
        return
    pairs = zip(case.checks, trial.checks, strict=True)
    yield from ((check, outcome) for check, outcome in pairs if check.weight and not outcome.passed)
