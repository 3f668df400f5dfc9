"""Playing a plan's trials under one budget, with no lock on the repository, and then filing them."""

from functools import partial, reduce

from apex_refinery.common.errors import ApexError
from apex_refinery.engine import run as engine
from apex_refinery.engine.projection import require_boundable
from apex_refinery.engine.scheduler.budget import NOTHING_SPENT, Budget, Spend
from apex_refinery.engine.scheduler.history import Run, read_run
from apex_refinery.engine.session import OnProgress, Progress
from apex_refinery.engine.verdicts.suite_verdict import next_suite_batch
from apex_refinery.experiments.proofs.plans import ProofPlan
from apex_refinery.experiments.proofs.records import file_proofs
from apex_refinery.experiments.proofs.results import ProofReport
from apex_refinery.experiments.proofs.trials import EditTrials
from apex_refinery.experiments.results import remember
from apex_refinery.experiments.suites.runs import SuiteOptions
from apex_refinery.repository.run_folders import discard_if_unused, folder_of
from apex_refinery.repository.session import Notify

_KEPT = "Nothing was filed. Every finished trial is kept, and the same command resumes."


def run_proofs(
    plan: ProofPlan, options: SuiteOptions, notify: Notify, on_progress: OnProgress | None = None
) -> ProofReport:
    runs = _ProofRunner(plan, options, notify, on_progress).run()
    try:
        return file_proofs(plan, runs, notify)
    except ApexError as error:
        error.remedy += " The trials are kept, and the same command files them." * bool(runs)
        raise


class _ProofRunner:
    def __init__(
        self, plan: ProofPlan, options: SuiteOptions, notify: Notify, on_progress: OnProgress | None
    ) -> None:
        self._plan, self._options, self._notify, self._on_progress = plan, options, notify, on_progress
        earlier = {it.id: read_run(folder_of(plan.worktree, it.id)) for it in plan.to_run}
        self._runs = {id: run for id, run in earlier.items() if run}

    def run(self) -> dict[str, Run]:
        plan, resumed = self._plan, self._spent()
        if resumed.trials:
            self._notify(f"{resumed.trials:,} trials of these very bytes were finished before, and stand.")
        budget = self._options.budget(resumed) if self._options.budget else plan.budget
        for experiment in plan.experiments:
            require_boundable(budget, experiment.projection)
        for trials in plan.to_run:
            run = self._runs[trials.id] = self._play(trials, budget)
            if run.ending.state != "finished":
                reason = run.ending.reason or "Its trials wait for people's answers."
                raise ApexError(
                    f"{trials.plan.target.name}: {reason}", f"{run.ending.remedy} {_KEPT}".strip()
                )
        return self._runs

    def _spent(self, apart_from: str = "") -> Spend:
        return reduce(
            Spend.plus, (it.spend for id, it in self._runs.items() if id != apart_from), NOTHING_SPENT
        )

    def _play(self, trials: EditTrials, budget: Budget) -> Run:
        worktree, options, experiment = self._plan.worktree, self._options, trials.plan.experiment
        experiment = experiment.replace(spec=experiment.spec.replace(budget=budget))
        folder, cluster = folder_of(worktree, trials.id), None
        if options.scheduler:
            from apex_refinery.engine.cluster.session import cluster_for

            cluster = cluster_for(experiment, options.scheduler, options.unconfined, self._notify)
        remember(worktree, trials.plan, trials.id)
        if options.on_start:
            options.on_start(folder)
        try:
            return engine.run(
                experiment,
                folder,
                on_progress=partial(self._show, trials),
                live_approved=options.allow_live,
                spent_elsewhere=self._spent(apart_from=trials.id),
                cluster=cluster,
                next_batch=partial(next_suite_batch, experiment.design) if trials.setup.harm_test else None,
            )
        finally:
            discard_if_unused(folder)

    def _show(self, trials: EditTrials, own: Progress) -> None:
        if self._on_progress:
            done = self._spent(apart_from=trials.id).trials + own.done
            waiting = (it.fewest for it in self._plan.to_run if it.id not in (trials.id, *self._runs))
            planned = done + max(trials.fewest - own.done, 0) + sum(waiting)
            self._on_progress(own.replace(done=done, planned=planned))
