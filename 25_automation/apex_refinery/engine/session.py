"""Starting or resuming a run: the judge's controls, then the trials that the log does not yet hold."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Generic, TypeVar

from apex_refinery.common.structs import Struct
from apex_refinery.common.text import count
from apex_refinery.engine.errors import AwaitsPerson, Halt
from apex_refinery.engine.graders.judge import KnownAnswer
from apex_refinery.engine.preparation import Experiment, keys_of
from apex_refinery.engine.scheduler import journal
from apex_refinery.engine.scheduler.batches import NextBatch, interleaved
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, BudgetLedger, OutOfBudget, Spend
from apex_refinery.engine.scheduler.error_streak import ErrorStreak, Played
from apex_refinery.engine.scheduler.executor import LocalExecutor, Slot, TrialExecutor, TrialRunners
from apex_refinery.engine.scheduler.history import Replay
from apex_refinery.engine.scheduler.log_entries import (
    FINISHED,
    INTERRUPTED,
    STOPPED,
    LogEntry,
    StartEntry,
    StopCause,
)
from apex_refinery.engine.scheduler.multi_step import MultiStepSession
from apex_refinery.engine.scheduler.secrets import Scrubber
from apex_refinery.engine.scheduler.shared_limits import SharedLedger, SharedLimits
from apex_refinery.engine.trial import Trial
from apex_refinery.engine.verdicts.design import MOST_ERRORS

Job = TypeVar("Job")
_WATCH_SECONDS = 0.1
# Workers that start together get their replies together, and each then waits for all to be handled.
_STAGGER_SECONDS = 0.003
# After a stop request, trials in flight have been paid for, and get this long to finish.
GRACE_SECONDS = 3.0
# A small run goes on past the point where it is invalid: its errors are the evidence of what went wrong.
_ERRORS_BEFORE_GIVING_UP = 100
_HEARTBEAT_SECONDS = 2


def _out_of(bound: str) -> StopCause:
    return StopCause(
        "out_of_budget", f"The budget's {bound} allows no more.", "Raise it, then run again to resume."
    )


class Scheduler(Generic[Job]):
    """`perform` stores its own result. `should_stop` is asked ten times a second."""

    def __init__(
        self,
        perform: Callable[[Job], Awaitable[None]],
        ledger: BudgetLedger,
        concurrency: int,
        should_stop: Callable[[], bool],
    ) -> None:
        self._perform, self._ledger, self._concurrency = perform, ledger, concurrency
        self._should_stop = should_stop
        self._ending: StopCause | None = None
        self._give_up_at = float("inf")

    async def run(self, jobs: Iterable[Job]) -> StopCause:
        rest = iter(jobs)
        first = list(islice(rest, self._concurrency))
        queue = chain(first, rest)
        workers = {asyncio.create_task(self._work(queue, number)) for number in range(len(first))}
        try:
            await self._watch(workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        return self._ending or FINISHED

    async def _work(self, queue: Iterator[Job], number: int) -> None:
        await asyncio.sleep(number * _STAGGER_SECONDS)
        for job in queue:
            if self._ledger.seconds_left <= 0:
                self._end(_out_of("max_seconds"), 0)
            if self._ending:
                return
            try:
                await self._perform(job)
            except OutOfBudget as bound:
                self._end(_out_of(str(bound)), float("inf"))
            except Halt as halt:
                self._end(StopCause("halted", halt.message, halt.remedy), GRACE_SECONDS)

    async def _watch(self, workers: set[asyncio.Task[None]]) -> None:
        while workers and time.monotonic() < self._give_up_at:
            pause = max(0, min(_WATCH_SECONDS, self._ledger.seconds_left))
            done, workers = await asyncio.wait(workers, timeout=pause, return_when=asyncio.FIRST_EXCEPTION)
            for worker in done:
                worker.result()
            if workers and self._ledger.seconds_left <= 0:
                self._end(_out_of("max_seconds"), 0)
            elif workers and self._should_stop():
                self._end(STOPPED, GRACE_SECONDS)

    def _end(self, ending: StopCause, grace: float) -> None:
        self._ending = self._ending or ending
        self._give_up_at = min(self._give_up_at, time.monotonic() + grace)


class Progress(Struct):
    done: int
    planned: int
    errors: int
    spend: Spend
    latest: Trial
    # Whether the run may finish with fewer trials than `planned`.
    stops_early: bool = False


OnProgress = Callable[[Progress], None]


class RunRequest(Struct):
    experiment: Experiment
    folder: Path
    # The log so far. It is updated as the log grows.
    replayed: Replay
    on_progress: OnProgress | None
    spent_elsewhere: Spend
    next_batch: NextBatch
    shared: SharedLimits | None = None


class RunSession:
    def __init__(self, request: RunRequest) -> None:
        self._request, self._experiment, self._folder = request, request.experiment, request.folder
        earlier = request.replayed.run()
        self._cases = {case.id: case for case in self._experiment.cases}
        self._done = {trial.key: trial for trial in earlier.trials} if earlier else {}
        self._errors = sum(trial.status == "error" for trial in earlier.trials) if earlier else 0
        self._controls = {control.name: control for control in earlier.controls} if earlier else {}
        self._spent = earlier.spend if earlier else NOTHING_SPENT
        self._streak = ErrorStreak(earlier.ending.suspects if earlier else ())
        self._last_heartbeat = self._spent.seconds
        self._steps: MultiStepSession | None = None
        self._stops_early = self._experiment.design.stops_early
        self._is_live = self._experiment.spec.side_effects.mode == "live"
        self._turn = request.shared.turns if request.shared else nullcontext()

    async def run(self, runners: TrialRunners) -> None:
        scrubber = Scrubber(keys_of(runners, self._experiment.context))
        with (
            closing(journal.Appender(self._folder / journal.LOG)) as self._log,
            closing(journal.Appender(self._folder / journal.TRANSCRIPTS)) as self._transcripts,
        ):
            self._write_start()
            self._ledger = self._new_ledger()
            self._executor = self._new_executor(runners, scrubber)
            ending = INTERRUPTED
            try:
                ending = await self._schedule()
            finally:
                if self._steps:
                    self._steps.close()
                reason = f"{scrubber.text(ending.reason, 500)} {self._ledger.overspend()}".strip()
                suspects = () if ending.state == "finished" else tuple(sorted(self._streak.suspects))
                ending = ending.replace(reason=reason, suspects=suspects)
                refused = sorted(map(scrubber.text, runners.launcher.refused_destinations))
                self._write(LogEntry(end=ending, seconds=self._ledger.seconds, refused=refused))
                await asyncio.gather(*(runner.close() for runner in runners.all), runners.launcher.close())

    def _new_ledger(self) -> BudgetLedger:
        request = self._request
        if request.shared:
            return SharedLedger(request.shared.ledger, self._write, self._spent)
        return BudgetLedger(self._experiment.spec.budget, self._write, self._spent, request.spent_elsewhere)

    def _new_executor(self, runners: TrialRunners, scrubber: Scrubber) -> TrialExecutor:
        spec, design = self._experiment.spec, self._experiment.design
        if runners.multi_step:
            self._steps = runners.multi_step.open_session(self._folder, scrubber, self._log.write)
        executor = LocalExecutor(
            runners, self._ledger, scrubber, spec.selector, design.claims_quality, self._steps
        )
        return executor.replace(call_slots=asyncio.Semaphore(spec.concurrency)) if self._steps else executor

    def _write(self, entry: LogEntry) -> None:
        self._log.write(entry)
        self._request.replayed.note(entry)

    def _write_start(self) -> None:
        it = self._experiment
        self._write(
            LogEntry(start=StartEntry(1, it.fingerprint, it.design, it.spec.side_effects, it.sandbox))
        )

    async def _schedule(self) -> StopCause:
        concurrency = self._experiment.spec.concurrency
        controls = [known for known in self._experiment.controls if known.name not in self._controls]
        ending = await Scheduler(self._try_judge, self._ledger, concurrency, self._should_stop).run(controls)
        if ending != FINISHED:
            return ending
        if not all(control.held for control in self._controls.values()):
            return StopCause(
                "finished", "The judge failed its controls, so no trial was run.", "Use another judge."
            )
        while batch := interleaved(it for it in self._request.next_batch(self._done) if it not in self._done):
            if ending != FINISHED:
                return ending
            if self._should_stop():
                return STOPPED
            batch.sort(key=lambda slot: slot.case in self._streak.suspects)
            slots = takewhile(lambda _: not self._has_too_many_errors(), batch)
            ending = await Scheduler(self._play, self._ledger, concurrency, self._should_stop).run(slots)
            if self._streak.repeats_earlier_halt and await self._service_works():
                self._store(self._streak.end_with_success())
                ending = FINISHED
                continue
            if ending.state != "halted":
                ending = await self._settle_last_errors(batch, ending)
            if any(slot not in self._done for slot in batch):
                return self._why_unfinished(ending)
        return FINISHED

    async def _settle_last_errors(self, batch: list[Slot], ending: StopCause) -> StopCause:
        """A batch can end on fewer errors than halt a run. An outage must still not spoil the result."""
        held = [trial for trial, _ in self._streak.held]
        is_played_out = ending == FINISHED and sum(slot not in self._done for slot in batch) == len(held)
        would_be_invalid = self._errors + len(held) > MOST_ERRORS * (len(self._done) + len(held))
        is_in_doubt = held and is_played_out and would_be_invalid and self._experiment.will_be_filed
        if is_in_doubt and not self._is_live and not await self._service_works():
            trials = count(len(held), "trial")
            halt = self._streak.halt(f"The last {trials} ended in an error: {held[-1].error}")
            return StopCause("halted", halt.message, halt.remedy)
        self._store(self._streak.release())
        return ending

    async def _service_works(self) -> bool:
        """Tells an outage from cases that always err: a trial that worked is played again, and not kept."""
        worked = [Slot(*key) for key, trial in self._done.items() if trial.status != "error"]
        if not worked or self._steps or self._is_live:
            return bool(worked)  # Such a trial asks people or changes things, so it is never repeated.
        statuses: list[str] = []

        async def play_again(slot: Slot) -> None:
            async with self._turn:
                variant = self._experiment.variants[slot.variant]
                trial, _ = await self._executor.play(slot, self._cases[slot.case], variant)
            statuses.append(trial.status)

        await Scheduler(play_again, self._ledger, 1, self._should_stop).run(worked[-1:])
        return any(status != "error" for status in statuses)

    def _why_unfinished(self, ending: StopCause) -> StopCause:
        if self._has_too_many_errors():
            return StopCause(
                "finished", "It gave up after too many infrastructure errors.", "Fix their cause."
            )
        return self._steps.ending() if self._steps and ending == FINISHED else ending

    def _has_too_many_errors(self) -> bool:
        return self._errors > max(_ERRORS_BEFORE_GIVING_UP, MOST_ERRORS * self._experiment.design.trials)

    async def _try_judge(self, known: KnownAnswer) -> None:
        async with self._turn:
            control = self._controls[known.name] = await self._executor.try_judge(known)
        self._write(LogEntry(control=control))

    async def _play(self, slot: Slot) -> None:
        variant = self._experiment.variants[slot.variant]
        try:
            async with self._turn:
                self._ledger.begin_trial()
                played = await self._executor.play(slot, self._cases[slot.case], variant)
        except AwaitsPerson:
            return
        self._store(self._streak.add(played))

    def _store(self, finished: Iterable[Played]) -> None:
        for trial, transcript in finished:
            self._transcripts.write(transcript)
            self._write(LogEntry(trial=trial))
            self._ledger.finish_trial()
            self._done[trial.key] = trial
            self._errors += trial.status == "error"
            if report := self._request.on_progress:
                design, spend = self._experiment.design, self._ledger.spend()
                report(
                    Progress(len(self._done), design.trials, self._errors, spend, trial, self._stops_early)
                )

    def _should_stop(self) -> bool:
        if self._ledger.seconds - self._last_heartbeat >= _HEARTBEAT_SECONDS:
            # So that time spent in long trials still counts after a kill.
            self._last_heartbeat = self._ledger.seconds
            self._write(LogEntry(seconds=self._last_heartbeat))
        return (self._folder / journal.STOP).exists()
