"""Telling an outage, which halts a run, from a few trials that went wrong."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from apex_refinery.engine.errors import Halt
from apex_refinery.engine.trial import Trial

# A trial and its transcript.
Played = tuple[Trial, dict[str, Any]]
IDENTICAL_ERRORS = 5
# Ids, counts and times, but not a status.
_VARYING = re.compile(r"(?<!HTTP )(?<![\w-])[\w-]*\d[\w-]*")
_REMEDY = (
    "Fix the cause, then run again to resume: those trials were not kept. "
    "If the fix changes a case or a setting, start a new run."
)


class ErrorStreak:
    """Holds back the errors since the last success. A stored error is final, and an outage's must not be."""

    def __init__(self, suspects: Collection[str]) -> None:
        self._earlier_suspects = frozenset(suspects)
        # The cases that were in a streak. They may be its cause, so a resumed run plays them last.
        self.suspects = set(suspects)
        self.held: list[Played] = []
        self._counts = Counter[str]()
        self._has_succeeded = self._has_halted = False

    @property
    def repeats_earlier_halt(self) -> bool:
        """Whether the run has halted on cases that halted it before."""
        return self._has_halted and self._earlier_suspects >= {trial.case for trial, _ in self.held}

    def add(self, played: Played) -> list[Played]:
        """The trials that may now be stored. Raises Halt."""
        trial = played[0]
        if trial.status != "error":
            return [played] if self._has_halted else [*self.end_with_success(), played]
        if self._has_succeeded and trial.case in self._earlier_suspects:
            # Other cases work, so the fault is this one's own. To halt again would block the run for good.
            return [played]
        self.held.append(played)
        self._counts[wording := _VARYING.sub("", trial.error or "")] += 1
        if self._counts[wording] >= IDENTICAL_ERRORS and not self._has_halted:
            raise self.halt(f"{IDENTICAL_ERRORS} trials in a row ended in the same error: {trial.error}")
        return []

    def halt(self, reason: str) -> Halt:
        self.suspects.update(trial.case for trial, _ in self.held)
        self._has_halted = True
        return Halt(reason, _REMEDY)

    def end_with_success(self) -> list[Played]:
        """A trial has worked, so the held errors were no outage's, and may be stored."""
        self._has_succeeded, self._has_halted = True, False
        self._counts.clear()
        return self.release()

    def release(self) -> list[Played]:
        held, self.held = self.held, []
        return held
