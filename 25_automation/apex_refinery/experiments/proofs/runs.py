"""Playing a plan's trials under one budget, with no lock on the repository, and then filing them."""

from functools import partial

from apex_refinery.common.errors import ApexError
from apex_refinery.engine.projection import require_boundable
from apex_refinery.engine.scheduler.history import Run
from apex_refinery.engine.session import OnProgress, Progress
from apex_refinery.engine.verdicts.suite_verdict import next_suite_batch
from apex_refinery.experiments.proofs.plans import ProofPlan
from apex_refinery.experiments.proofs.records import file_proofs
from apex_refinery.experiments.proofs.results import ProofReport
from apex_refinery.experiments.proofs.trials import EditTrials
from apex_refinery.experiments.results import remember
from apex_refinery.experiments.run_series import RunSeries
from apex_refinery.experiments.trial_options import TrialOptions
from apex_refinery.repository.run_folders import discard_if_unused, folder_of
from apex_refinery.repository.session import Notify

_KEPT = "Nothing was filed. Every finished trial is kept, and the same command resumes."


def run_proofs(
    plan: ProofPlan, options: TrialOptions, notify: Notify, on_progress: OnProgress | None = None
) -> ProofReport:
    runs = _play(plan, options, notify, on_progress)
    try:
        return file_proofs(plan, runs, notify)
    except ApexError as error:
        error.remedy += " The trials are kept, and the same command files them." * bool(runs)
        raise


def _play(
    plan: ProofPlan, options: TrialOptions, notify: Notify, on_progress: OnProgress | None
) -> dict[str, Run]:
    """The finished runs, by id."""
    folders = {it.id: folder_of(plan.worktree, it.id) for it in plan.to_run}
    series, runs = RunSeries(folders.values(), plan.budget, options, notify), dict[str, Run]()
    if series.spend.trials:
        notify(f"{series.spend.trials:,} trials of these very bytes were finished before, and stand.")
    for experiment in plan.experiments:  # Before the first of them spends anything.
        require_boundable(series.budget, experiment.projection)

    def show(trials: EditTrials, own: Progress) -> None:
        if on_progress:
            done = series.spend_apart_from(folders[trials.id]).trials + own.done
            waiting = (it.fewest for it in plan.to_run if it.id not in (trials.id, *runs))
            planned = done + max(trials.fewest - own.done, 0) + sum(waiting)
            on_progress(own.replace(done=done, planned=planned))

    for trials in plan.to_run:
        experiment, folder = trials.plan.experiment, folders[trials.id]
        batches = partial(next_suite_batch, experiment.design) if trials.setup.harm_test else None
        remember(plan.worktree, trials.plan, trials.id)
        try:
            run = runs[trials.id] = series.run(experiment, folder, partial(show, trials), batches)
        finally:
            discard_if_unused(folder)
        if run.ending.state != "finished":
            reason = run.ending.reason or "Its trials wait for people's answers."
            raise ApexError(f"{trials.plan.target.name}: {reason}", f"{run.ending.remedy} {_KEPT}".strip())
    return runs
