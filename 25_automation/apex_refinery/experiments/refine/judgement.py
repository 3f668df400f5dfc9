"""How a refinement ends: one experiment on the held-out cases, and a proposal if it shows a gain."""

import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from apex_refinery.changes.cases import case_record, redacted_case
from apex_refinery.changes.proposals.content import ProposalContent
from apex_refinery.changes.proposals.records import author_content, id_stem
from apex_refinery.common.errors import Refusal
from apex_refinery.common.structs import Struct
from apex_refinery.common.text import one_line
from apex_refinery.engine.values import digest
from apex_refinery.experiments.plans import (
    ExperimentPlan,
    held_out_hashes,
    held_out_uses,
    with_evidence_check,
)
from apex_refinery.experiments.refine.critique import FailedConversation, critique, failing_cases
from apex_refinery.experiments.refine.directive import Directive
from apex_refinery.experiments.refine.setup import CANDIDATE, Setup
from apex_refinery.experiments.refine.state import RefineState
from apex_refinery.experiments.refine.trials import RefineTrials
from apex_refinery.experiments.refine.working_copy import WorkingCopy
from apex_refinery.experiments.reports import ExperimentResult, result_of
from apex_refinery.experiments.results import file_result, remember
from apex_refinery.experiments.variants import BASELINE
from apex_refinery.repository.changes import ChangeDraft, save_change, will_commit
from apex_refinery.repository.run_folders import RunNote
from apex_refinery.repository.session import Notify
from apex_refinery.repository.sync import require_views_in_sync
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


class PlannedJudgement(NamedTuple):
    id: str
    plan: ExperimentPlan
    earlier: ExperimentResult | None


def plan_judgement(
    setup: Setup, kept: list[Directive], rounds: int | None, notify: Notify
) -> PlannedJudgement:
    """Its id comes from its design, so that the same bytes are never judged twice on the same cases."""
    with open_workspace(setup.worktree.root, notify) as workspace:
        require_unchanged(workspace, setup)
        plan, filed = _plan(workspace, setup, kept, rounds), workspace.records.experiments
        hashes = (digest([setup.target.about, plan.experiment.fingerprint, again])[:8] for again in count())
        ids = (f"EXP-{id_stem(setup.target.name)}-{it}" for it in hashes)
        id = next(it for it in ids if it not in filed or filed[it].verdict != "invalid")
        return PlannedJudgement(id, plan, result_of(workspace, id) if id in filed else None)


def judge(planned: PlannedJudgement, trials: RefineTrials, commit: bool | None, notify: Notify) -> Judgement:
    id, plan, result = planned
    if result is None:
        remember(trials.setup.worktree, plan, id)
        experiment, run = plan.experiment, trials.run(plan.experiment, id)
        note = RunNote(
            id, plan.target.name, plan.hypothesis, "", {}, experiment.fingerprint, None, len(run.trials)
        )
        with open_workspace(trials.setup.worktree.root, notify, to_write=True) as workspace:
            result = file_result(workspace, plan, note, run, None, commit, notify)
    verdict, comparison = result.verdict, result.verdict.comparisons[CANDIDATE]
    unseen = [case for case in comparison.cases if case.case in plan.held_out]
    return Judgement(
        experiment=result.record.id,
        verdict=verdict.verdict,
        reasons=verdict.reasons,
        trials=sum(it.variant == CANDIDATE and it.case in plan.held_out for it in result.record.trials),
        passed_before=sum(case.baseline.passed for case in unseen),
        passed_after=sum(case.candidate.passed for case in unseen),
        is_eligible=comparison.eligible,
    )


def require_unchanged(workspace: Workspace, setup: Setup) -> None:
    now = workspace.inventory.same_subject(setup.working_copy.subject)
    if now is None or now.digest != setup.working_copy.subject.digest:
        raise Refusal(
            f"{setup.target.name} has changed since this refinement began.",
            "Undo the change and run the same command to resume, or run it as it is to start afresh.",
        )


