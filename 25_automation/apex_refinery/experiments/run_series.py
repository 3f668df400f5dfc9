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
from apex_refinery.experiments.suites.runs import RESUMABLE_FOR_SECONDS, SuiteOptions
from apex_refinery.repository.git import Worktree
from apex_refinery.repository.run_folders import folder_of

_ENDED, _RESULT = "ended", "has-result"


class RunSeries:
    def __init__(
        self,
        worktree: Worktree,
        stem: str,
        budget: Budget,
        options: SuiteOptions,
        on_progress: OnProgress | None,
    ) -> None:
        """`stem` comes from `series_stem`. A series always runs on this machine."""
        self._options, self._on_progress = options, on_progress
        folders = (folder_of(worktree, f"{stem}-{it}") for it in count(1))
        self._home = next(it for it in folders if not _is_over(it))
        earlier = ((it, replay(it).run()) for it in self._home.parent.glob(f"{self._home.name}.*"))
        self._spent = {folder: run.spend for folder, run in earlier if run}
        self._budget = options.budget(self.spend) if options.budget else budget

    @property
    def spend(self) -> Spend:
        return reduce(Spend.plus, self._spent.values(), NOTHING_SPENT)

    def folder_for(self, experiment: Experiment) -> Path:
        return self._home.with_name(f"{self._home.name}.{experiment.fingerprint[:8]}")

    def play(
        self, experiment: Experiment, batches: NextBatch | None = None, folder: Path | None = None
    ) -> Run:
        """To its end, or else it raises ApexError."""
        require_boundable(self._budget, experiment.projection)
        folder, options, planned = folder or self.folder_for(experiment), self._options, 0
        self._home.mkdir(parents=True, exist_ok=True)
        if options.on_start:
            options.on_start(folder)

        def next_batch(done: Mapping[TrialKey, Trial]) -> Iterable[TrialKey]:
            nonlocal planned
            pending = list(batches(done)) if batches else []
            planned = len(done) + len(pending)
            return pending

        def show(progress: Progress) -> None:
            if self._on_progress:
                self._on_progress(progress.replace(planned=planned or progress.planned))

        self._spent.pop(folder, None)
        run = engine.run(
            experiment.replace(spec=experiment.spec.replace(budget=self._budget)),
            folder,
            on_progress=show,
            live_approved=options.allow_live,
            spent_elsewhere=self.spend,
            next_batch=next_batch if batches else None,
        )
        self._spent[folder] = run.spend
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
