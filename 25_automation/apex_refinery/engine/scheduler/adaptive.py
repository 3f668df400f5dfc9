"""A schedule written as a procedure: play some trials, look at them, and decide what to play next."""

from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from typing import Generic, TypeVar

from apex_refinery.engine.trial import Trial, TrialKey
from apex_refinery.engine.verdicts.design import MOST_ERRORS

T = TypeVar("T")
Steps = Generator[list[TrialKey], None, T]


class _TooManyErrors(Exception):
    pass


class AdaptiveSchedule(Generic[T]):
    """A subclass writes `steps`. Given the same trials it takes the same path, so its run can be resumed."""

    def __init__(self) -> None:
        self.outcome: T | None = None
        """What `steps` returned. It stays None if errors ended the run."""
        self._finished: Mapping[TrialKey, Trial] = {}
        self._rounds: Counter[tuple[str, str]] = Counter()
        self._errors = 0
        self._batch: list[TrialKey] = []
        self._batches = self._until_the_end()

    def steps(self) -> Steps[T]:
        raise NotImplementedError

    def play(self, plays: Iterable[tuple[str, str]]) -> Steps[list[Trial]]:
        """A graded trial for each (variant, case), side by side. A stray error is played again."""
        graded: list[Trial] = []
        while keys := [self._next_key(variant, case) for variant, case in plays]:
            yield keys
            trials = [self._finished[key] for key in keys]
            graded += [it for it in trials if it.status != "error"]
            plays = [(it.variant, it.case) for it in trials if it.status == "error"]
            self._errors += len(plays)
            if self._errors > max(1, MOST_ERRORS * self._rounds.total()):
                raise _TooManyErrors
        return graded

    def next_batch(self, finished: Mapping[TrialKey, Trial]) -> list[TrialKey]:
        """A `NextBatch`."""
        self._finished = finished
        while not (pending := [key for key in self._batch if key not in finished]):
            self._batch = next(self._batches, [])
            if not self._batch:
                break
        return pending

    def _next_key(self, variant: str, case: str) -> TrialKey:
        self._rounds[variant, case] += 1
        return variant, case, self._rounds[variant, case]

    def _until_the_end(self) -> Steps[None]:
        try:
            self.outcome = yield from self.steps()
        except _TooManyErrors:
            return
