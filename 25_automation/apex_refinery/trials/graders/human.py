"""Grading by people. Their ratings never enter a trial's score or a verdict."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from apex_refinery.base.errors import ApexError
from apex_refinery.trials.trial import Trial
from apex_refinery.trials.values import digest
from apex_refinery.trials.verdicts.statistics import Tally


class BlindOutput(NamedTuple):
    label: str
    output: str


class Sheet(NamedTuple):
    """The variants' outputs for one case and round, in an order that gives none of them away."""

    case: str
    round: int
    outputs: tuple[BlindOutput, ...]


def _label(trial: Trial, seed: str) -> str:
    return digest([seed, trial.key])[:12]


def blind_sheets(trials: Iterable[Trial], seed: str) -> list[Sheet]:
    """Keep `seed` from the reviewer: it is what maps labels back to variants."""
    grouped: dict[tuple[str, int], list[BlindOutput]] = {}
    for trial in trials:
        if trial.status != "error":
            output = BlindOutput(_label(trial, seed), trial.output)
            grouped.setdefault((trial.case, trial.round), []).append(output)
    return [Sheet(*place, tuple(sorted(outputs))) for place, outputs in sorted(grouped.items())]


def tally_ratings(trials: Iterable[Trial], seed: str, accepted: Mapping[str, bool]) -> dict[str, Tally]:
    """By variant: how many of its outputs a person accepted, out of those rated."""
    variants = {_label(trial, seed): trial.variant for trial in trials}
    if unknown := accepted.keys() - variants.keys():
        raise ApexError(f"No output has the label {min(unknown)}.", "Rate the sheets of this run.")
    ratings = {
        name: [ok for label, ok in accepted.items() if variants[label] == name]
        for name in set(variants.values())
    }
    return {name: Tally(sum(own), len(own)) for name, own in sorted(ratings.items())}
