"""Running a plan: every skill side by side, under one budget and one limit on trials at once."""

import asyncio
import secrets
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import partial, reduce
from pathlib import Path

from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.common.errors import ApexError
from apex_refinery.common.files import write_atomically
from apex_refinery.common.structs import Struct
from apex_refinery.engine.projection import require_boundable
from apex_refinery.engine.run import run_in_loop
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, Spend
from apex_refinery.engine.scheduler.history import Replay, Run, replay
from apex_refinery.engine.scheduler.shared_limits import SharedLimits
from apex_refinery.engine.session import OnProgress, Progress, RunRequest
from apex_refinery.engine.trial import Trial, TrialKey
from apex_refinery.engine.values import digest
from apex_refinery.engine.verdicts.suite_schedule import schedule_suite
from apex_refinery.experiments.suites.history import record_result
from apex_refinery.experiments.suites.plans import SkillPlan, SuitePlan
from apex_refinery.experiments.suites.results import (
    SkillTestResult,
    SuiteReport,
    report_of,
    result_of_run,
    result_without_trials,
)
from apex_refinery.experiments.trial_options import RESUMABLE_FOR_SECONDS, TrialOptions
from apex_refinery.repository.run_folders import folder_of
from apex_refinery.repository.session import Notify


class _Entry(Struct):
    skill: SkillPlan
    id: str
    marker: Path
    """Names the run until the whole command has finished, so that the same command resumes it."""
    earlier: Run | None

    @property
    def has_halted(self) -> bool:
        return self.earlier is not None and self.earlier.ending.state == "halted"


def run_suites(
    plan: SuitePlan, options: TrialOptions, notify: Notify, on_progress: OnProgress | None = None
) -> SuiteReport:
    """After Ctrl-C, every finished trial is kept. From a running event loop, call this in a thread."""
    runner = _SuiteRunner(plan, options, notify, on_progress)
    asyncio.run(runner.run())
    return runner.report()


class _SuiteRunner:
    def __init__(
        self, plan: SuitePlan, options: TrialOptions, notify: Notify, on_progress: OnProgress | None
    ) -> None:
        self._plan, self._options, self._notify, self._on_progress = plan, options, notify, on_progress
        self._entries = {place: self._entry(it) for place, it in enumerate(plan.skills) if it.experiment}
        self._results: dict[int, SkillTestResult] = {}
        earlier = [it.earlier for it in self._entries.values() if it.earlier]
        self._spent = reduce(Spend.plus, (it.spend for it in earlier), NOTHING_SPENT).replace(seconds=0.0)
        self._budget = options.budget_for(plan.budget, self._spent)
        for experiment in plan.experiments:
            require_boundable(self._budget, experiment.projection)
        self._planned = {place: len(it.skill.design.cases) for place, it in self._entries.items()}
        self._errors = sum(trial.status == "error" for it in earlier for trial in it.trials)
        # Why nothing more is started: on one runner, or under None on any.
        self._stops: dict[str | None, tuple[str, str]] = {}
        if self._spent.trials:
            notify(f"Resuming: {self._spent.trials:,} trials were finished before.")

    def _entry(self, skill: SkillPlan) -> _Entry:
        assert skill.experiment
        worktree, about = self._plan.worktree, skill.target.about
        key = digest(
            [skill.experiment.fingerprint, skill.design, about.path, skill.runner.key, self._options.owner]
        )
        marker = worktree.state_dir / "tests" / "unfinished" / key[:20]
        is_recent = marker.exists() and time.time() - marker.stat().st_mtime < RESUMABLE_FOR_SECONDS
        id = marker.read_text("ascii") if is_recent else f"TEST-{id_stem(about.name)}-{secrets.token_hex(4)}"
        return _Entry(skill, id, marker, replay(folder_of(worktree, id)).run() if is_recent else None)

    async def run(self) -> None:
        self._shared = SharedLimits(self._budget, self._plan.concurrency, self._spent)
        # A cluster's workers hold one run's files at a time.
        side_by_side = 1 if self._options.scheduler else self._plan.concurrency
        # A skill that halted the run may be the cause itself, and must not hold up the others again.
        queue = iter(sorted(self._entries, key=lambda place: self._entries[place].has_halted))
        await asyncio.gather(*(self._work(queue) for _ in range(min(side_by_side, len(self._entries)))))

    async def _work(self, queue: Iterator[int]) -> None:
        for place in queue:
            entry = self._entries[place]
            stop = self._stops.get(None) or self._stops.get(entry.skill.runner.key)
            try:
                if stop and not entry.earlier:
                    raise ApexError(*stop)
                run = entry.earlier if stop and entry.earlier else await self._play(place, entry)
            except ApexError as error:
                problem = error.message, error.remedy
                self._results[place] = result_without_trials(self._plan, entry.skill, problem)
            else:
                self._results[place] = self._concluded(entry, run)

    def _concluded(self, entry: _Entry, run: Run) -> SkillTestResult:
        result, ending = result_of_run(self._plan, entry.skill, entry.id, run), run.ending
        if ending.state == "finished":
            return record_result(self._plan, entry.skill, result, datetime.now(UTC))
        if ending.state == "waiting":
            remedy = (
                "Give each human task the mode `scripted` or `ai`, under `interactions` in a runner file."
            )
            return result.replace(problems=("A test cannot wait for people's answers.",), remedy=remedy)
        scope = entry.skill.runner.key if ending.state == "halted" else None
        self._stops.setdefault(scope, (ending.reason, ending.remedy))
        return result

    async def _play(self, place: int, entry: _Entry) -> Run:
        experiment, options = entry.skill.experiment, self._options
        assert experiment
        folder = folder_of(self._plan.worktree, entry.id)
        cluster = options.workers_for(experiment, self._notify)
        write_atomically(entry.marker, entry.id.encode())
        if options.on_start:
            options.on_start(folder)
        next_batch = partial(self._next_batch, place)
        request = RunRequest(
            experiment, folder, Replay(), self._show, NOTHING_SPENT, next_batch, self._shared
        )
        try:
            return await run_in_loop(request, live_approved=options.allow_live, cluster=cluster)
        except ApexError as error:  # Such as a missing key, which the next skill would miss too.
            self._stops[entry.skill.runner.key] = error.message, error.remedy
            raise

    def _next_batch(self, place: int, done: Mapping[TrialKey, Trial]) -> tuple[TrialKey, ...]:
        pending = schedule_suite(self._entries[place].skill.design, done.values()).pending
        self._planned[place] = len(done) + len(pending)
        return pending

    def _show(self, own: Progress) -> None:
        self._errors += own.latest.status == "error"
        if self._on_progress:
            spend = self._shared.ledger.spend()
            self._on_progress(
                Progress(spend.trials, sum(self._planned.values()), self._errors, spend, own.latest)
            )

    def report(self) -> SuiteReport:
        plan = self._plan
        results = [
            result_without_trials(plan, it, it.problem) if it.problem else self._results[place]
            for place, it in enumerate(plan.skills)
        ]
        faults = {(it.problems, it.remedy) for it in results}
        if len(faults) == 1 and all(it.remedy and it.outcome is None for it in results):
            # One fault of the set-up kept everything from running.
            raise ApexError(results[0].problems[0], results[0].remedy)
        for entry in () if self._stops else self._entries.values():
            entry.marker.unlink(missing_ok=True)
        return report_of(plan, results, is_resumable=bool(self._stops))
