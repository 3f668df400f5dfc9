"""Every call of a refinement goes through the trial scheduler from here, under one budget."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import count
from pathlib import Path

from apex_refinery.common.errors import ApexError
from apex_refinery.engine import run as engine
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, Budget, Charge, OutOfBudget, Spend
from apex_refinery.engine.scheduler.history import Run, read_transcripts, replay
from apex_refinery.engine.session import OnProgress
from apex_refinery.engine.trial import total_usage
from apex_refinery.experiments.refine.critique import Playthrough
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.setup import CANDIDATE, Setup
from apex_refinery.experiments.refine.state import RefineState
from apex_refinery.repository.run_folders import folder_of

Engine = Callable[[Experiment, Path, Spend], Run]
"""Runs an experiment in a folder, given what the refinement has spent elsewhere."""
_ASKED = "asked"
_MARGIN = 1.25


def plain_engine(live_approved: bool = False, on_progress: OnProgress | None = None) -> Engine:
    return lambda experiment, folder, spent: engine.run(
        experiment, folder, on_progress=on_progress, live_approved=live_approved, spent_elsewhere=spent
    )


class RefineTrials:
    """Each play has a folder of its own, so whatever was finished is never paid for twice."""

    def __init__(self, setup: Setup, state: RefineState, run: Engine) -> None:
        self.setup, self.state, self._engine = setup, state, run
        self._spent = {folder: _spent_in(folder) for folder in self._folders()}

    @property
    def spend(self) -> Spend:
        return reduce(Spend.plus, self._spent.values(), NOTHING_SPENT)

    def play(self, number: int, directives: Sequence[Directive]) -> Playthrough:
        """One text on the tuning cases. A number that was played before gives that play again."""
        return self._run_candidate(self.setup.on_tuning_cases(directives), str(number))

    def affords(self, experiment: Experiment) -> bool:
        """By trials, which alone are known beforehand."""
        limit = self.setup.spec.budget.max_trials
        return limit is None or self.spend.trials + experiment.design.trials <= limit

    def ask(self, question: Experiment) -> Playthrough:
        """A log keeps its errors, so a call that failed before is repeated in a new folder."""
        parts = (f"{_ASKED}-{self.state.play}-{question.fingerprint[:8]}-{again}" for again in count())
        return self._run_candidate(question, next(part for part in parts if not self._has_error(part)))

    def run(self, experiment: Experiment, name: str, *, is_final: bool = True) -> Run:
        """To its end. Raises OutOfBudget, or ApexError where a person must act."""
        folder = folder_of(self.setup.worktree, name)
        if (earlier := replay(folder).run()) and earlier.ending.state == "finished":
            return earlier
        reserve = NOTHING_SPENT if is_final else self._reserve()
        self._spent.pop(folder, None)
        try:
            run = self._engine(experiment, folder, self.spend.plus(reserve))
        finally:
            self._spent[folder] = _spent_in(folder)
        if run.ending.state == "out_of_budget":
            raise OutOfBudget(f"{run.ending.reason} {run.ending.remedy}")
        if run.ending.state != "finished":
            raise ApexError(run.ending.reason, run.ending.remedy)
        return run

    def _reserve(self) -> Spend:
        """For the judgement, once there is something to judge. It goes by what a trial has taken so far."""
        spent, kept = self.spend, self.state.kept
        if not kept or self.setup.spec.budget == Budget():
            return NOTHING_SPENT
        final = self.setup.on_held_out_cases(kept)
        share = _MARGIN * final.design.trials / max(spent.trials, 1)
        # Its last call, like any other, starts only if its ceiling fits.
        last = total_usage(it.largest_call for it in final.projection.values())
        tokens, cost = share * spent.total.tokens + (last.tokens or 0), share * spent.total.cost
        charge = Charge(round(tokens), cost + (last.cost or 0))
        return Spend(final.design.trials, share * spent.seconds, {"judgement": charge})

    def _run_candidate(self, experiment: Experiment, part: str) -> Playthrough:
        """An experiment is planned with a baseline. Only its candidate is played here."""
        name, design = f"{self.state.id}.{part}", experiment.design.replace(variants=(CANDIDATE,))
        run = self.run(experiment.replace(design=design), name, is_final=False)
        transcripts = read_transcripts(folder_of(self.setup.worktree, name))
        return Playthrough(run.trials, run.controls, {(it["case"], it["round"]): it for it in transcripts})

    def _has_error(self, part: str) -> bool:
        run = replay(folder_of(self.setup.worktree, f"{self.state.id}.{part}")).run()
        return bool(run and any(trial.error for trial in run.trials))

    def _folders(self) -> list[Path]:
        own = folder_of(self.setup.worktree, self.state.id)
        return [*own.parent.glob(f"{own.name}.*"), *map(own.with_name, self.state.experiments)]


def _spent_in(folder: Path) -> Spend:
    run = replay(folder).run()
    if run and folder.suffix.startswith(f".{_ASKED}"):
        return run.spend.replace(by_role={"proposer": run.spend.total})
    return run.spend if run else NOTHING_SPENT
