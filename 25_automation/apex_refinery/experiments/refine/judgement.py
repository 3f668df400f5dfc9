"""The one experiment on the held-out cases."""

from itertools import count
from typing import NamedTuple

from apex_refinery.changes.proposals.records import id_stem
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.values import digest
from apex_refinery.experiments.plans import ExperimentPlan, held_out_uses
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.setup import CANDIDATE, Setup
from apex_refinery.experiments.refine.trials import RefineTrials
from apex_refinery.experiments.reports import ExperimentResult, result_of
from apex_refinery.experiments.results import file_result
from apex_refinery.experiments.variants import BASELINE
from apex_refinery.repository.run_folders import RunNote
from apex_refinery.repository.session import Notify
from apex_refinery.repository.workspace import Workspace, open_workspace


class Judgement(Struct):
    experiment: str
    verdict: str
    reasons: tuple[str, ...]
    trials: int
    """Of each text, on the held-out cases alone."""
    passed_before: int
    passed_after: int
    is_eligible: bool

    @property
    def is_proof(self) -> bool:
        return self.verdict in ("better", "fixed") and self.is_gain

    @property
    def is_gain(self) -> bool:
        is_sound = self.is_eligible and self.verdict not in ("worse", "invalid")
        return is_sound and self.passed_after > self.passed_before

    @property
    def carries_over(self) -> bool:
        """Held-out cases that all passed before leave no room for a gain."""
        is_faultless = self.is_eligible and self.verdict != "worse" and self.passed_after == self.trials
        return self.is_gain or is_faultless

    def __str__(self) -> str:
        counts = f"{self.passed_after:,} of {self.trials:,} trials passed, against {self.passed_before:,}"
        return f"{self.experiment} is {self.verdict} on the held-out cases: {counts}."


class Hearing(NamedTuple):
    id: str
    plan: ExperimentPlan
    earlier: ExperimentResult | None


def plan_judgement(setup: Setup, kept: list[Directive], notify: Notify) -> Hearing:
    """Its id comes from its design, so that the same bytes are never judged twice on the same cases."""
    with open_workspace(setup.worktree.root, notify) as workspace:
        require_unchanged(workspace, setup)
        plan, filed = _plan(workspace, setup, kept), workspace.records.experiments
        hashes = (digest([setup.target.about, plan.experiment.fingerprint, again])[:8] for again in count())
        ids = (f"EXP-{id_stem(setup.target.name)}-{it}" for it in hashes)
        id = next(it for it in ids if it not in filed or filed[it].verdict != "invalid")
        return Hearing(id, plan, result_of(workspace, id) if id in filed else None)


def judge(
    setup: Setup, hearing: Hearing, bench: RefineTrials, commit: bool | None, notify: Notify
) -> Judgement:
    id, plan, result = hearing
    if result is None:
        experiment, run = plan.experiment, bench.run(plan.experiment, id)
        note = RunNote(
            id, plan.target.name, plan.hypothesis, "", {}, experiment.fingerprint, None, len(run.trials)
        )
        with open_workspace(setup.worktree.root, notify, to_write=True) as workspace:
            result = file_result(workspace, plan, note, run, None, commit, notify)
    return _judgement(result, plan)


def require_unchanged(workspace: Workspace, setup: Setup) -> None:
    now = workspace.inventory.same_subject(setup.manuscript.subject)
    if now is None or now.digest != setup.manuscript.subject.digest:
        raise Refusal(
            f"{setup.target.name} has changed since this refinement began.",
            "Undo the change and run the same command to resume, or run it as it is to start afresh.",
        )


def _plan(workspace: Workspace, setup: Setup, kept: list[Directive]) -> ExperimentPlan:
    manuscript, experiment = setup.manuscript, setup.on_held_out_cases(kept)
    added = one_line(" ".join(it.text for it in kept), 400)
    hypothesis = f'If "{added}" is added to the {manuscript.aim}, then more held-out cases pass.'
    variants = {BASELINE: manuscript.frozen(()), CANDIDATE: manuscript.frozen(kept)}
    held_out = {case.id: digest(case.turns)[:12] for case in setup.sides.held_out}
    uses = held_out_uses(workspace, held_out)
    return ExperimentPlan(
        setup.target, hypothesis, variants, experiment, held_out, uses, list(experiment.warnings)
    )


def _judgement(result: ExperimentResult, plan: ExperimentPlan) -> Judgement:
    verdict, comparison = result.verdict, result.verdict.comparisons[CANDIDATE]
    unseen = [case for case in comparison.cases if case.case in plan.held_out]
    return Judgement(
        experiment=result.record.id,
        verdict=verdict.verdict,
        reasons=verdict.reasons,
        trials=len(plan.held_out) * plan.experiment.design.rounds,
        passed_before=sum(case.baseline.passed for case in unseen),
        passed_after=sum(case.candidate.passed for case in unseen),
        is_eligible=comparison.eligible,
    )
