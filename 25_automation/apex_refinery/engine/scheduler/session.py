"""One sitting of a run: the judge's controls, then whichever trials the log does not yet hold."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apex_refinery.common.structs import Struct
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.preparation import Experiment
from apex_refinery.engine.runners.interface import AwaitsPerson
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, BudgetLedger, Spend
from apex_refinery.engine.scheduler.history import INTERRUPTED, LOG_VERSION, Replay
from apex_refinery.engine.scheduler.player import Player, Slot, TrialRunners, interleaved
from apex_refinery.engine.scheduler.pool import FINISHED, Scheduler, StopCause
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.trial import Trial
from apex_refinery.engine.values import to_json
from apex_refinery.engine.verdicts.design import MOST_ERRORS

if TYPE_CHECKING:
    from apex_refinery.engine.cluster.dispatcher import Dispatcher

# A small run goes on past the point where it is invalid: its errors are the evidence of what went wrong.
_ERRORS_BEFORE_GIVING_UP = 100
_HEARTBEAT_SECONDS = 2


class Progress(Struct):
    done: int
    planned: int
    errors: int
    spend: Spend
    latest: Trial


OnProgress = Callable[[Progress], None]


class Session:
    def __init__(
        self, experiment: Experiment, folder: Path, replayed: Replay, on_progress: OnProgress | None
    ) -> None:
        """`replayed` holds the log so far, and is kept up with it."""
        self._replayed, earlier = replayed, replayed.run()
        self._experiment, self._folder, self._on_progress = experiment, folder, on_progress
        self._cases = {case.id: case for case in experiment.cases}
        self._done = {trial.key for trial in earlier.trials} if earlier else set()
        self._errors = sum(trial.status == "error" for trial in earlier.trials) if earlier else 0
        self._controls = {control.name: control for control in earlier.controls} if earlier else {}
        self._spent = earlier.spend if earlier else NOTHING_SPENT
        self._last_heartbeat = self._spent.seconds

    async def run(self, cast: TrialRunners, scrubber: Scrubber, spent_elsewhere: Spend) -> None:
        spec = self._experiment.spec
        with (
            closing(journal.Appender(self._folder / journal.LOG)) as self._log,
            closing(journal.Appender(self._folder / journal.TRANSCRIPTS)) as self._transcripts,
        ):
            self._write_start()
            self._ledger = BudgetLedger(spec.budget, self._write, self._spent, spent_elsewhere)
            self._player = self._new_player(cast, scrubber)
            ending = INTERRUPTED
            try:
                ending = await self._schedule()
            finally:
                if self._player.sitting:
                    self._player.sitting.close()
                ending = ending.replace(reason=scrubber.text(ending.reason, 500))
                refused = sorted(map(scrubber.text, cast.launcher.refused_destinations))
                self._write({"end": to_json(ending), "seconds": self._ledger.seconds, "refused": refused})
                await asyncio.gather(*(runner.close() for runner in cast.runners), cast.launcher.close())

    def _new_player(self, cast: TrialRunners, scrubber: Scrubber) -> "Player | Dispatcher":
        spec, design = self._experiment.spec, self._experiment.design
        sitting = cast.conductor.sitting(self._folder, scrubber, self._write) if cast.conductor else None
        return Player(cast, self._ledger, scrubber, spec.selector, design.claims_quality, sitting)

    def _write(self, entry: dict[str, Any]) -> None:
        self._log.write(entry)
        self._replayed.note(entry)

    def _write_start(self) -> None:
        experiment = self._experiment
        start = {
            "version": LOG_VERSION,
            "fingerprint": experiment.fingerprint,
            "design": experiment.design,
            "side_effects": experiment.spec.side_effects,
            "sandbox": experiment.sandbox,
        }
        self._write({"start": to_json(start)})

    async def _schedule(self) -> StopCause:
        design, concurrency = self._experiment.design, self._experiment.spec.concurrency
        controls = [known for known in self._experiment.controls if known.name not in self._controls]
        ending = await Scheduler(self._try_judge, self._ledger, concurrency, self._should_stop).run(controls)
        if ending != FINISHED:
            return ending
        if not all(control.held for control in self._controls.values()):
            return StopCause(
                "finished", "The judge failed its controls, so no trial was run.", "Use another judge."
            )
        ending = await Scheduler(self._play, self._ledger, concurrency, self._should_stop).run(self._slots())
        if len(self._done) == design.trials:
            return FINISHED
        if self._is_hopeless():
            return StopCause(
                "finished", "It gave up after too many infrastructure errors.", "Fix their cause."
            )
        return self._player.sitting.ending() if self._player.sitting and ending == FINISHED else ending

    def _slots(self) -> Iterator[Slot]:
        design = self._experiment.design
        for slot in interleaved(design.variants, design.cases, design.rounds):
            if self._is_hopeless():
                return
            if slot not in self._done:
                yield slot

    def _is_hopeless(self) -> bool:
        return self._errors > max(_ERRORS_BEFORE_GIVING_UP, MOST_ERRORS * self._experiment.design.trials)

    async def _try_judge(self, known: KnownAnswer) -> None:
        control = self._controls[known.name] = await self._player.try_judge(known)
        self._write({"control": to_json(control)})

    async def _play(self, slot: Slot) -> None:
        self._ledger.begin_trial()
        variant = self._experiment.variants[slot.variant]
        try:
            trial, transcript = await self._player.play(slot, self._cases[slot.case], variant)
        except AwaitsPerson:
            return
        self._transcripts.write(transcript)
        self._write({"trial": to_json(trial)})
        self._ledger.finish_trial()
        self._done.add(trial.key)
        self._errors += trial.status == "error"
        if self._on_progress:
            planned = self._experiment.design.trials
            self._on_progress(Progress(len(self._done), planned, self._errors, self._ledger.spend(), trial))

    def _should_stop(self) -> bool:
        if self._ledger.seconds - self._last_heartbeat >= _HEARTBEAT_SECONDS:
            # So that time spent in long trials still counts after a kill.
            self._last_heartbeat = self._ledger.seconds
            self._write({"seconds": self._last_heartbeat})
        return (self._folder / journal.STOP).exists()
