"""The proposer that the settings name."""

from functools import partial

from apex_refinery.experiments.refine.proposers.caller import ask_the_caller
from apex_refinery.experiments.refine.proposers.checks import from_the_checks
from apex_refinery.experiments.refine.proposers.interface import Proposer
from apex_refinery.experiments.refine.proposers.model import ask_a_model
from apex_refinery.experiments.refine.settings import CALLER, DEFAULT
from apex_refinery.experiments.refine.setup import Setup
from apex_refinery.experiments.refine.trials import RefineTrials

_BUILT_IN: dict[str, Proposer] = {DEFAULT: from_the_checks, CALLER: ask_the_caller}


def proposer_of(setup: Setup, bench: RefineTrials) -> Proposer:
    chosen = setup.settings.proposer
    return _BUILT_IN[chosen] if isinstance(chosen, str) else partial(ask_a_model, setup, chosen, bench)
