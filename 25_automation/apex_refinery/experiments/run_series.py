"""The runs of one command, one after another under one budget. Until it ends, the same command resumes."""

import time
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import count
from pathlib import Path

from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.common.errors import ApexError
from apex_refinery.engine import run as engine
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.projection import require_boundable
from apex_refinery.engine.scheduler.batches import NextBatch
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, Budget, Spend
from apex_refinery.engine.scheduler.history import Run, replay
from apex_refinery.engine.session import OnProgress, Progress
from apex_refinery.engine.trial import Trial, TrialKey
from apex_refinery.engine.values import digest
from apex_refinery.experiments.trial_options import RESUMABLE_FOR_SECONDS, TrialOptions
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.run_folders import folder_of
from apex_refinery.repository.session import Notify

_ENDED, _RESULT = "ended", "has-result"


class RunSeries:
    """Each run has a folder, so whatever was finished before is not paid for again."""

    def __init__(
        self, folders: Iterable[Path], budget: Budget, options: TrialOptions, notify: Notify
    ) -> None:
        """`folders` may hold runs to resume. What those have spent counts against the budget."""
        self._options, self._notify = options, notify
        earlier = ((it, replay(it).run()) for it in folders)
        self._spent = {folder: run.spend for folder, run in earlier if run}
        self.budget = options.budget_for(budget, self.spend)

    @property
    def spend(self) -> Spend:
        return self.spend_apart_from(None)

    def spend_apart_from(self, folder: Path | None) -> Spend:
        return reduce(Spend.plus, (it for place, it in self._spent.items() if place != folder), NOTHING_SPENT)

    def run(
        self, experiment: Experiment, folder: Path, on_progress: OnProgress, next_batch: NextBatch | None
    ) -> Run:
        """It may end early, as when the budget runs out."""
        require_boundable(self.budget, experiment.projection)
        experiment, options = experiment.with_budget(self.budget), self._options
        cluster = options.workers_for(experiment, self._notify)
        if options.on_start:
            options.on_start(folder)
        run = engine.run(
            experiment,
            folder,
            on_progress=on_progress,
            live_approved=options.allow_live,
            spent_elsewhere=self.spend_apart_from(folder),
            cluster=cluster,
            next_batch=next_batch,
        )
        self._spent[folder] = run.spend
        return run


class NamedSeries(RunSeries):
    """For runs that are not known beforehand. The same `stem` finds them again, until the series ends."""

    def __init__(
        self,
        worktree: Worktree,
        stem: str,
        budget: Budget,
        options: TrialOptions,
        notify: Notify,
        on_progress: OnProgress | None,
    ) -> None:
        """`stem` comes from `series_stem`."""
        homes = (folder_of(worktree, f"{stem}-{it}") for it in count(1))
        self._home, self._on_progress = next(it for it in homes if not _is_over(it)), on_progress
        super().__init__(self._home.parent.glob(f"{self._home.name}.*"), budget, options, notify)

    def folder_for(self, experiment: Experiment) -> Path:
        return self._home.with_name(f"{self._home.name}.{experiment.fingerprint[:8]}")

    def play(
        self, experiment: Experiment, batches: NextBatch | None = None, folder: Path | None = None
    ) -> Run:
        """To its end, or else it raises ApexError."""
        planned = 0

        def next_batch(done: Mapping[TrialKey, Trial]) -> Iterable[TrialKey]:
            nonlocal planned
            pending = list(batches(done)) if batches else []
            planned = len(done) + len(pending)
            return pending

        def show(progress: Progress) -> None:
            if self._on_progress:
                self._on_progress(progress.replace(planned=planned or progress.planned))

        self._home.mkdir(parents=True, exist_ok=True)
        run = self.run(
            experiment, folder or self.folder_for(experiment), show, next_batch if batches else None
        )
        if run.ending.state != "finished":
            raise ApexError(f"{run.ending.reason} {self.spend.trials:,} trials are kept.", run.ending.remedy)
        return run

    @property
    def has_result(self) -> bool:
        return (self._home / _RESULT).exists()

    def mark_result(self) -> None:
        """For a series that has answered, and that a later command may take further."""
        (self._home / _RESULT).touch()

    def end(self) -> None:
        """The same command then starts afresh."""
        if self._home.exists():
            (self._home / _ENDED).touch()

    def failure(self, run: Run, what: str) -> ApexError:
        """Ends the series, since a resumed run would hold the same errors."""
        self.end()
        errors = [f"The last error: {it.error}" for it in run.trials if it.error]
        message = " ".join(filter(None, [what, run.ending.reason, *errors[-1:]]))
        return ApexError(message, run.ending.remedy or "Fix the cause, then run it again.")


def series_stem(prefix: str, skill: str, *identity: object) -> str:
    return f"{prefix}-{id_stem(skill)}-{digest(identity)[:8]}"


def _is_over(home: Path) -> bool:
    if not home.exists():
        return False
    return (home / _ENDED).exists() or time.time() - home.stat().st_mtime > RESUMABLE_FOR_SECONDS
