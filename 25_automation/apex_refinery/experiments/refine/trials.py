"""Every call of a refinement goes through the trial scheduler from here, under one budget."""

from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import count
from pathlib import Path
from typing import TypeVar

from apex_refinery.common.errors import ApexError
from apex_refinery.engine import run as engine
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler.adaptive import AdaptiveSchedule
from apex_refinery.engine.scheduler.batches import NextBatch
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, Budget, Charge, OutOfBudget, Spend
from apex_refinery.engine.scheduler.history import Run, read_transcripts, replay
from apex_refinery.engine.session import OnProgress
from apex_refinery.engine.trial import total_usage
from apex_refinery.engine.verdicts.validity import failed_controls, incomparable
from apex_refinery.experiments.refine.critique import Playthrough
from apex_refinery.experiments.refine.setup import CANDIDATE, Setup
from apex_refinery.experiments.refine.state import RefineState
from apex_refinery.repository.run_folders import folder_of

Engine = Callable[[Experiment, Path, Spend, NextBatch | None], Run]
"""Runs an experiment in a folder, given what the refinement has spent elsewhere."""
T = TypeVar("T")
_ASKED = "asked"
_MARGIN = 1.25


def plain_engine(live_approved: bool = False, on_progress: OnProgress | None = None) -> Engine:
    start = partial(engine.run, on_progress=on_progress, live_approved=live_approved)
    return lambda it, folder, spent, batches: start(it, folder, spent_elsewhere=spent, next_batch=batches)


class UnusableRun(Exception):
    """The run says nothing about its texts. The argument says why."""


class RefineTrials:
    """Each run has a folder of its own, so whatever was finished is never paid for twice."""

    def __init__(self, setup: Setup, state: RefineState, run: Engine) -> None:
        self.setup, self.state, self._engine = setup, state, run
        self._spent = {folder: _spent_in(folder) for folder in self._folders()}
        self.played = cache(self._played)
        self._judgement_for = cache(lambda kept: setup.on_held_out_cases(kept, state.judgement_rounds))

    @property
    def spend(self) -> Spend:
        return reduce(Spend.plus, self._spent.values(), NOTHING_SPENT)

    def known(self) -> Playthrough:
        """All that the present text has shown."""
        return reduce(Playthrough.plus, (self.played(*it) for it in self.state.plays), Playthrough())

    def follow(self, schedule: AdaptiveSchedule[T], experiment: Experiment) -> T:
        """Plays the state's present run, or reads it if that is done. Raises UnusableRun."""
        name = f"{self.state.id}.{self.state.play}"
        run = self.run(experiment, name, is_final=False, batches=schedule.next_batch)
        schedule.next_batch({trial.key: trial for trial in run.trials})
        errors = [it.error for it in run.trials if it.error]
        reasons = list(failed_controls(run.controls, experiment.design.judge_controls))
        reasons += incomparable({"the text": run.trials})
        if schedule.outcome is None and errors:
            reasons += [f"{len(errors)} of {len(run.trials)} trials ended in an infrastructure error."]
            reasons += [f"For example: {errors[0]}"]
        if reasons or schedule.outcome is None:
            raise UnusableRun(" ".join(reasons))
        return schedule.outcome

    def affords(self, experiment: Experiment) -> bool:
        """By trials, which alone are known beforehand."""
        limit = self.setup.spec.budget.max_trials
        return limit is None or self.spend.trials + experiment.design.trials <= limit

    def ask(self, question: Experiment) -> str:
        """The reply. A log keeps its errors, so a call that failed before is repeated in a new folder."""
        stem = f"{self.state.id}.{_ASKED}-{self.state.play}-{question.fingerprint[:8]}"
        name = next(it for it in (f"{stem}-{again}" for again in count()) if not self._has_error(it))
        # An experiment is planned with a baseline. Only its candidate is asked.
        alone = question.replace(design=question.design.replace(variants=(CANDIDATE,)))
        if error := self.run(alone, name, is_final=False).trials[0].error:
            raise ApexError(
                f"The proposer could not be asked: {error}.", "Fix that, then run again to resume."
            )
        return str(list(read_transcripts(folder_of(self.setup.worktree, name)))[-1]["output"])

    def run(
        self, experiment: Experiment, name: str, *, is_final: bool = True, batches: NextBatch | None = None
    ) -> Run:
        """To its end. Raises OutOfBudget, or ApexError where a person must act."""
        folder = folder_of(self.setup.worktree, name)
        if (earlier := replay(folder).run()) and earlier.ending.state == "finished":
            return earlier
        reserve = NOTHING_SPENT if is_final else self._reserve()
        self._spent.pop(folder, None)
        try:
            run = self._engine(experiment, folder, self.spend.plus(reserve), batches)
        finally:
            self._spent[folder] = _spent_in(folder)
        if run.ending.state == "out_of_budget":
            raise OutOfBudget(f"{run.ending.reason} {run.ending.remedy}")
        if run.ending.state != "finished":
            raise ApexError(run.ending.reason, run.ending.remedy)
        return run

    def _reserve(self) -> Spend:
        """For the judgement. It goes by what a trial has taken so far."""
        spent, kept, budget = self.spend, tuple(self.state.kept), self.setup.spec.budget
        if budget == Budget():
            return NOTHING_SPENT
        final = self._judgement_for(kept)
        if not kept:  # A first directive that is kept late must still be judged, unless the budget is tiny.
            is_ample = (budget.max_trials or 0) >= 3 * final.design.trials
            return NOTHING_SPENT.replace(trials=final.design.trials * is_ample)
        share = _MARGIN * final.design.trials / max(spent.trials, 1)
        # Its last call, like any other, starts only if its ceiling fits.
        last = total_usage(it.largest_call for it in final.projection.values())
        tokens, cost = share * spent.total.tokens + (last.tokens or 0), share * spent.total.cost
        charge = Charge(round(tokens), cost + (last.cost or 0))
        return Spend(final.design.trials, share * spent.seconds, {"judgement": charge})

    def _played(self, number: int, variant: str) -> Playthrough:
        folder = folder_of(self.setup.worktree, f"{self.state.id}.{number}")
        run = replay(folder).run()
        said = {(it["variant"], it["case"], it["round"]): it for it in read_transcripts(folder)}
        own = (it for it in (run.trials if run else ()) if it.variant == variant and it.status != "error")
        trials = tuple(sorted(own, key=lambda it: (it.round, it.case)))
        return Playthrough(trials, tuple(said[it.key] for it in trials))

    def _has_error(self, name: str) -> bool:
        run = replay(folder_of(self.setup.worktree, name)).run()
        return bool(run and any(trial.error for trial in run.trials))

    def _folders(self) -> list[Path]:
        own = folder_of(self.setup.worktree, self.state.id)
        return [*own.parent.glob(f"{own.name}.*"), *map(own.with_name, self.state.experiments)]


def _spent_in(folder: Path) -> Spend:
    run = replay(folder).run()
    if run and folder.suffix.startswith(f".{_ASKED}"):
        return run.spend.replace(by_role={"proposer": run.spend.total})
    return run.spend if run else NOTHING_SPENT