def _plan(workspace: Workspace, setup: Setup, kept: list[Directive], rounds: int | None) -> ExperimentPlan:
    working_copy, experiment = setup.working_copy, setup.on_held_out_cases(kept, rounds)
    hypothesis = f"More held-out cases pass after this. {one_line(working_copy.summary(kept), 400)}"
    variants = {BASELINE: working_copy.frozen(()), CANDIDATE: working_copy.frozen(kept)}
    held_out = held_out_hashes(setup.sides.held_out)
    uses = held_out_uses(workspace, held_out)
    plan = ExperimentPlan(
        setup.target, hypothesis, variants, experiment, held_out, uses, [*setup.notes, *experiment.warnings]
    )
    return with_evidence_check(workspace, plan)


_UNTOLD_CAUSE = "Likely: the text was silent or wrong where the directives change it, since they helped."


def file_proposal(trials: RefineTrials, judgement: Judgement, commit: bool | None, notify: Notify) -> str:
    setup, fixed = trials.setup, _fixed_failure(trials)
    content = _content(setup, trials.state, judgement, fixed)
    with open_workspace(setup.worktree.root, notify, to_write=True) as workspace:
        require_unchanged(workspace, setup)
        if filed := _already_filed(workspace, content):
            return filed
        id, _, records = author_content(workspace, setup.target, content)
        if records:
            if fixed:
                case = redacted_case(fixed.case.replace(role="regression"), notify)
                records.append(case_record(workspace, setup.target, case, id, None))
            summary = one_line(content.failure, 120)
            draft = ChangeDraft("propose", f"propose {id}", summary, content.subject.path, records)
            commit = will_commit(workspace.repository, commit)
            require_views_in_sync(workspace.repository, workspace.views, notify, commit=commit, dry_run=False)
            save_change(workspace.repository, draft, notify, commit=commit)
        return id


def _fixed_failure(trials: RefineTrials) -> FailedConversation | None:
    """A conversation that failed at first, of a case that now always passes."""
    state = trials.state
    first, failing = trials.played(state.first_play or 1, CANDIDATE), failing_cases(trials.known().trials)
    examples = (it for failure in critique(first, trials.setup.sides.tuning) for it in failure.examples)
    return next((it for it in examples if it.case.id not in failing), None)


def _already_filed(workspace: Workspace, content: ProposalContent) -> str | None:
    assert content.edit
    complete = (it for it in workspace.records.open_proposals if not it.missing)
    wanted = (content.subject, content.edit.digest)
    return next((it.id for it in complete if (it.subject, it.edited_digest) == wanted), None)


def _content(
    setup: Setup, state: RefineState, judgement: Judgement, fixed: FailedConversation | None
) -> ProposalContent:
    kept = state.kept
    rounds = [
        f'Round {it.number} {it.outcome} "{it.directive}" {it.reason}'
        for it in state.rounds
        if it.directive and it.outcome in ("kept", "rejected")
    ]
    return ProposalContent(
        subject=setup.target.about,
        source="experiment",
        failure=str(state.rounds[0].failure),
        evidence=[
            *([_quoted(fixed)] if fixed else []),
            *rounds,
            str(judgement),
            *state.notes,
            *removals(setup.working_copy, state),
        ],
        root_cause=" ".join(dict.fromkeys(it.why for it in kept if it.why)) or _UNTOLD_CAUSE,
        patch_summary=setup.working_copy.summary(kept),
        regression_test=fixed.case.id if fixed else None,
        no_regression_test=None if fixed else "No case that failed at first passes every time yet.",
        verification=[f"apex experiment report {judgement.experiment}"],
        edit=setup.working_copy.frozen(kept).edit,
    )


def removals(working_copy: WorkingCopy, state: RefineState) -> Iterator[str]:
    """For the approver: each passage of the original that is gone, and whether a case speaks for that."""
    original = working_copy.part(())
    for done in (it for it in state.rounds if it.outcome == "kept"):
        assert done.directive
        if not (passage := done.directive.replaces) or passage not in original:
            continue
        gone = f'"{one_line(passage, 400)}"'
        if done.directive.text:
            yield f"No case covers the removal of {gone}: the gain may come from its replacement alone."
        elif re.search(r"[.!?]\s|\n", passage.strip()):
            yield f"No case covers each part of {gone}: {', '.join(done.cases)} gain from losing it all."
        else:
            yield f"{gone} is deleted, and these cases do better without it: {', '.join(done.cases)}."


def _quoted(example: FailedConversation) -> str:
    asked, answered = (one_line(turn.content, 300) for turn in example.conversation[-2:])
    return f'In the case {example.case.id}, "{asked}" was answered with "{answered}"'
