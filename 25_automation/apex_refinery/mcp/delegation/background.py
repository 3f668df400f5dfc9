"""A refinement that goes on between an agent's calls. If the server ends, the same call resumes it."""

import threading
from pathlib import Path

from apex_refinery.common.errors import Refusal
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.budget import Spend
from apex_refinery.engine.scheduler.history import Run
from apex_refinery.experiments.refine import operations
from apex_refinery.experiments.refine.operations import RefineOptions, RefineStart
from apex_refinery.experiments.refine.report import Refined
from apex_refinery.experiments.refine.state import Round
from apex_refinery.experiments.refine.trials import Engine

_SECONDS_BETWEEN_REQUESTS = 0.2


class RefineJob:
    def __init__(self, start: RefineStart, options: RefineOptions, engine: Engine) -> None:
        self.rounds: list[Round] = list(start.earlier.rounds) if start.earlier else []
        self.notes: list[str] = []
        self._engine, self._playing, self._is_stopping = engine, start.folder, False
        self._outcome: Refined | Exception | None = None
        self._thread = threading.Thread(target=self._work, args=(start, options), daemon=True)
        self._thread.start()

    @property
    def is_going(self) -> bool:
        return self._thread.is_alive()

    def wait(self, seconds: float) -> Refined | None:
        """None while it is going. Raises whatever ended it."""
        self._thread.join(seconds)
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def stop(self) -> None:
        self._is_stopping = True
        while self.is_going:
            journal.request_stop(self._playing)
            self._thread.join(_SECONDS_BETWEEN_REQUESTS)

    def _work(self, start: RefineStart, options: RefineOptions) -> None:
        try:
            self._outcome = operations.refine(
                start, options, self.notes.append, self.rounds.append, self._run
            )
        except Exception as error:  # It is raised again in the call that waits.
            self._outcome = error

    def _run(self, experiment: Experiment, folder: Path, spent: Spend) -> Run:
        if self._is_stopping:
            raise Refusal("It was asked to stop.", "Run again to resume.")
        self._playing = folder
        return self._engine(experiment, folder, spent)
