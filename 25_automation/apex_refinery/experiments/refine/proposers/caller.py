"""The calling agent or a person as the proposer, one round for each call."""

from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.proposers.interface import AwaitsDirective, Brief

FINISHED = "It was finished on request."


def ask_the_caller(brief: Brief) -> Directive | None:
    raise AwaitsDirective(str(brief))


def give_up(brief: Brief) -> Directive | None:
    """For a caller who wants what was kept so far to be judged."""
    return None
