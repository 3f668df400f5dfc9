"""Grading by people. Their ratings never enter a trial's score or a verdict."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from apex_refinery.common.structs import Struct
from apex_refinery.engine.trial import Trial
from apex_refinery.engine.values import digest

Choice = Literal["winner", "tie", "none"]


class Rating(Struct):
    case: str
    round: int
    choice: Choice
    variant: str | None = None
    """The winner, if there is one."""
    comment: str | None = None

    @property
    def pick(self) -> str:
        return {"tie": "a tie", "none": "none acceptable"}.get(self.choice) or str(self.variant)


class Preferences(Struct):
    rated: int
    wins: dict[str, int]
    ties: int
    none_acceptable: int


def comparison_groups(trials: Iterable[Trial], variants: int) -> list[list[Trial]]:
    """The trials of each case and round. Every case comes once before any comes again.

    A group that lacks a variant's output is left out: the gap could reveal which output is whose.
    """
    grouped: dict[tuple[int, str], list[Trial]] = {}
    for trial in trials:
        if trial.status != "error":
            grouped.setdefault((trial.round, trial.case), []).append(trial)
    return [grouped[place] for place in sorted(grouped) if len(grouped[place]) == variants]


def shuffled(group: Iterable[Trial], seed: str) -> list[Trial]:
    """Each group has an order of its own. Keep `seed` from the reviewer."""
    return sorted(group, key=lambda trial: digest([seed, trial.key]))


def preferences(ratings: Sequence[Rating], variants: Iterable[str]) -> Preferences:
    choices = Counter(rating.choice for rating in ratings)
    wins = Counter(rating.variant for rating in ratings if rating.choice == "winner")
    return Preferences(len(ratings), {name: wins[name] for name in variants}, choices["tie"], choices["none"])


class Agreement(Struct):
    """Of the ratings that can be set beside the judge's rulings."""

    compared: int
    agreed: int
    # The judge ranked the reviewer's pick below another answer.
    opposed: int


def judge_agreement(ratings: Iterable[Rating], trials: Sequence[Trial]) -> Agreement:
    """The judge prefers the answer that passed the most rubrics, and accepts one that passed them all."""
    if any(trial.status == "passed" and not trial.checks for trial in trials):
        return Agreement(0, 0, 0)  # A very large record keeps only the checks that failed.
    shares: dict[tuple[str, int], dict[str | None, float]] = {}
    for trial in trials:
        if rulings := [it.passed for it in trial.checks if "llm-rubric" in it.check.partition(":")[0]]:
            shares.setdefault((trial.case, trial.round), {})[trial.variant] = sum(rulings) / len(rulings)
    compared = agreed = opposed = 0
    for rating in ratings:
        judged = shares.get((rating.case, rating.round), {})
        if len(judged) < 2 or (rating.choice == "winner" and rating.variant not in judged):
            continue
        best = max(judged.values())
        leaders = [name for name, share in judged.items() if share == best]
        compared += 1
        agreed += {"winner": leaders == [rating.variant], "tie": len(leaders) > 1, "none": best < 1}[
            rating.choice
        ]
        opposed += rating.choice == "winner" and rating.variant not in leaders
    return Agreement(compared, agreed, opposed)
