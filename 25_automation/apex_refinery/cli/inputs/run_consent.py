"""What the commands that run trials share: the design's options, and a person's consent."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from apex_refinery.cli.inputs import options
from apex_refinery.cli.questions import agrees, has_terminal
from apex_refinery.common.errors import ApexError, Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count

if TYPE_CHECKING:
    from apex_refinery.engine.preparation import Experiment
    from apex_refinery.experiments.trial_options import TrialOptions

_BUDGET = ("max_trials", "max_tokens", "max_cost", "max_seconds")

budget_options = options.together(
    click.option("--concurrency", type=int, metavar="N", help="The most trials to run at once."),
    click.option("--max-trials", type=int, metavar="N", help="Budget: trials."),
    click.option("--max-tokens", type=int, metavar="N", help="Budget: tokens."),
    click.option("--max-cost", type=float, metavar="N", help="Budget: money, in the unit of the prices."),
    click.option("--max-seconds", type=float, metavar="N", help="Budget: time."),
)
design_options = options.together(
    click.option("--rounds", type=int, metavar="N", help="1, 5, 10 or 20, or another number with a reason."),
    options.text_option("--rounds-reason", help="Why you chose another number of rounds."),
    click.option(
        "--stopping", type=click.Choice(["early", "fixed"]), help="Whether to end once the answer is known."
    ),
    click.option("--trigger-cases/--no-trigger-cases", default=None, help="Whether to run trigger cases."),
    budget_options,
)
runner_options = options.together(
    click.option("--runner", metavar="NAME|FILE", help="Or KIND:MODEL. [default: as for `apex test`]"),
    click.option("--judge", metavar="NAME|FILE", help="The runner that grades `llm-rubric` checks."),
)
start_options = options.together(
    click.option("--yes", is_flag=True, help="Start without asking."),
    click.option("--allow-live", is_flag=True, help="Approve `live` side effects. --yes does not."),
    click.option("--accept-no-sandbox", "unconfined", is_flag=True, help="Allow commands with no sandbox."),
)

cluster_start_options = options.together(
    click.option("--yes", is_flag=True, help="Start without asking."),
    click.option("--scheduler", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers."),
    click.option("--allow-live", is_flag=True, help="Approve `live` side effects. --yes does not."),
    click.option(
        "--accept-no-sandbox", "unconfined", is_flag=True, help="Allow no sandbox, here or on workers."
    ),
)


class Consent(Struct):
    """The values of `start_options`, or of `cluster_start_options`."""

    yes: bool
    allow_live: bool
    unconfined: bool
    scheduler: str | None = None

    def ask(self, experiments: "Sequence[Experiment]", fact: str) -> bool:
        """For whatever the flags leave open. Returns whether live side effects are approved."""
        is_live = any(it.spec.side_effects.mode == "live" for it in experiments)
        if is_live and not self.allow_live:
            agree_to_live_side_effects()
        if any(it.sandbox == "none" for it in experiments) and not self.scheduler:
            agree_to_no_sandbox(by_flag=self.unconfined)
        if not self.yes:
            agree_to_start(fact, "--yes")
        return is_live

    def trial_options(self, experiments: "Sequence[Experiment]", fact: str) -> "TrialOptions":
        """Asks first, unless there is nothing to run."""
        from apex_refinery.experiments.trial_options import TrialOptions

        is_live = bool(experiments) and self.ask(experiments, fact)
        return TrialOptions(allow_live=is_live, scheduler=self.scheduler, unconfined=self.unconfined)


def at_least(trials: int) -> str:
    return f"This runs {count(trials, 'trial')}, and more where a case fails."


def overrides_from(flags: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in flags.items() if value is not None}
    budget = {key: given.pop(key) for key in _BUDGET if key in given}
    return given | ({"budget": budget} if budget else {})


def agree_to_start(fact: str, flag: str) -> None:
    if not has_terminal():
        raise ApexError(f"{fact} Nothing was started.", f"To agree without a terminal, pass {flag}.")
    if not agrees(f"{fact} Go ahead?"):
        raise Refusal("Nothing was started.", "Run it again when you are ready.")


def agree_to_live_side_effects() -> None:
    agree_to_start("Trials may reach any host, and what they do there is real.", "--allow-live")


def agree_to_no_sandbox(*, by_flag: bool) -> None:
    """Asked once for each machine."""
    from apex_refinery.engine.sandbox.policy import accept_no_sandbox, no_sandbox_accepted, probe

    if no_sandbox_accepted(os.environ):
        return
    if not by_flag:
        fact = f"Commands would run with your own access, because {probe().why_not}."
        agree_to_start(fact, "--accept-no-sandbox")
    accept_no_sandbox(os.environ)
