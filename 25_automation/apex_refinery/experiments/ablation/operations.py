"""`apex ablate`: run the search, keep its labels, and propose a deletion if asked to."""

from datetime import UTC, datetime

from apex_refinery.changes.provenance.line_labels import (
    LabelledLines,
    PastAblation,
    hashes_of_lines,
    keep_ablation,
)
from apex_refinery.engine.session import OnProgress
from apex_refinery.engine.verdicts.suite_design import EDIT
from apex_refinery.experiments.ablation.deletion import DELETABLE, propose_deletion
from apex_refinery.experiments.ablation.plans import AblatedVariants, AblationPlan
from apex_refinery.experiments.ablation.results import AblatedPart, AblationResult, parts_of
from apex_refinery.experiments.ablation.schedule import AblationSchedule
from apex_refinery.experiments.run_series import NamedSeries, series_stem
from apex_refinery.experiments.trial_options import TrialOptions
from apex_refinery.repository.session import Notify


def ablate(
    plan: AblationPlan,
    options: TrialOptions,
    notify: Notify,
    on_progress: OnProgress | None = None,
    *,
    propose: bool = False,
    commit: bool | None = None,
) -> AblationResult:
    """Raises ApexError if the budget or errors end it early. No part is then labelled."""
    skill, schedule = plan.skill, AblationSchedule(plan.design)
    stem = series_stem("ABL", skill.target.name, plan.subject.path, plan.experiment.fingerprint, plan.design)
    series = NamedSeries(plan.suite.worktree, stem, plan.suite.budget, options, notify, on_progress)
    if series.has_result and not propose:
        series.end()
        series = NamedSeries(plan.suite.worktree, stem, plan.suite.budget, options, notify, on_progress)
    if series.spend.trials:
        notify(f"Resuming: {series.spend.trials:,} trials were finished before.")
    is_new = not series.has_result
    run = series.play(plan.experiment.replace(variants=AblatedVariants(plan)), schedule.next_batch)
    schedule.next_batch({it.key: it for it in run.trials})  # A run that was finished before asks nothing.
    if schedule.outcome is None:
        raise series.failure(run, "The ablation gave no usable results.")
    parts = dict(parts_of(plan, schedule.outcome))
    if is_new:
        _keep(plan, list(parts.values()))
    series.mark_result()
    deletion = propose_deletion(plan, parts, series, commit, notify) if propose else None
    # Otherwise `--propose` can go on from these trials.
    if propose or not any(it.status in DELETABLE for it in parts.values()):
        series.end()
    return AblationResult(
        skill=skill.name,
        runner=skill.runner.name,
        model=skill.model,
        parts=list(parts.values()),
        cases=len(plan.design.cases),
        failing=schedule.outcome.failing,
        left_out=[it.id for it in skill.left_out],
        trials=series.spend.trials,
        deletion=deletion,
    )


def _keep(plan: AblationPlan, parts: list[AblatedPart]) -> None:
    subject, files = plan.subject, plan.experiment.variants[EDIT].files
    labelled = [
        LabelledLines(it.path.removeprefix(subject.prefix), *it.lines, it.status, it.cases) for it in parts
    ]
    hashes = {name: hashes_of_lines(files[name]) for name in plan.files}
    past = PastAblation(datetime.now(UTC), plan.model, subject.digest, hashes, labelled)
    keep_ablation(plan.suite.worktree, subject.path, past)
